// A network's gradient flow on a data set, as a `Field`.
//
// The state is theta, packed as [block][column][lane]. With birth and death it is followed by one
// more number for each particle: the logarithm of its mass over its initial mass. That keeps the
// masses positive, and makes each one's error relative to its own size.
#pragma once

#include "integrate/field.hpp"
#include "particles/motion.hpp"
#include "particles/sweep.hpp"

namespace rhoflow {

struct NetworkSettings {
    MotionSettings motion;
    double birth_death; // the rate gamma of birth and death, or 0 if the masses are fixed
    double scale;       // the natural size of a prediction
    bool
        whole_particles; // whether errors are measured for whole particles, or for a, w and b apart
    double largest_w_scale, largest_b_scale; // see `Field::largest_scale`
};

template <class T> class NetworkField : public Field<T> {
  public:
    // The cloud and the arrays of the data must outlive the field.
    NetworkField(const Cloud<T>& start, const Data& data, const NetworkSettings& settings);

    void constrain(Buffer<T>& state) override;
    void predict(const Buffer<T>& state, Buffer<T>& predictions) override;
    const Buffer<T>& last_predictions(const Buffer<T>&) override { return predictions_; }
    void part_squares(const Buffer<T>& vector, Buffer<double>& squares) const override;
    double largest_scale(Index part) const override {
        return largest_scales_[part / cloud.shape.width];
    }
    void fill_hashed(Index draw, Buffer<T>& out) const override;
    double sum_over_ranks(double value) const override { return cloud.sum_over_ranks(value); }
    Linearisation<T>* linearisation() override { return linearisation_.get(); }

    // Gives the field its linear systems, which allow implicit steps. They may be null.
    void set_linearisation(std::unique_ptr<Linearisation<T>> systems) {
        linearisation_ = std::move(systems);
    }

    // Writes the predictions (samples, outputs) with the true activation, whereas `predict` uses
    // the frozen gates of a `KinkedField`.
    void predict_without_gates(const Buffer<T>& state, T* predictions);
    // Writes the velocity at `state` with the residuals of `predictions` in place of the state's
    // own. This is V(y, p) of `Linearisation`.
    void evaluate_given(const Buffer<T>& state, const Buffer<T>& predictions, Buffer<T>& velocity);
    // The predictions from which the last evaluation took its residuals.
    const T* residuals_source() const { return source_; }

    // Returns the state at time 0.
    Buffer<T> start() const;
    // Returns alpha * mass for each particle at this state. The array is valid until the next call.
    const T* scaled_masses(const Buffer<T>& state);
    // Rescales each w to its first length, if the flow is on the sphere.
    void keep_on_sphere(Buffer<T>& state) const;

    // The index in the state of one column of a particle.
    Index place(Index particle, Index column) const {
        return particle / cloud.block_size * cloud.block_entries + column * cloud.block_size +
               particle % cloud.block_size;
    }
    // Copies some of a particle's columns from a state to a plain array. `write` does the reverse.
    void read(const Buffer<T>& state, Index particle, Range columns, double* to) const {
        const T* from = state.data() + place(particle, 0);
        for (Index column = columns.begin; column < columns.end; ++column)
            *to++ = from[column * cloud.block_size];
    }
    void write(const double* from, Index particle, Range columns, Buffer<T>& state) const {
        T* to = state.data() + place(particle, 0);
        for (Index column = columns.begin; column < columns.end; ++column)
            to[column * cloud.block_size] = T(*from++);
    }
    // The number of the part that holds a particle's w; see `part_squares`.
    Index inner_part(Index particle) const {
        return whole_particles_ ? particle : cloud.shape.width + particle;
    }

    const Cloud<T>& cloud;
    const Data data;
    const OwnedMotion<T> motion;
    const double birth_death;
    const ActivationTable<T>* activation = nullptr; // the caller sets it before each use

  protected:
    void compute_velocity(const Buffer<T>& state, Buffer<T>& velocity) override;

    const Gates* gates_ = nullptr; // unless null, these replace the activation; see `KinkedField`
    Buffer<T> predictions_;        // (samples, outputs), at the state last evaluated

  private:
    Sweep<T>::Request request(const Buffer<T>& state, Buffer<T>& predictions);
    void fill_spare_lanes(Buffer<T>& state) const;
    void center_mass_rates(T* rates) const;
    template <class Entry> double over_particles(Entry entry) const;

    const bool whole_particles_;
    const double largest_scales_[3]; // of a, w and b
    const T* given_ =
        nullptr; // the predictions that `evaluate_given` passes to the next evaluation
    const T* source_ = nullptr;
    Sweep<T> velocity_sweep_, prediction_sweep_;
    Buffer<T> scaled_masses_; // empty unless there is birth and death
    std::unique_ptr<Linearisation<T>> linearisation_;
};

} // namespace rhoflow

// A network's gradient flow on a data set, as a field over its packed particles.
//
// With birth and death, the state goes on with one more number for each particle: the logarithm of
// its mass over its first mass. That keeps masses positive, and follows each on its own scale.
#pragma once

#include "integrate/field.hpp"
#include "particles/motion.hpp"
#include "particles/sweep.hpp"

namespace rhoflow {

struct NetworkSettings {
    MotionSettings motion;
    double birth_death;
    double scale;         // the natural size of a prediction
    bool whole_particles; // a particle is one part of the state, and not one for each of a, w and b
    double largest_w_scale, largest_b_scale; // see Field::largest_scale
};

template <class T> class NetworkField : public Field<T> {
  public:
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

    void use(std::unique_ptr<Linearisation<T>> systems) { linearisation_ = std::move(systems); }

    // With the activation itself, and not the gates.
    void predict_plainly(const Buffer<T>& state, T* predictions);
    // The velocity with the residuals of these predictions, in place of the state's own.
    void evaluate_given(const Buffer<T>& state, const Buffer<T>& predictions, Buffer<T>& velocity);
    // The predictions from which the last evaluation took its residuals.
    const T* residuals_source() const { return source_; }

    Buffer<T> start() const;
    // alpha * mass, [block][lane]; valid until the next call.
    const T* weights(const Buffer<T>& state);
    void keep_on_sphere(Buffer<T>& state) const;

    // Where an entry of a particle lies in the state.
    Index place(Index particle, Index row) const {
        return particle / cloud.block_size * cloud.block_entries + row * cloud.block_size +
               particle % cloud.block_size;
    }
    // Copies some of a particle's rows out of a state.
    void read(const Buffer<T>& state, Index particle, Range rows, double* to) const {
        const T* from = state.data() + place(particle, 0);
        for (Index row = rows.begin; row < rows.end; ++row) *to++ = from[row * cloud.block_size];
    }
    void write(const double* from, Index particle, Range rows, Buffer<T>& state) const {
        T* to = state.data() + place(particle, 0);
        for (Index row = rows.begin; row < rows.end; ++row) to[row * cloud.block_size] = T(*from++);
    }
    // The part of the state that holds a particle's w.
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

    const Gates* gates_ = nullptr; // in place of the activation
    Buffer<T> predictions_;

  private:
    Sweep<T>::Request request(const Buffer<T>& state, Buffer<T>& predictions);
    void fill_spare_lanes(Buffer<T>& state) const;
    void center_mass_rates(T* rates) const;
    template <class Entry> double over_particles(Entry entry) const;

    const bool whole_particles_;
    const double largest_scales_[3]; // of a, w and b
    const T *given_ = nullptr, *source_ = nullptr;
    Sweep<T> pull_, predict_;
    Buffer<T> weights_;
    std::unique_ptr<Linearisation<T>> linearisation_;
};

} // namespace rhoflow

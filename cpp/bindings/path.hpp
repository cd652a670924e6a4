// A path together with its field, in the form in which Python advances, reads and saves it.
#pragma once

#include <chrono>

#include "bindings/bindings.hpp"
#include "integrate/path.hpp"

namespace rhoflow {

// Calls visit(key, member) for each member of a path's progress. The keys are those of saved
// states, and must not change.
template <class Visit> void for_each_number(Progress& progress, Visit visit) {
    visit("time", progress.time), visit("rejections", progress.rejections);
    visit("evaluations", progress.evaluations), visit("steps", progress.steps);
    visit("radius", progress.radius), visit("radius_due", progress.radius_due);
    visit("noise_due", progress.noise_due), visit("quiet_steps", progress.quiet_steps);
    visit("stalled_steps", progress.stalled_steps), visit("stalled_since", progress.stalled_since);
    visit("drift", progress.drift), visit("growth", progress.growth);
    visit("proposal", progress.controller.proposal);
    visit("last_length", progress.controller.last_length);
    visit("last_excess", progress.controller.last_excess);
    visit("rejected", progress.controller.rejected);
    visit("method", progress.policy.current), visit("kept_share", progress.policy.kept_share);
    visit("credit", progress.policy.credit), visit("wait", progress.policy.wait);
}

// The interface behind `_core.Path`, for any field and either precision.
class AnyPath {
  public:
    virtual ~AnyPath() = default;

    // Steps until `time` is covered, the path ends, `seconds` have passed, or the path has made
    // `most_evaluations` in all. The caller need not hold the GIL.
    virtual void advance(double time, double seconds, double most_evaluations) = 0;
    // These three are those of `Path`.
    virtual bool covers(double time) const = 0;
    virtual Status status() const = 0;
    virtual const Progress& progress() const = 0;
    // Whether the steps are too small to share among threads, and need nothing from Python or from
    // other ranks. Several such paths can run side by side.
    virtual bool suits_one_thread() const = 0;

    // Returns the state at a time within the last step, as a flat array. A later time gives the
    // state at that step's end.
    virtual py::array at(double time) = 0;
    // Returns the predictions of that state, as a flat array.
    virtual py::array predictions_at(double time) = 0;
    // Returns all that the rest of the path depends on.
    virtual py::dict state() = 0;
    // Gives the result of `state` to a new path that has the same field and settings.
    virtual void restore(const py::dict& state) = 0;
};

// A path whose field is a network, and so has an activation.
class AnyNetworkPath : public AnyPath {
  public:
    // Gives the field its activation, in the path's precision. It must be called before the path
    // advances, and again whenever a fitted activation is replaced by a wider fit.
    virtual void use(const py::object& activation) = 0;
};

// Implements what all paths share of `Interface`, which is one of the two above. A subclass owns
// the field, calls `begin`, and converts its states to and from flat arrays.
template <class T, class Interface> class PathOver : public Interface {
  public:
    void advance(double time, double seconds, double most_evaluations) override {
        using Clock = std::chrono::steady_clock;
        const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
        while (!covers(time) && status() == Status::moving &&
               double(progress().evaluations) < most_evaluations) {
            path_->step();
            if (field_->sum_over_ranks(Clock::now() >= deadline ? 1 : 0) > 0) break;
        }
    }
    bool covers(double time) const override { return path_->covers(time); }
    Status status() const override { return path_->status(); }
    const Progress& progress() const override { return path_->progress(); }

    py::array at(double time) override { return flat(interpolated(time)); }

    py::dict state() override {
        py::dict state;
        for_each_number(path_->before.progress,
                        [&](const char* name, const auto& number) { state[name] = number; });
        for_each_array(
            [&](const char* name, const Buffer<T>& array) { state[name] = flat(array); });
        state["lifted"] = Array<T>(path_->before.lifted.size(), path_->before.lifted.data());
        return state;
    }

    void restore(const py::dict& state) override {
        Progress progress;
        for_each_number(progress, [&]<class Number>(const char* name, Number& number) {
            number = py::cast<Number>(state[name]);
        });
        require(path_->has_method(progress.policy.current),
                "the saved state does not fit this run");
        path_->before.progress = progress;
        if (py::len(state["lifted"]) > 0) {
            const Index size = field_->linearisation() ? field_->linearisation()->lifted_size() : 0;
            path_->before.lifted = Buffer<T>(size);
            std::copy_n(saved_array<T>(state, "lifted", size).data(), size,
                        path_->before.lifted.data());
        }
        for_each_array([&](const char* name, Buffer<T>& array) {
            unflatten(saved_array<T>(state, name, flat_size()).data(), array);
        });
    }

  protected:
    // Creates the path. The field must live as long as this object does.
    void begin(Field<T>& field, const Buffer<T>& start, PathSettings settings) {
        // A field without linear systems cannot take implicit steps. Python has then made sure that
        // another method is allowed.
        if (!field.linearisation()) settings.methods[rosenbrock] = false;
        require(std::ranges::count(settings.methods, true) > 0, "no method is left");
        field_ = &field, path_.emplace(field, start, settings);
    }

    Buffer<T> interpolated(double time) {
        Buffer<T> y(path_->before.y.size());
        without_gil([&] { path_->interpolate(time, y), constrain(y); });
        return y;
    }

    double step_work() const { return path_->step_work(); }

    // The number of entries of a state as Python sees it.
    virtual Index flat_size() const = 0;
    // Converts a vector in the field's layout to a flat array, and back.
    virtual Array<T> flat(const Buffer<T>& vector) const = 0;
    virtual void unflatten(const T* entries, Buffer<T>& vector) const = 0;
    // Moves an interpolated state back onto the set to which the flow is confined.
    virtual void constrain(Buffer<T>& y) = 0;

  private:
    template <class Visit> void for_each_array(Visit visit) {
        visit("y", path_->before.y), visit("direction", path_->before.direction);
        if (path_->before.remainder.size() > 0) visit("remainder", path_->before.remainder);
    }

    Field<T>* field_ = nullptr;
    std::optional<Path<T>> path_;
};

// Called by `bind_flow`, once `AnyPath` is bound.
void bind_network_paths(py::module_& module);

} // namespace rhoflow

// A path with its field, as Python drives, reads and saves it.
#pragma once

#include <chrono>

#include "bindings/bindings.hpp"
#include "integrate/path.hpp"

namespace rhoflow {

// Calls visit(name, number) for each number of a path's progress.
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

class AnyPath {
  public:
    virtual ~AnyPath() = default;

    // Steps until the time is covered, the path ends, or either allowance is spent. It needs no
    // GIL.
    virtual void advance(double time, double seconds, double most_evaluations) = 0;
    virtual bool covers(double time) const = 0;
    virtual Status status() const = 0;
    virtual const Progress& progress() const = 0;
    // Whether its steps are too small to share out, and need nothing from Python or other ranks.
    virtual bool suits_one_thread() const = 0;
    // A null activation is for a field that has none.
    virtual void use(const py::object& activation) = 0;

    virtual py::array at(double time) = 0;
    virtual py::array predictions_at(double time) = 0;
    virtual py::dict state() = 0;
    virtual void restore(const py::dict& state) = 0;
};

// What all fields' paths share. A subclass says how its state looks as a flat array.
template <class T> class PathOver : public AnyPath {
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
    void begin(Field<T>& field, const Buffer<T>& start, PathSettings settings) {
        // Without linear systems, the host has made sure that another method is allowed.
        settings.methods[rosenbrock] = settings.methods[rosenbrock] && field.linearisation();
        require(std::ranges::count(settings.methods, true) > 0, "no method is left");
        field_ = &field, path_.emplace(field, start, settings);
    }

    Buffer<T> interpolated(double time) {
        Buffer<T> y(path_->before.y.size());
        without_gil([&] { path_->interpolate(time, y), tidy(y); });
        return y;
    }

    double step_work() const { return path_->step_work(); }

    virtual Index flat_size() const = 0;
    virtual Array<T> flat(const Buffer<T>& vector) const = 0;
    virtual void unflatten(const T* entries, Buffer<T>& vector) const = 0;
    // Puts an interpolated state back where the flow lives.
    virtual void tidy(Buffer<T>& y) = 0;

  private:
    template <class Visit> void for_each_array(Visit visit) {
        visit("y", path_->before.y), visit("direction", path_->before.direction);
        if (path_->before.remainder.size() > 0) visit("remainder", path_->before.remainder);
    }

    Field<T>* field_ = nullptr;
    std::optional<Path<T>> path_;
};

} // namespace rhoflow

// A `Field` whose velocity is any Python function of a flat array.
#pragma once

#include "bindings/bindings.hpp"
#include "integrate/field.hpp"

namespace rhoflow {

// `host` is an instance of the Python class `Field`, which documents each member that is read here.
// The methods that call it take the GIL themselves.
class ArrayField final : public Field<double>, private Linearisation<double> {
  public:
    explicit ArrayField(const py::object& host)
        : host_(host), parts_(host.attr("parts")), size_(Array<double>(host.attr("start")).size()),
          is_constrained_(host.attr("is_constrained").cast<bool>()),
          factor_work_(host.attr("factor_work").cast<double>()),
          solve_work_(host.attr("solve_work").cast<double>()) {
        const std::span<const Index> parts = span_of(parts_);
        require(!parts.empty() && parts_.size() <= size_ && std::ranges::min(parts) >= 0,
                "malformed parts");
        part_count = std::ranges::max(parts) + 1;
        logarithms = {parts_.size(), size_};
        prediction_scale = host.attr("scale").cast<double>();
        predictions_grow = host.attr("predictions_grow").cast<bool>();
        finest_length = host.attr("finest_length").cast<double>();
        evaluation_work = host.attr("work").cast<double>();
        precision = host.attr("precision").cast<double>();
    }

    Buffer<double> start() const {
        Buffer<double> y(size_);
        copy(host_.attr("start"), y);
        return y;
    }

    void constrain(Buffer<double>& y) override {
        if (is_constrained_) call("constrained", y, y);
    }
    void predict(const Buffer<double>& y, Buffer<double>& predictions) override {
        call("trial_predictions", y, predictions);
    }
    const Buffer<double>& last_predictions(const Buffer<double>& y) override {
        predict(y, predictions_);
        return predictions_;
    }
    void part_squares(const Buffer<double>& vector, Buffer<double>& squares) const override {
        std::fill_n(squares.data(), part_count, 0.0);
        const Index* part = parts_.data();
        for (Index i = 0; i < logarithms.begin; ++i) squares[part[i]] += vector[i] * vector[i];
    }
    Linearisation<double>* linearisation() override {
        return std::isfinite(factor_work_) ? this : nullptr;
    }

  private:
    void compute_velocity(const Buffer<double>& y, Buffer<double>& velocity) override {
        call("trial_velocity", y, velocity);
    }

    bool factor(const Buffer<double>& y, const Buffer<double>& velocity, double shift) override {
        const py::gil_scoped_acquire held;
        solver_ = host_.attr("solver")(array_of(y), array_of(velocity), shift);
        return !solver_.is_none();
    }
    void solve(Buffer<double>& vector, Buffer<double>&) override {
        const py::gil_scoped_acquire held;
        copy(solver_(array_of(vector)), vector);
    }
    double factor_work() const override { return factor_work_; }
    double solve_work() const override { return solve_work_; }

    static Array<double> array_of(const Buffer<double>& buffer) {
        return Array<double>(buffer.size(), buffer.data());
    }
    // Copies a Python array into a buffer of the same size. An empty buffer is first given that
    // size.
    static void copy(const py::object& given, Buffer<double>& out) {
        const py::array_t<double, py::array::c_style | py::array::forcecast> array(given);
        if (out.size() == 0) out = Buffer<double>(array.size());
        require(array.size() == out.size(), "a field gave an array of the wrong size");
        std::copy_n(array.data(), array.size(), out.data());
    }
    // Sets out = host.name(argument).
    void call(const char* name, const Buffer<double>& argument, Buffer<double>& out) {
        const py::gil_scoped_acquire held;
        copy(host_.attr(name)(array_of(argument)), out);
    }

    const py::object host_;
    const Array<Index> parts_; // the part of each entry of the state, up to its logarithms
    const Index size_;         // of the state
    const bool is_constrained_;
    const double factor_work_, solve_work_;
    py::object solver_; // the function that solves with the last factors
    Buffer<double> predictions_;
};

} // namespace rhoflow

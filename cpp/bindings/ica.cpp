// Binds what independent component analysis needs: its passes over the data, and L-BFGS.
#include "natural/ica.hpp"
#include "bindings/bindings.hpp"
#include "natural/lbfgs.hpp"

namespace rhoflow {

namespace {

// `Lbfgs` for NumPy arrays of one shape, with a Python function as the preconditioner.
class ArrayLbfgs {
  public:
    ArrayLbfgs(std::vector<Index> shape, Index capacity)
        : shape_(std::move(shape)), memory_(capacity) {}

    void remember(const Array<double>& step, const Array<double>& gradient_change) {
        memory_.remember(flat(step), flat(gradient_change));
    }
    void clear() { memory_.clear(); }
    Index size() const { return memory_.size(); }

    Array<double> inverse_hessian_times(const Array<double>& array,
                                        const py::function& precondition) const {
        return shaped(memory_.inverse_hessian_times(flat(array), [&](Lbfgs::Vector& vector) {
            vector = flat(Array<double>(precondition(shaped(vector))));
        }));
    }

  private:
    Lbfgs::Vector flat(const Array<double>& array) const {
        require(std::ranges::equal(shape_, std::span(array.shape(), array.ndim())),
                "the shapes do not match");
        return {array.data(), array.data() + array.size()};
    }
    Array<double> shaped(const Lbfgs::Vector& vector) const {
        return Array<double>(shape_, vector.data());
    }

    const std::vector<Index> shape_;
    Lbfgs memory_;
};

// Returns the result of `source_moments`.
template <class T>
Array<double> moments(const Array<T>& x, const Array<double>& mean, const Array<double>& scale,
                      const Array<double>& unmixing, bool linear) {
    const Matrix<T> samples = matrix_of(x);
    const Matrix<double> weights = matrix_of(unmixing);
    require(weights.columns == samples.columns && weights.rows <= weights.columns &&
                mean.size() == samples.columns && scale.size() == mean.size(),
            "the shapes do not match");
    Array<double> result({weights.rows, weights.columns + 2});
    const double *centre = mean.data(), *factor = scale.data();
    double* out = result.mutable_data();
    without_gil([&] { source_moments(samples, centre, factor, weights, linear, out); });
    return result;
}

// Runs `learn_online`, which updates three of the arrays in place, and returns the sources.
Array<double> learn(const Array<double>& x, Array<double>& unmixing, Array<double>& mean,
                    Array<double>& moments, Index seen, double rate, bool centres, int kind) {
    const Matrix<double> samples = matrix_of(x);
    const Index size = samples.columns;
    require(unmixing.size() == size * size && mean.size() == size && moments.size() == 3 * size,
            "the shapes do not match");
    OnlineIca state{
        size,    unmixing.mutable_data(), mean.mutable_data(), moments.mutable_data(), seen, rate,
        centres, SourceKind(kind)};
    Array<double> sources({samples.rows, size});
    double* out = sources.mutable_data();
    without_gil([&] { learn_online(state, samples, out); });
    return sources;
}

} // namespace

void bind_ica(py::module_& module) {
    py::class_<ArrayLbfgs>(module, "Lbfgs")
        .def(py::init<std::vector<Index>, Index>(), "shape"_a, "capacity"_a)
        .def("remember", &ArrayLbfgs::remember, "step"_a, "gradient_change"_a)
        .def("clear", &ArrayLbfgs::clear)
        .def("__len__", &ArrayLbfgs::size)
        .def("inverse_hessian_times", &ArrayLbfgs::inverse_hessian_times, "array"_a,
             "precondition"_a);
    module.def("source_moments", moments<float>, "x"_a.noconvert(), "mean"_a, "scale"_a,
               "unmixing"_a, "linear"_a);
    module.def("source_moments", moments<double>, "x"_a, "mean"_a, "scale"_a, "unmixing"_a,
               "linear"_a);
    module.def("learn_ica_online", learn, "x"_a, "unmixing"_a.noconvert(), "mean"_a.noconvert(),
               "moments"_a.noconvert(), "seen"_a, "rate"_a, "centres"_a, "kind"_a);
}

} // namespace rhoflow

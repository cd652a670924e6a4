// Bindings for the kernel matrices of finite and infinitely wide networks, and for Krylov bases.
#include "bindings/bindings.hpp"
#include "gram/finite.hpp"
#include "gram/infinite.hpp"
#include "gram/krylov.hpp"

namespace rhoflow {

namespace {

// Returns an uninitialised matrix. Unlike NumPy's own it starts on a cache line, which spares each
// patch one more line in every row.
template <class T> Array<T> fresh_matrix(Index rows, Index columns) {
    auto buffer = std::make_unique<Buffer<T>>(rows * columns);
    const py::capsule owner(buffer.get(), [](void* held) { delete static_cast<Buffer<T>*>(held); });
    return Array<T>({rows, columns}, buffer.release()->data(), owner);
}

// Returns the kernel of gram/finite.hpp, with a row for each sample of x and output. `gains` is
// (value, dot, constant). With `slopes` the inner term has sigma', and otherwise sigma.
template <class T>
Array<T> finite_kernel(const Array<T>& theta, const Array<T>& root_masses, Index outputs, bool bias,
                       const ActivationTable<T>& activation, std::array<double, 3> gains,
                       bool slopes, const Array<T>& x, const Array<T>& z) {
    const Matrix<T> particles = matrix_of(theta), x_samples = matrix_of(x),
                    z_samples = matrix_of(z);
    const Shape shape{particles.rows, outputs, x_samples.columns, bias};
    require(outputs > 0 && shape.parameters() == particles.columns &&
                x_samples.columns == z_samples.columns && root_masses.size() == shape.width,
            "the particles and the samples differ in shape");
    const FiniteKernel<T> kernel{.shape = shape,
                                 .theta = particles.data,
                                 .root_masses = root_masses.data(),
                                 .activation = activation,
                                 .value = gains[0],
                                 .dot = gains[1],
                                 .constant = gains[2],
                                 .inner_factor = slopes ? InnerFactor::slope : InnerFactor::value};
    Array<T> matrix = fresh_matrix<T>(x_samples.rows * outputs, z_samples.rows * outputs);
    T* out = matrix.mutable_data();
    without_gil([&] { fill_finite(kernel, x_samples, z_samples, out); });
    return matrix;
}

// `_core.Quadrature`, which keeps alive the arrays that a `Quadrature` points to.
struct PythonQuadrature {
    const ActivationTable<double>& activation;
    Array<double> rule;  // two rows: the nodes, and their weights
    Array<double> knots; // two rows: the knots, and their scales
    double reach;
    Index degree;

    Quadrature view(double* out_of_reach) const {
        require(rule.size() == 2 * gauss_nodes && knots.size() % 2 == 0 && degree >= 0,
                "malformed quadrature");
        const Index count = knots.size() / 2;
        return {activation.view(out_of_reach),
                rule.data(),
                rule.data() + gauss_nodes,
                knots.data(),
                knots.data() + count,
                count,
                reach,
                degree};
    }
};

// An infinitely wide network's kernel between the samples x and z. What it needs of each sample is
// worked out once, and serves any number of products.
template <class T> class InfiniteKernel {
  public:
    InfiniteKernel(const DualKernel& kernel, const PythonQuadrature* quadrature, double w_std,
                   double b_std, const Array<T>& x, const Array<T>& z)
        : kernel_(kernel) {
        require((kernel.form == Dual::series) == bool(quadrature) &&
                    (!quadrature || sizeof(T) == 8),
                "a series needs a quadrature, and float64");
        if (quadrature) kernel_.quadrature = quadrature->view(&out_of_reach_);
        const Matrix<T> x_samples = matrix_of(x), z_samples = matrix_of(z);
        require(x_samples.columns == z_samples.columns, "the samples differ in dimension");
        const py::gil_scoped_release released;
        x_.emplace(kernel_, x_samples, w_std, b_std);
        if (x_samples.data != z_samples.data || x_samples.rows != z_samples.rows)
            z_.emplace(kernel_, z_samples, w_std, b_std);
        check_reach(out_of_reach_);
    }

    // Returns K(x, z), with entries of this type.
    template <class Entry> Array<Entry> matrix() {
        Array<Entry> matrix = fresh_matrix<Entry>(x_->count, z().count);
        Entry* out = matrix.mutable_data();
        without_gil([&] { fill_infinite(kernel_, *x_, z(), out); });
        check_reach(out_of_reach_);
        return matrix;
    }

    // Returns K(x, z) times the columns of `vectors`, without storing K.
    Array<T> times(const Array<T>& vectors) {
        const Matrix<T> columns = matrix_of(vectors);
        require(columns.rows == z().count, "the vectors have the wrong length");
        Array<T> products({x_->count, columns.columns});
        T* out = products.mutable_data();
        without_gil([&] { apply_infinite(kernel_, *x_, z(), columns, out); });
        check_reach(out_of_reach_);
        return products;
    }

  private:
    const DualSamples<T>& z() const { return z_ ? *z_ : *x_; }

    double out_of_reach_ = 0;
    DualKernel kernel_;
    std::optional<DualSamples<T>> x_, z_; // the second is empty if z is x
};

template <class T> void bind_precision(py::module_& module) {
    module.def(with_bits<T>("finite_kernel").c_str(), finite_kernel<T>, "theta"_a, "root_masses"_a,
               "outputs"_a, "bias"_a, "activation"_a, "gains"_a, "slopes"_a, "x"_a, "z"_a);
    py::class_<InfiniteKernel<T>>(module, with_bits<T>("InfiniteKernel").c_str())
        .def(py::init<const DualKernel&, const PythonQuadrature*, double, double, const Array<T>&,
                      const Array<T>&>(),
             "kernel"_a, "quadrature"_a, "w_std"_a, "b_std"_a, "x"_a, "z"_a, py::keep_alive<1, 3>())
        .def("matrix", &InfiniteKernel<T>::template matrix<T>)
        .def("float32_matrix", &InfiniteKernel<T>::template matrix<float>)
        .def("times", &InfiniteKernel<T>::times, "vectors"_a);
}

// Returns rows @ vector.
Array<double> basis_dots(const Array<double>& rows, const Array<double>& vector) {
    const Matrix<double> basis = matrix_of(rows);
    require(vector.size() == basis.columns, "the shapes do not match");
    Array<double> dots(basis.rows);
    without_gil([&, in = vector.data(), out = dots.mutable_data()] { row_dots(basis, in, out); });
    return dots;
}

// Returns weights @ rows.
Array<double> basis_combination(const Array<double>& rows, const Array<double>& weights) {
    const Matrix<double> basis = matrix_of(rows);
    require(weights.size() == basis.rows, "the shapes do not match");
    Array<double> sum(basis.columns);
    without_gil(
        [&, in = weights.data(), out = sum.mutable_data()] { combine_rows(basis, in, out); });
    return sum;
}

} // namespace

void bind_gram(py::module_& module) {
    py::enum_<Dual>(module, "Dual")
        .value("arc_cosine", Dual::arc_cosine)
        .value("erf", Dual::erf)
        .value("gelu", Dual::gelu)
        .value("sin", Dual::sin)
        .value("radial", Dual::radial)
        .value("series", Dual::series);
    // `gains` is (value, dot, constant), and `radial` is (precision, variance, dim).
    py::class_<DualKernel>(module, "DualKernel")
        .def(py::init([](Dual form, std::array<double, 3> gains, double leak,
                         std::array<double, 3> radial) {
                 return DualKernel{form,      gains[0],  gains[1],  gains[2], leak,
                                   radial[0], radial[1], radial[2], {}};
             }),
             "form"_a, "gains"_a, "leak"_a = 0, "radial"_a = std::array<double, 3>{});
    py::class_<PythonQuadrature>(module, "Quadrature")
        .def(
            py::init<const ActivationTable<double>&, Array<double>, Array<double>, double, Index>(),
            "activation"_a, "rule"_a, "knots"_a, "reach"_a, "degree"_a, py::keep_alive<1, 2>());
    bind_precision<float>(module);
    bind_precision<double>(module);
    module.def("row_dots", basis_dots, "rows"_a, "vector"_a);
    module.def("combine_rows", basis_combination, "rows"_a, "weights"_a);
}

} // namespace rhoflow

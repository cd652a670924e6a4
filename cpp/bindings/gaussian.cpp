// Bindings for Gaussian populations; particles/gaussian.hpp documents what they compute.
#include "particles/gaussian.hpp"
#include "bindings/bindings.hpp"

namespace rhoflow {

namespace {

// Returns standard normals, or with `signs` only their signs. They come from the stream for a
// population's labels if `labels`, and otherwise from that for its inputs.
Array<double> normals(std::uint64_t seed, bool labels, std::uint64_t draw, Index rows,
                      Index columns, bool signs) {
    Array<double> array({rows, columns});
    double* out = array.mutable_data();
    const Stream stream = labels ? Stream::labels : Stream::inputs;
    const auto fill = signs ? fill_signs : fill_normals;
    without_gil([&] { fill(seed, stream, draw, rows * columns, out); });
    return array;
}

Array<double> matrix_product(const Array<double>& left, const Array<double>& right) {
    require(left.ndim() == 2 && right.ndim() == 2 && left.shape(1) == right.shape(0),
            "the shapes do not match");
    const Index rows = left.shape(0), depth = left.shape(1), columns = right.shape(1);
    Array<double> result({rows, columns});
    const double *first = left.data(), *second = right.data();
    double* out = result.mutable_data();
    without_gil([&] { product(first, second, rows, depth, columns, out); });
    return result;
}

Array<double> hermite_table(const Array<double>& t, Index degree) {
    require(degree >= 0, "the degree is negative");
    const Index count = t.size();
    Array<double> table({count, degree + 1});
    const double* in = t.data();
    double* out = table.mutable_data();
    without_gil([&] { hermite_functions(in, count, degree, out); });
    return table;
}

// Returns the gradients and the moments of `sum_series`. `targets` and `sources` are unit
// directions. Their Hermite coefficients may be views of the first columns of wider arrays.
py::tuple series_sums(const Array<double>& targets, const py::array_t<double>& target_coefficients,
                      const Array<double>& sources, const py::array_t<double>& source_coefficients,
                      const Array<double>& weights, double negligible) {
    const Matrix<double> target_e = matrix_of(targets), source_e = matrix_of(sources);
    const auto stride_of = [&](const py::array& h, Index rows) {
        constexpr Index bytes = sizeof(double);
        require(h.ndim() == 2 && h.shape(0) == rows && h.size() > 0 &&
                    h.shape(1) == target_coefficients.shape(1) &&
                    (h.shape(1) == 1 || h.strides(1) == bytes) && h.strides(0) % bytes == 0,
                "malformed coefficients");
        return Index(h.strides(0) / bytes);
    };
    const Index target_stride = stride_of(target_coefficients, target_e.rows);
    const Index source_stride = stride_of(source_coefficients, source_e.rows);
    require(target_e.columns == source_e.columns && weights.size() == source_e.rows,
            "malformed series");
    const Series<double> series{.dim = target_e.columns,
                                .degree = target_coefficients.shape(1) - 1,
                                .stride = source_stride,
                                .directions = source_e.data,
                                .coefficients = source_coefficients.data(),
                                .weights = weights.data(),
                                .negligible = negligible};
    Array<double> gradients({target_e.rows, series.dim}),
        moments({target_e.rows, series.degree + 1});
    const double* h = target_coefficients.data();
    double *gradients_out = gradients.mutable_data(), *moments_out = moments.mutable_data();
    without_gil([&] {
        sum_series(series, source_e.rows, target_e, h, target_stride, gradients_out, moments_out);
    });
    return py::make_tuple(gradients, moments);
}

} // namespace

void bind_gaussian(py::module_& module) {
    module.def("normals", normals, "seed"_a, "labels"_a, "draw"_a, "rows"_a, "columns"_a,
               "signs"_a = false);
    module.def("product", matrix_product, "left"_a, "right"_a);
    module.def("hermite_functions", hermite_table, "t"_a, "degree"_a);
    module.def("series_sums", series_sums, "targets"_a, "target_coefficients"_a, "sources"_a,
               "source_coefficients"_a, "weights"_a, "negligible"_a);
}

} // namespace rhoflow

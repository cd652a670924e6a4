#include "particles/gaussian.hpp"
#include "bindings/bindings.hpp"

namespace rhoflow {

namespace {

Array<double> normals(std::uint64_t seed, bool labels, std::uint64_t draw, Index rows,
                      Index columns, bool signs) {
    Array<double> array({rows, columns});
    double* out = array.mutable_data();
    without_gil([&] {
        fill_normals(seed, labels ? Stream::labels : Stream::inputs, draw, signs, rows * columns,
                     out);
    });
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

// The coefficients may be the first columns of wider arrays.
py::tuple series_sums(const Array<double>& targets, const py::array_t<double>& own,
                      const Array<double>& sources, const py::array_t<double>& theirs,
                      const Array<double>& weights, double negligible) {
    const Matrix<double> e = matrix_of(targets), other_e = matrix_of(sources);
    const auto stride_of = [&](const py::array& h, Index rows) {
        require(h.ndim() == 2 && h.shape(0) == rows && h.size() > 0 && h.shape(1) == own.shape(1) &&
                    (h.shape(1) == 1 || h.strides(1) == 8) && h.strides(0) % 8 == 0,
                "malformed coefficients");
        return Index(h.strides(0) / 8);
    };
    const Index stride = stride_of(own, e.rows), other_stride = stride_of(theirs, other_e.rows);
    require(e.columns == other_e.columns && weights.size() == other_e.rows, "malformed series");
    const Series<double> series{e.columns,     own.shape(1) - 1, other_stride, other_e.data,
                                theirs.data(), weights.data(),   negligible};
    Array<double> turning({e.rows, e.columns}), moments({e.rows, series.degree + 1});
    const double* h = own.data();
    double *first = turning.mutable_data(), *second = moments.mutable_data();
    without_gil([&] { sum_series(series, other_e.rows, e, h, stride, first, second); });
    return py::make_tuple(turning, moments);
}

} // namespace

void bind_gaussian(py::module_& module) {
    module.def("normals", normals, "seed"_a, "labels"_a, "draw"_a, "rows"_a, "columns"_a,
               "signs"_a = false);
    module.def("product", matrix_product, "left"_a, "right"_a);
    module.def("hermite_functions", hermite_table, "t"_a, "degree"_a);
    module.def("series_sums", series_sums, "targets"_a, "own"_a, "sources"_a, "theirs"_a,
               "weights"_a, "negligible"_a);
}

} // namespace rhoflow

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

Array<double> series_sums(const Array<double>& targets, const Array<double>& directions,
                          const Array<double>& coefficients, double negligible) {
    require(targets.ndim() == 2 && directions.ndim() == 2 && coefficients.ndim() == 2 &&
                targets.size() > 0 && directions.size() > 0 && coefficients.size() > 0 &&
                directions.shape(0) == coefficients.shape(0) &&
                targets.shape(1) == directions.shape(1) + coefficients.shape(1),
            "malformed series");
    const Series<double> series{directions.shape(1), coefficients.shape(1) - 1, directions.data(),
                                coefficients.data(), negligible};
    const Shape shape{targets.shape(0), 0, targets.shape(1), false};
    const Index sources = directions.shape(0);
    Array<double> sums({shape.width, shape.dim});
    const double* in = targets.data();
    double* out = sums.mutable_data();
    without_gil([&] { sum_series(series, sources, Cloud<double>(shape, 1, in, nullptr), out); });
    return sums;
}

} // namespace

void bind_gaussian(py::module_& module) {
    module.def("normals", normals, "seed"_a, "labels"_a, "draw"_a, "rows"_a, "columns"_a,
               "signs"_a = false);
    module.def("product", matrix_product, "left"_a, "right"_a);
    module.def("hermite_functions", hermite_table, "t"_a, "degree"_a);
    module.def("series_sums", series_sums, "targets"_a, "directions"_a, "coefficients"_a,
               "negligible"_a);
}

} // namespace rhoflow

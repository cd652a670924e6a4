// What Gaussian populations need besides the tile kernel.
#pragma once

#include "parallel/matrix.hpp"
#include "particles/cloud.hpp"

namespace rhoflow {

// Standard normals that depend on the seed, the stream, the draw and their place alone; or just
// their signs.
void fill_normals(std::uint64_t seed, Stream stream, std::uint64_t draw, bool signs, Index count,
                  double* out);

// (rows, depth) times (depth, columns). It stands in for BLAS inside stepping loops, where BLAS's
// idle threads would spin, and rounds a row alike on any number of threads.
void product(const double* left, const double* right, Index rows, Index depth, Index columns,
             double* out);

// out[i][k] = phi(t_i) He_k(t_i) / sqrt(k!), for k up to the degree.
void hermite_functions(const double* t, Index count, Index degree, double* out);

// The sums of simd/series.hpp over all the sources, for targets with these directions and Hermite
// coefficients h, where g_k = k h_k. `turning` is (targets, dim), and `moments` (targets, degree +
// 1).
void sum_series(const Series<double>& series, Index sources, Matrix<double> directions,
                const double* coefficients, Index stride, double* turning, double* moments);

} // namespace rhoflow

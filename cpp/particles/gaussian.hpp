// What Gaussian populations need besides the tile kernel: normal inputs, a product that gives them
// their covariance, and the Hermite series of pair forces.
#pragma once

#include "parallel/matrix.hpp"
#include "particles/cloud.hpp"

namespace rhoflow {

// Writes `count` standard normals. Each depends only on the seed, the stream, the number of the
// draw and its own place in `out`.
void fill_normals(std::uint64_t seed, Stream stream, std::uint64_t draw, Index count, double* out);

// Writes the signs of the same normals, as 1 or -1.
void fill_signs(std::uint64_t seed, Stream stream, std::uint64_t draw, Index count, double* out);

// Writes the product of `left`, (rows, depth), and `right`, (depth, columns). It stands in for BLAS
// inside stepping loops, where BLAS's idle threads would spin. Unlike BLAS, it rounds a row in the
// same way on any number of threads.
void product(const double* left, const double* right, Index rows, Index depth, Index columns,
             double* out);

// Writes out[i][k] = phi(t_i) He_k(t_i) / sqrt(k!) for k from 0 to the degree, where phi is the
// normal density and He_k is the probabilists' Hermite polynomial.
void hermite_functions(const double* t, Index count, Index degree, double* out);

// Works out the sums of simd/series.hpp over all the `sources`, for targets that have these unit
// `directions`, and Hermite `coefficients` whose rows lie `stride` apart. The gradients in the
// directions go to `gradients`, (targets, dim), and the moments to `moments`, (targets, degree +
// 1), whose column 0 is left at 0.
void sum_series(const Series<double>& series, Index sources, Matrix<double> directions,
                const double* coefficients, Index stride, double* gradients, double* moments);

} // namespace rhoflow

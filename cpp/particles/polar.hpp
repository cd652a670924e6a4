// `PolarFactor`, which sets all the singular values of a matrix to 1.
//
// For M = U S V', the polar factor is U V' = M (M' M)^(-1/2). The Gram matrix M' M is taken over
// the shorter side of M, and in double whatever the precision of M. Singular values below
// `least_singular_value` of the largest count as 0, and stay 0.
//
// The Gram matrix squares the condition number. So if M is ill conditioned, a first pass only lifts
// its small singular values, which leaves the polar factor as it is, and a second pass finishes.
#pragma once

#include "dense/panels.hpp"
#include "particles/cloud.hpp"

namespace rhoflow {

// In float32 the limit is set by the rounding of M itself.
template <class T> inline constexpr double least_singular_value = sizeof(T) == 4 ? 1e-5 : 1e-6;
// One pass gives singular values down to this share of the largest an error of at most 1e-16 over
// its square.
template <class T> inline constexpr double least_in_one_pass = sizeof(T) == 4 ? 1e-5 : 1e-3;

template <class T> class PolarFactor {
  public:
    // M has a row for each of the cloud's particles, on all the ranks, and these columns of theta.
    PolarFactor(const Cloud<T>& cloud, Range columns);

    // Replaces M, within this packed array, by its polar factor.
    void apply(T* packed);

  private:
    template <class Body> void for_each_entry_of(Panels& matrix, Body body) const;
    void sum_over_ranks(double* values, Index count) const;
    void diagonalize_gram();
    void form_inverse_root(double least, double floor);
    void multiply_by_inverse_root();

    const Cloud<T>& cloud_;
    const Range columns_;
    const bool is_transposed_; // whether there are fewer particles than columns
    const Index long_side_, short_side_;
    Panels matrix_, result_; // (long side, short side)
    Panels square_;          // the Gram matrix, and then its inverse root
    Panels weighted_;        // its eigenvectors, each over the root of its eigenvalue
    const Index stride_;     // between the rows of `vectors_`
    Buffer<double> vectors_, values_, scratch_; // for the Gram matrix's eigenproblem
};

} // namespace rhoflow

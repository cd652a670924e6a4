// The kernels of an infinitely wide network, as a matrix or as products with one.
#pragma once

#include "gram/patches.hpp"

namespace rhoflow {

// Samples, with what the kernel needs of each, for w ~ N(0, w_std^2 I) and b ~ N(0, b_std^2).
template <class T> class DualSamples {
  public:
    DualSamples(const DualKernel& kernel, Matrix<T> x, double w_std, double b_std);

    Inputs<T> view() const {
        return {dim,          x_.data(),      spread_.data(),
                gain_.data(), offset_.data(), hermite_.data(),
                tail_.data()};
    }

    const Index count, dim;

  private:
    Buffer<T> x_, spread_, gain_, offset_, hermite_, tail_;
};

// Both take half the work if x and z are the same object. out is (x.count, z.count).
template <class T, class Entry>
void fill_infinite(const DualKernel& kernel, const DualSamples<T>& x, const DualSamples<T>& z,
                   Entry* out);

// out, (x.count, vectors.columns), is the kernel times `vectors`.
template <class T>
void apply_infinite(const DualKernel& kernel, const DualSamples<T>& x, const DualSamples<T>& z,
                    Matrix<T> vectors, T* out);

} // namespace rhoflow

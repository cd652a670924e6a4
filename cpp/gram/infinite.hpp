// The kernels of an infinitely wide network, as a matrix or as products with that matrix.
//
// `DualKernel`, in simd/gram_kernels.hpp, gives the formula.
#pragma once

#include "gram/patches.hpp"

namespace rhoflow {

// Samples, with what the kernel needs of each when w ~ N(0, w_std^2 I) and b ~ N(0, b_std^2). It
// owns the arrays that `DualInputs` describes.
template <class T> class DualSamples {
  public:
    DualSamples(const DualKernel& kernel, Matrix<T> x, double w_std, double b_std);

    DualInputs<T> view() const {
        return {dim,          x_.data(),      std_dev_.data(),
                gain_.data(), offset_.data(), hermite_.data(),
                tail_.data()};
    }

    const Index count, dim;

  private:
    Buffer<T> x_, std_dev_, gain_, offset_, hermite_, tail_;
};

// Writes K(x, z) to `out`, which is (x.count, z.count) and must start on a cache line. It takes
// half the work if x and z are the same object.
template <class T, class Entry>
void fill_infinite(const DualKernel& kernel, const DualSamples<T>& x, const DualSamples<T>& z,
                   Entry* out);

// Writes K(x, z) times `vectors`, which is (z.count, k), to `out`, which is (x.count, k). The
// matrix K is never stored. It takes half the work if x and z are the same object.
template <class T>
void apply_infinite(const DualKernel& kernel, const DualSamples<T>& x, const DualSamples<T>& z,
                    Matrix<T> vectors, T* out);

} // namespace rhoflow

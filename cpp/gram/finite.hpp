// The kernels of a finite network of ridge units, layer by layer, without its Jacobian:
//
//     sum_i m_i [a_i a_i' s'_i(x) s'_i(z) (dot x . z + constant) + value I s_i(x) s_i(z)].
#pragma once

#include "gram/patches.hpp"
#include "particles/activation.hpp"
#include "particles/cloud.hpp"

namespace rhoflow {

template <class T> struct FiniteKernel {
    Shape shape;
    const T* theta; // (width, rows)
    const T* roots; // of the masses
    const ActivationTable<T>& activation;
    double value, dot, constant;
    bool slopes; // if not, the first term has s for s': with a constant of 1, that is the NNGP
                 // kernel
};

// out is (x.rows, outputs, z.rows, outputs). It is symmetric, for half the work, if z is x.
template <class T>
void fill_finite(const FiniteKernel<T>& kernel, Matrix<T> x, Matrix<T> z, T* out);

} // namespace rhoflow

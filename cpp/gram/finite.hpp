// The NTK and the NNGP kernel of a finite network of ridge units.
//
// They are worked out layer by layer, and the Jacobian is never formed. With s_i the activation of
// particle i and s'_i its slope, the block of outputs for two samples is
//
//     K(x, z) = sum_i m_i [a_i a_i' s'_i(x) s'_i(z) (dot x . z + constant) + value I s_i(x)
//     s_i(z)].
//
// The first term is the inner layer's, in which `dot` weighs the gradients in w and `constant`
// those in b. The second is the outer layer's, from the gradients in a.
#pragma once

#include "gram/patches.hpp"
#include "particles/activation.hpp"
#include "particles/cloud.hpp"

namespace rhoflow {

template <class T> struct FiniteKernel {
    Shape shape;
    const T* theta;       // (width, parameters), not packed
    const T* root_masses; // (width)
    const ActivationTable<T>& activation;
    double value, dot, constant;
    // With `value` the first term has s in place of s'. For a constant of 1, that is the NNGP
    // kernel.
    InnerFactor inner_factor;
};

// Writes K to `out`, which is (x.rows, outputs, z.rows, outputs) and must start on a cache line. If
// z is the same array as x, the matrix is symmetric and takes half the work.
template <class T>
void fill_finite(const FiniteKernel<T>& kernel, Matrix<T> x, Matrix<T> z, T* out);

} // namespace rhoflow

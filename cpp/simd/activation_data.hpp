// How an activation is described to the kernels. Data only; see kernels.hpp.
#pragma once

#include "simd/basic_data.hpp"

namespace rhoflow {

// The built-in activations: each one's name, and its type in activations.hpp.
#define RHOFLOW_ACTIVATIONS(EACH)                                                                  \
    EACH(relu, Relu)                                                                               \
    EACH(leaky_relu, LeakyRelu)                                                                    \
    EACH(tanh, Tanh)                                                                               \
    EACH(erf, Erf)                                                                                 \
    EACH(sigmoid, Sigmoid)                                                                         \
    EACH(softplus, Softplus)                                                                       \
    EACH(gelu, Gelu)                                                                               \
    EACH(silu, Silu)                                                                               \
    EACH(sin, Sin)                                                                                 \
    EACH(linear, Linear)

#define RHOFLOW_ENUMERATOR(name, Type) name,
enum class Function {
    RHOFLOW_ACTIVATIONS(RHOFLOW_ENUMERATOR) //
    piecewise,                              // any other function, fitted by `Pieces`
    radial,     // exp(-|x - w|^2 / (2 scale^2)), which is not a function of w . x + b
    arc_cosine, // these two give closed-form pair forces; see pair_functions.hpp
    arc_sine
};

// A piecewise polynomial. Piece p covers (left[p], left[p + 1]], and there it is a polynomial in (z
// - centre[p]) * scale[p].
template <class T> struct Pieces {
    // A table with a column for each piece. Its rows are left, centre and scale, and then the
    // coefficients from the highest power down. The row `left` is padded with +infinity.
    const T* table;
    Index count;  // of pieces
    Index stride; // between the table's rows: a power of two, and at least `least_piece_stride`
    int degree;
    // The pieces cover |z| <= reach. Beyond that the value is NaN, and one such |z| is written to
    // `out_of_reach`, which is otherwise left alone.
    T reach;
    T* out_of_reach;
};
// The widest table look-up reads this many entries of a row at once; see piecewise.hpp.
inline constexpr Index least_piece_stride = 32;

// One bit for each lane of a block of doubles.
using GateBits = std::uint16_t;

// A piecewise linear activation whose pieces are chosen by the caller, and not by where z lies:
//
//     sigma(z) = constant + slope z + sum over k of bends[k] relu(z - knots[k]).
//
// Each particle has a gate for each sample and knot. The relu is replaced by z - knots[k] where the
// gate is open, and by 0 where it is shut. So the velocity is smooth while the gates stay the same.
struct Gates {
    double constant, slope;
    const double *knots, *bends; // where the slope jumps, and by how much
    Index knot_count, samples;
    const GateBits* open; // [block][sample][knot]
};

template <class T> struct Activation {
    Function function;
    Pieces<T> pieces;             // read only for `Function::piecewise`
    T precision;                  // 1 / scale^2, read only for `Function::radial`
    const Gates* gates = nullptr; // if given, the stages of flow_stages.hpp use these instead
};

} // namespace rhoflow

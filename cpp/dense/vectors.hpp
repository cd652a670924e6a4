// Arithmetic on short vectors of doubles, on one thread.
#pragma once

#include <cmath>
#include <vector>

#include "parallel/matrix.hpp"

namespace rhoflow {

// Adds gain * from to `to`. Both have `count` entries, and they do not overlap.
inline void add_multiple(double gain, const double* __restrict from, Index count,
                         double* __restrict to) {
    for (Index k = 0; k < count; ++k) to[k] += gain * from[k];
}

inline void add_multiple(double gain, const std::vector<double>& from, std::vector<double>& to) {
    add_multiple(gain, from.data(), Index(from.size()), to.data());
}

inline double dot(const std::vector<double>& left, const std::vector<double>& right) {
    return dot(left.data(), right.data(), Index(left.size()));
}

// The Euclidean length.
inline double length_of(const double* vector, Index count) {
    return std::sqrt(dot(vector, vector, count));
}

} // namespace rhoflow

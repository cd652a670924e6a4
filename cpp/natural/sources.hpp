// Independent components y = W x: their moments over many samples, and the online rule.
#pragma once

#include "gram/patches.hpp"

namespace rhoflow {

// With x standardised as (x - mean) * scale, writes for each source the means of phi(y) x, log cosh
// y and phi(y)^2, so `out` is (sources, channels + 2). phi is tanh, or if `linear` is y itself.
template <class T>
void source_moments(Matrix<T> x, const double* mean, const double* scale, Matrix<double> unmixing,
                    bool linear, double* out);

// All of it is updated in place.
struct OnlineIca {
    Index channels;
    double* unmixing;
    double* mean;
    double* moments; // for each source, running means of 1 - tanh^2 y, y^2 and y tanh y
    Index seen;
    double rate;
    bool centres;
    int kind; // +1 for super-Gaussian sources, -1 for sub-Gaussian, or 0 to tell from the moments
};

// W <- W + rate (I - phi(y) y') W for each row, whose y is written to `sources`.
void learn_online(OnlineIca& state, Matrix<double> x, double* sources);

} // namespace rhoflow

// The passes over the data that independent component analysis needs. Its sources are y = W x,
// where x has one entry for each channel and W is the unmixing matrix.
#pragma once

#include "gram/patches.hpp"

namespace rhoflow {

// Writes the moments that the batch method needs to `out` (sources, channels + 2). `x` is (samples,
// channels), and is standardised as (x - mean) * scale. Each source's row holds the means over the
// samples of phi(y) x, of log cosh y and of phi(y)^2. phi is tanh, or if `linear` is y itself.
template <class T>
void source_moments(Matrix<T> x, const double* mean, const double* scale, Matrix<double> unmixing,
                    bool linear, double* out);

// What the online rule assumes about the sources. The values are those that Python passes.
enum class SourceKind { sub_gaussian = -1, from_moments = 0, super_gaussian = 1 };

// The state of the online rule. Its arrays belong to the caller, and are updated in place.
struct OnlineIca {
    Index channels;
    double* unmixing; // W, (channels, channels)
    double* mean;     // the running mean of x, which is subtracted from each sample
    double* moments; // (channels, 3): each source's running means of 1 - tanh^2 y, y^2 and y tanh y
    Index seen;      // the number of samples so far
    double rate;
    bool centres; // whether `mean` is updated
    SourceKind kind;
};

// Applies W <- W + rate (I - phi(y) y') W for each sample of x, and writes its y to `sources`
// (samples, channels). phi(y) is tanh y for a super-Gaussian source, and y - tanh y for a
// sub-Gaussian one.
void learn_online(OnlineIca& state, Matrix<double> x, double* sources);

} // namespace rhoflow

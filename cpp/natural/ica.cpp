#include "natural/ica.hpp"

#include <stdexcept>

#include "simd/natural_kernels.hpp"

namespace rhoflow {

namespace {

// The running means forget at this share of the learning rate.
constexpr double forgetting_share = 0.25;
// The rate times phi(y) . y is held to this, since an outlier's step could make W singular.
constexpr double largest_step = 0.5;
// The online rule polls for an interrupt after about this many updates of an entry of W.
constexpr Index updates_between_polls = 1 << 20;

// Whether a source with these three running moments is treated as sub-Gaussian.
bool is_sub_gaussian(SourceKind kind, const double* moments) {
    switch (kind) {
    case SourceKind::sub_gaussian: return true;
    case SourceKind::super_gaussian: return false;
    case SourceKind::from_moments: return moments[0] * moments[1] < moments[2];
    }
    throw std::invalid_argument("unknown kind of source");
}

} // namespace

// The sources lie along the lanes. A few sources would leave most lanes idle, so several samples
// are then joined into one long sample, with a copy of W for each.
template <class T>
void source_moments(Matrix<T> x, const double* mean, const double* scale, Matrix<double> unmixing,
                    bool linear, double* out) {
    constexpr Index tile = 96; // the number of joined samples that the kernel takes at once
    const Index block = kernels<double>().block_size, sources = unmixing.rows, channels = x.columns;
    const Index copies = std::max<Index>(block / channels, 1), depth = copies * channels;
    const Buffer<double> weights =
        panel_of<double>(copies * sources, depth, [&](Index lane, Index k) {
            return lane / sources == k / channels
                       ? unmixing.data[lane % sources * channels + k % channels]
                       : 0;
        });
    std::vector<double> means(depth), scales(depth);
    for (Index k = 0; k < depth; ++k)
        means[k] = mean[k % channels], scales[k] = scale[k % channels];

    const Index blocks = weights.size() / (depth * block), size = blocks * (depth + 2) * block;
    const Index entries = x.rows * channels, tiles = ceil_divide(entries, tile * depth);
    // The samples are cut into pieces, each with its own sums, by their shape alone.
    constexpr Index least_tiles = 8, most_sums = 1 << 21, most_sample_pieces = 256;
    const Index pieces =
        std::clamp<Index>(std::min(tiles / least_tiles, most_sums / size), 1, most_sample_pieces);
    Buffer<double> sums(pieces * size, 0);
    Tasks<double>(tile * (block + depth))
        .run(pieces, double(tiles * tile * blocks * (4 * depth + 60) / pieces),
             [&](Index piece, double* y) {
                 double* __restrict samples = y + tile * block;
                 const Range own = piece_of(tiles, pieces, piece);
                 for (Index first = own.begin * tile * depth; first < own.end * tile * depth;
                      first += tile * depth) {
                     const Index used = std::min(tile * depth, entries - first),
                                 count = ceil_divide(used, depth);
                     for (Index at = 0; at < used; at += depth)
                         for (Index k = 0, end = std::min(depth, used - at); k < end; ++k)
                             samples[at + k] = (x.data[first + at + k] - means[k]) * scales[k];
                     std::fill(samples + used, samples + count * depth, 0.0);
                     for (Index b = 0; b < blocks; ++b)
                         instruction_set().natural->add_sources(
                             samples, count, depth, &weights[b * depth * block], linear, y,
                             &sums[piece * size + b * (depth + 2) * block]);
                 }
             });
    parallel_for(size, double(pieces), [&](Range own) {
        for (Index piece = 1; piece < pieces; ++piece)
            for (Index at = own.begin; at < own.end; ++at) sums[at] += sums[piece * size + at];
    });
    // Each source's moments are the sums over its copies.
    std::fill_n(out, sources * (channels + 2), 0.0);
    for (Index lane = 0; lane < copies * sources; ++lane)
        for (Index k = 0; k < channels + 2; ++k) {
            const Index row = k < channels ? lane / sources * channels + k : depth + k - channels;
            out[lane % sources * (channels + 2) + k] +=
                sums[(lane / block * (depth + 2) + row) * block + lane % block] / double(x.rows);
        }
}

template void source_moments(Matrix<float>, const double*, const double*, Matrix<double>, bool,
                             double*);
template void source_moments(Matrix<double>, const double*, const double*, Matrix<double>, bool,
                             double*);

void learn_online(OnlineIca& state, Matrix<double> x, double* sources) {
    const Index size = state.channels;
    std::vector<double> centred(size), phi(size), back(size); // `back` is y' W
    for (Index row = 0; row < x.rows; ++row, ++state.seen) {
        if (row % (1 + updates_between_polls / (size * size)) == 0) poll_interrupt();
        const double forgetting =
            std::max(state.rate * forgetting_share, 1 / double(state.seen + 1));
        for (Index k = 0; k < size; ++k) {
            if (state.centres)
                state.mean[k] += forgetting * (x.data[row * size + k] - state.mean[k]);
            centred[k] = x.data[row * size + k] - state.mean[k], back[k] = 0;
        }
        double* y = sources + row * size;
        for (Index i = 0; i < size; ++i)
            y[i] = dot(state.unmixing + i * size, centred.data(), size);
        kernels<double>().evaluate({Function::tanh, {}, 0}, 0, y, size, phi.data());
        double phi_y = 0;
        for (Index i = 0; i < size; ++i) {
            double* m = state.moments + 3 * i;
            const double seen[3] = {1 - phi[i] * phi[i], y[i] * y[i], y[i] * phi[i]};
            for (int j = 0; j < 3; ++j) m[j] += forgetting * (seen[j] - m[j]);
            if (is_sub_gaussian(state.kind, m)) phi[i] = y[i] - phi[i];
            phi_y += phi[i] * y[i];
            for (Index k = 0; k < size; ++k) back[k] += y[i] * state.unmixing[i * size + k];
        }
        const double rate = std::min(state.rate, largest_step / phi_y);
        for (Index i = 0; i < size; ++i) {
            double* w = state.unmixing + i * size;
            const double gain = phi[i];
            for (Index k = 0; k < size; ++k) w[k] += rate * (w[k] - gain * back[k]);
        }
    }
}

} // namespace rhoflow

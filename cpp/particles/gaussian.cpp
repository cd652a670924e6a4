#include "particles/gaussian.hpp"

#include "parallel/interrupt.hpp"

namespace rhoflow {

void fill_normals(std::uint64_t seed, Stream stream, std::uint64_t draw, bool signs, Index count,
                  double* out) {
    const Kernels<double>& simd = kernels<double>();
    const Index block = simd.block;
    parallel_for(ceil_divide(count, 4 * block), 500, [&](Range own) {
        const Buffer<double> normals(4 * block);
        for (Index piece = own.begin; piece < own.end; ++piece) {
            const auto owner = std::uint64_t(piece * block);
            simd.normal_quartets(seed, stream, draw, std::uint32_t(owner >> 32),
                                 std::uint32_t(owner), ~std::uint32_t(0), normals.data());
            const Index first = 4 * piece * block, used = std::min(4 * block, count - first);
            for (Index i = 0; i < used; ++i) out[first + i] = normals[(i & 3) * block + (i >> 2)];
            for (Index i = 0; signs && i < used; ++i)
                out[first + i] = std::copysign(1.0, out[first + i]);
        }
    });
}

void product(const double* left, const double* right, Index rows, Index depth, Index columns,
             double* out) {
    constexpr Index tile = 48;
    const Kernels<double>& simd = kernels<double>();
    const Index block = simd.block, blocks = ceil_divide(columns, block);
    const Buffer<double> packed(blocks * depth * block, 0);
    parallel_for(blocks, double(depth * block), [&](Range own) {
        for (Index b = own.begin; b < own.end; ++b)
            for (Index k = 0; k < depth; ++k)
                std::copy_n(right + k * columns + b * block, std::min(block, columns - b * block),
                            &packed[(b * depth + k) * block]);
    });
    parallel_for(ceil_divide(rows, tile), double(2 * tile * blocks * depth), [&](Range own) {
        const Buffer<double> part(tile * block);
        for (Index first = own.begin * tile; first < std::min(rows, own.end * tile); first += tile)
            for (Index b = 0, count = std::min(tile, rows - first); b < blocks; ++b) {
                simd.product(count, left + first * depth, depth, &packed[b * depth * block],
                             part.data());
                for (Index row = 0; row < count; ++row)
                    std::copy_n(&part[row * block], std::min(block, columns - b * block),
                                out + (first + row) * columns + b * block);
            }
    });
}

void hermite_functions(const double* t, Index count, Index degree, double* out) {
    std::vector<double> roots(degree + 1), inverses(degree + 1);
    for (Index k = 1; k <= degree; ++k) inverses[k] = 1 / (roots[k] = std::sqrt(double(k)));
    parallel_for(count, 10 * double(degree + 10), [&](Range own) {
        for (Index i = own.begin; i < own.end; ++i) {
            double* row = out + i * (degree + 1);
            double before = 0, now = row[0] = 0.39894228040143267794 * std::exp(-t[i] * t[i] / 2);
            for (Index k = 1; k <= degree; ++k)
                before =
                    std::exchange(now, row[k] = (t[i] * now - roots[k - 1] * before) * inverses[k]);
        }
    });
}

void sum_series(const Series<double>& series, Index sources, const Cloud<double>& targets,
                double* out) {
    constexpr Index tile = 64;
    const auto add_series = kernels<double>().add_series;
    const double block_work = double(sources) * double(4 * series.dim + 8 * series.degree);
    const int threads = threads_for(block_work * double(targets.blocks), targets.blocks);
    const Index slab = threads * (1 + Index(work_between_polls / block_work));

    for (Index first = 0; first < targets.blocks; first += slab) {
        poll_interrupt();
        const Index count = std::min(slab, targets.blocks - first);
        run_team(threads, block_work * double(count), [&](Team& team) {
            const Buffer<double> scratch(tile * targets.block), sums(targets.block_entries);
            const Range own = team.share(count);
            for (Index block = first + own.begin; block < first + own.end; ++block) {
                std::fill_n(sums.data(), sums.size(), 0.0);
                for (Index source = 0; source < sources; source += tile)
                    add_series(series, {source, std::min(sources, source + tile)},
                               &targets.theta[block * targets.block_entries], scratch.data(),
                               sums.data());
                targets.unpack_block(block, sums.data(), out);
            }
        });
    }
}

} // namespace rhoflow

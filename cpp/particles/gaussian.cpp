#include "particles/gaussian.hpp"

#include "parallel/tasks.hpp"

namespace rhoflow {

namespace {

// Writes transform(normal). Each four places of `out` take the quartet of one owner.
template <class Transform>
void fill_from_normals(std::uint64_t seed, Stream stream, std::uint64_t draw, Index count,
                       double* out, Transform transform) {
    constexpr double quartets_work = 500; // for a block of owners
    const Kernels<double>& simd = kernels<double>();
    const Index block = simd.block_size;
    parallel_for(ceil_divide(count, 4 * block), quartets_work, [&](Range own) {
        Buffer<double> normals(4 * block);
        for (Index piece = own.begin; piece < own.end; ++piece) {
            // An owner's number may need 64 bits, so its upper half serves as the quartet's.
            const auto owner = std::uint64_t(piece * block);
            simd.normal_quartets(seed, stream, draw, std::uint32_t(owner >> 32),
                                 std::uint32_t(owner), ~std::uint32_t(0), normals.data());
            const Index first = 4 * piece * block, used = std::min(4 * block, count - first);
            for (Index i = 0; i < used; ++i)
                out[first + i] = transform(normals[(i & 3) * block + (i >> 2)]);
        }
    });
}

} // namespace

void fill_normals(std::uint64_t seed, Stream stream, std::uint64_t draw, Index count, double* out) {
    fill_from_normals(seed, stream, draw, count, out, [](double normal) { return normal; });
}

void fill_signs(std::uint64_t seed, Stream stream, std::uint64_t draw, Index count, double* out) {
    fill_from_normals(seed, stream, draw, count, out,
                      [](double normal) { return std::copysign(1.0, normal); });
}

void product(const double* left, const double* right, Index rows, Index depth, Index columns,
             double* out) {
    constexpr Index tile = 48; // rows, which stay in the cache while the columns' blocks go by
    const Kernels<double>& simd = kernels<double>();
    const Index block = simd.block_size, blocks = ceil_divide(columns, block);
    Buffer<double> packed(blocks * depth * block, 0);
    parallel_for(blocks, double(depth * block), [&](Range own) {
        for (Index b = own.begin; b < own.end; ++b)
            for (Index k = 0; k < depth; ++k)
                std::copy_n(right + k * columns + b * block, std::min(block, columns - b * block),
                            &packed[(b * depth + k) * block]);
    });
    parallel_for(ceil_divide(rows, tile), double(2 * tile * blocks * depth), [&](Range own) {
        Buffer<double> part(tile * block);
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
    for (Index k = 1; k <= degree; ++k) {
        roots[k] = std::sqrt(double(k));
        inverses[k] = 1 / roots[k];
    }
    parallel_for(count, 10 * double(degree + 10), [&](Range own) {
        for (Index i = own.begin; i < own.end; ++i) {
            double* row = out + i * (degree + 1);
            constexpr double inverse_root_two_pi = 0.39894228040143267794;
            row[0] = inverse_root_two_pi * std::exp(-t[i] * t[i] / 2);
            // The recurrence is sqrt(k) h_k = t h_(k-1) - sqrt(k - 1) h_(k-2).
            double before = 0, now = row[0];
            for (Index k = 1; k <= degree; ++k) {
                row[k] = (t[i] * now - roots[k - 1] * before) * inverses[k];
                before = std::exchange(now, row[k]);
            }
        }
    });
}

void sum_series(const Series<double>& series, Index sources, Matrix<double> directions,
                const double* coefficients, Index stride, double* gradients, double* moments) {
    constexpr Index tile = 64; // sources at once
    const Kernels<double>& simd = kernels<double>();
    const Index block = simd.block_size, dim = series.dim, terms = series.degree + 1,
                entries = (dim + terms) * block;
    const double work = double(sources + 8) * double(4 * dim + 8 * series.degree);
    // Each task takes one block of targets. Its scratch holds the targets, their sums, and then the
    // kernel's own scratch.
    Tasks<double>(2 * entries + tile * block)
        .run(ceil_divide(directions.rows, block), work, [&](Index b, double* targets) {
            const Index first = b * block, used = std::min(block, directions.rows - first);
            double *g = targets + dim * block, *sums = targets + entries;
            std::fill_n(targets, 2 * entries, 0.0);
            pack_block(directions.data + first * dim, used, dim, block, targets);
            simd.transpose(used, terms, coefficients + first * stride, stride, g, block);
            for (Index k = 0; k < terms; ++k)
                for (Index lane = 0; lane < block; ++lane) g[k * block + lane] *= double(k);
            for (Index source = 0; source < sources; source += tile)
                simd.add_series(series, {source, std::min(sources, source + tile)}, targets,
                                sums + entries, sums);
            unpack_block(sums, used, dim, block, gradients + first * dim);
            unpack_block(sums + dim * block, used, terms, block, moments + first * terms);
        });
}

} // namespace rhoflow

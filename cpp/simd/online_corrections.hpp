// The scalars with which batch-1 SGD corrects its pre-activations; online.hpp gives the formula.
#pragma once

#include "simd/multiply.hpp"
#include "simd/transpose.hpp"

namespace rhoflow::RHOFLOW_ISA {

// For a tile of `count` steps. R(t, s) is the factor by which weight decay shrinks w from the start
// of step t to the start of step s.
template <class T> struct Corrections {
    static constexpr Index panels = (most_online_steps + block_size<T> - 1) / block_size<T>;
    alignas(vector_alignment) T gram[panels][most_online_steps][block_size<T>];
    T from_start[most_online_steps + 1]; // R(0, s)
    T to_end[most_online_steps];         // R(t + 1, count), set only if there is weight decay
    T decay;                             // 1 - R(0, count), which may be too small to show in R

    // Returns R(t + 1, s) (x_t . x_s), for t < s.
    RHOFLOW_INLINE T& operator()(Index s, Index t) {
        return gram[std::size_t(t) / block_size<T>][s][std::size_t(t) % block_size<T>];
    }
};

// Fills in the corrections for steps of these sizes. Scratch: `dim` block rows.
template <class T>
void find_corrections(const Model<T>& model, const Motion<T>& motion, const Tile<T>& tile,
                      const double* sizes, T* scratch, Corrections<T>& corrections) {
    constexpr Index B = block_size<T>;
    const Index count = tile.count, dim = model.dim, stride = tile.x_stride;
    for (Index first = 0; first < count; first += B) {
        transpose(min_index(B, count - first), dim, tile.x + first * stride, stride, scratch, B);
        // When samples are read where they lie, the next tile's follow these in memory.
        const Hints hints{.narrow = count - first <= lanes<T>,
                          .ahead = tile.x + count * stride,
                          .bytes_ahead = count * stride * Index(sizeof(T))};
        multiply<Layout::by_rows>(count, tile.x, stride, dim, scratch, T(0),
                                  corrections.gram[first / B][0], hints);
    }
    for (Index s = 0; s <= count; ++s) corrections.from_start[s] = 1;
    corrections.decay = 0;
    if (motion.decay[part_w] == 0) return;

    const auto factor_of_step = [&](Index s) {
        return 1 - sizes[s] * motion.rate[part_w] * motion.decay[part_w];
    };
    double from_start = 1;
    for (Index s = 0; s < count; ++s) {
        from_start *= factor_of_step(s);
        corrections.from_start[s + 1] = T(from_start);
    }
    corrections.decay = T(1 - from_start);
    for (Index t = 0; t < count; ++t) {
        double since_t = 1;
        for (Index s = t + 1; s < count; ++s) {
            corrections(s, t) *= T(since_t);
            since_t *= factor_of_step(s);
        }
        corrections.to_end[t] = T(since_t);
    }
}

} // namespace rhoflow::RHOFLOW_ISA

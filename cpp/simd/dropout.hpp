// The forward stages of the tile kernel (tile.hpp) with dropout.
//
// Each sample drops each unit independently, with probability p. A dropped unit's sigma and sigma'
// are multiplied by 0, and a kept one's by 1 / (1 - p). The choice depends only on the seed, the
// step, the sample's place in its batch and the particle's number.
#pragma once

#include "simd/predict.hpp"
#include "simd/pull_back.hpp"
#include "simd/random.hpp"

namespace rhoflow::RHOFLOW_ISA {

inline constexpr Index word_bits = 32;

// Returns a word for each particle, whose bit j says whether the sample at place 32 run + j drops
// it. Only the `wanted` bits are worked out.
//
// A sample drops a unit if a uniform number of 32 binary digits is below p. Each random word gives
// the next digit for all 32 samples, and settles those whose digit differs from p's. That is half
// of the rest, so about ten words settle a whole vector, and for p = 1/2 one does.
RHOFLOW_INLINE Words dropped_bits(const Dropout& dropout, Words particles, Index run, Word wanted) {
    constexpr Word next_draw = Word(1) << 28; // in the counter, above the number of any run
    const SgdStep& step = *dropout.step;
    Words dropped(Word(0)), unsettled(wanted);
    Word digits = Word(dropout.probability * 0x1p32); // those of p that are still to be compared
    for (Word draw = Word(run); digits != 0 && any(unsettled != Word(0)); draw += next_draw) {
        Words random[4] = {particles, Words(draw), Words(Word(step.number)),
                           Words(Word(step.number >> 32))};
        threefry(step.seed, Stream::dropout, random);
        RHOFLOW_UNROLL
        for (int i = 0; i < 4; ++i, digits <<= 1) {
            const Words digit(digits >> 31 ? ~Word(0) : Word(0));
            dropped |= unsettled & digit & ~random[i];
            unsettled &= ~(digit ^ random[i]);
        }
    }
    return dropped;
}

// Multiplies the kept sigma and sigma' of these samples by their factors. `dropped` has a word for
// each particle of the block, whose lowest bit is the first sample's.
template <class Sigma, class T>
void apply_dropout(const Word* dropped, Range samples, const TileActivations<T> kept) {
    using Lane = xsimd::as_unsigned_integer_t<T>;
    const Vector<T> scale(T(1 / (1 - kept.dropout->probability)));
    Both<Vector<Lane>> bits;
    for (int half = 0; half < halves; ++half)
        bits[half] = Vector<Lane>::load_unaligned(dropped + half * lanes<T>);
    for (Index s = samples.begin; s < samples.end; ++s) {
        RHOFLOW_UNROLL
        for (int half = 0; half < halves; ++half) {
            const Index at = s * block_size<T> + half * lanes<T>;
            const auto is_kept = xsimd::batch_bool_cast<T>((bits[half] & Lane(1)) == Lane(0));
            const Vector<T> factor = select(is_kept, scale, zero<T>());
            store(kept.slopes + at, factor * slope_of<Sigma>(kept, at));
            store(kept.values + at, factor * load(kept.values + at));
            bits[half] = bits[half] >> 1;
        }
    }
}

template <class T>
void activate_with_dropout(const Model<T>& model, const Tile<T>& tile, Index block,
                           const TileActivations<T> kept) {
    constexpr Index B = block_size<T>;
    const Dropout& dropout = *kept.dropout;
    const Index first_particle = dropout.step->first_particle;
    const Words last(Word(first_particle + model.width - 1)); // which the spare lanes repeat
    reactivate(model, tile, block, kept);
    for (Index s = 0; s < tile.count;) {
        const Index place = dropout.first_place + s, bit = place % word_bits;
        const Index count = min_index(word_bits - bit, tile.count - s);
        const Word wanted = ~Word(0) >> (word_bits - count) << bit;
        alignas(vector_alignment) Word dropped[B];
        for (Index lane = 0; lane < B; lane += lanes<Word>) {
            const Words particles =
                min(lane_numbers<Word>() + Word(first_particle + block * B + lane), last);
            store(dropped + lane,
                  dropped_bits(dropout, particles, place / word_bits, wanted) >> int(bit));
        }
        with_activation(model.activation, [&]<class Sigma>(const Sigma&) {
            using Slopes = std::conditional_t<SlopeFromValue<Sigma>, Sigma, KeptSlopes>;
            apply_dropout<Slopes>(dropped, {s, s + count}, kept);
        });
        s += count;
    }
}

template <class T>
void predict_with_dropout(const Model<T>& model, const Tile<T>& tile, Range blocks,
                          TileActivations<T> first, Index kept_step, T* scratch, T* partial) {
    sum_blocks(model.outputs, tile, blocks, first, kept_step, scratch, partial,
               [&](Index block, const TileActivations<T> kept) {
                   activate_with_dropout(model, tile, block, kept);
                   add_outputs(model, tile, block, 0, kept.values, scratch);
               });
}

} // namespace rhoflow::RHOFLOW_ISA

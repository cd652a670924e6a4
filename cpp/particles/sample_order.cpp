#include "particles/sample_order.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "simd/dispatch.hpp"

namespace rhoflow {

SampleOrder::SampleOrder(Order order, Index rows, std::uint64_t seed)
    : order_(order), rows_(rows), seed_(seed),
      half_bits_(std::max(2, int(std::bit_width(rows_ - 1) + 1) / 2)) {}

void SampleOrder::draw(Stream stream, std::uint64_t number) {
    if (number != drawn_) instruction_set().random_words(seed_, stream, drawn_ = number, words_);
}

// An epoch's permutation, with no table to build: a Feistel network keyed by the epoch's words
// permutes the numbers of 2 * half_bits bits, and is applied until it lands on a row.
Index SampleOrder::shuffled(std::uint64_t place) const {
    constexpr int rounds = 8;
    const std::uint64_t mask = (std::uint64_t(1) << half_bits_) - 1;
    do {
        std::uint64_t left = place >> half_bits_, right = place & mask;
        for (int round = 0; round < rounds; ++round) {
            const std::uint64_t* key = words_ + 3 * round;
            const std::uint64_t hash = (right + key[0]) * (right * key[1] + key[2]);
            left = std::exchange(right, (left + (hash >> (64 - half_bits_))) & mask);
        }
        place = left << half_bits_ | right;
    } while (place >= rows_);
    return Index(place);
}

void SampleOrder::fill(std::uint64_t position, Index count, Index* rows) {
    if (order_ == Order::random) {
        for (Index i = 0; i < count; ++i, ++position) {
            draw(Stream::samples, position / words_per_draw);
            rows[i] = Index(__uint128_t(words_[position % words_per_draw]) * rows_ >> 64);
        }
        return;
    }
    std::uint64_t epoch = position / rows_, place = position % rows_;
    if (order_ == Order::cyclic && place + count <= rows_)
        return std::iota(rows, rows + count, Index(place));
    for (Index i = 0; i < count; ++i) {
        if (order_ == Order::shuffle) draw(Stream::shuffle, epoch);
        rows[i] = order_ == Order::shuffle ? shuffled(place) : Index(place);
        if (++place == rows_) place = 0, ++epoch;
    }
}

} // namespace rhoflow

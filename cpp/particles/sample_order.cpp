#include "particles/sample_order.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "simd/dispatch.hpp"

namespace rhoflow {

SampleOrder::SampleOrder(Order order, Index samples, std::uint64_t seed)
    : order_(order), samples_(samples), seed_(seed),
      half_bits_(std::max(2, int(std::bit_width(samples_ - 1) + 1) / 2)) {}

void SampleOrder::draw(Stream stream, std::uint64_t number) {
    if (number != drawn_) instruction_set().random_words(seed_, stream, drawn_ = number, words_);
}

// Returns the sample at this place of the epoch whose words were drawn last. The permutation needs
// no table: a Feistel network, keyed by those words, permutes the numbers of 2 * half_bits bits,
// and is applied again until it lands on a sample's number.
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
    } while (place >= samples_);
    return Index(place);
}

// Writes choose(epoch, place in that epoch) for each position.
template <class Choose>
void SampleOrder::fill_by_epochs(std::uint64_t position, Index count, Index* chosen,
                                 Choose choose) {
    std::uint64_t epoch = position / samples_, place = position % samples_;
    for (Index i = 0; i < count; ++i) {
        chosen[i] = choose(epoch, place);
        if (++place == samples_) place = 0, ++epoch;
    }
}

void SampleOrder::fill(std::uint64_t position, Index count, Index* chosen) {
    switch (order_) {
    case Order::cyclic:
        if (const std::uint64_t first = position % samples_; first + count <= samples_)
            return std::iota(chosen, chosen + count, Index(first));
        return fill_by_epochs(position, count, chosen,
                              [](std::uint64_t, std::uint64_t place) { return Index(place); });
    case Order::random:
        for (Index i = 0; i < count; ++i, ++position) {
            draw(Stream::samples, position / words_per_draw);
            // A word over 2^64 is uniform in [0, 1).
            chosen[i] = Index(__uint128_t(words_[position % words_per_draw]) * samples_ >> 64);
        }
        return;
    case Order::shuffle:
        return fill_by_epochs(position, count, chosen,
                              [&](std::uint64_t epoch, std::uint64_t place) {
                                  draw(Stream::shuffle, epoch);
                                  return shuffled(place);
                              });
    }
}

} // namespace rhoflow

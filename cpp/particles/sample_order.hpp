// `SampleOrder`, which says which sample of a data set stands at each position of the endless
// stream that SGD reads.
//
// The sample depends only on the seed and the position, so any thread can start anywhere.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

enum class Order {
    cyclic, // the samples in their own order, over and over
    random, // independent draws, with replacement
    shuffle // a new random permutation in each epoch
};

// It caches its random words, so each thread needs its own.
class SampleOrder {
  public:
    SampleOrder(Order order, Index samples, std::uint64_t seed);

    // Writes to `chosen` the numbers of the `count` samples from this position of the stream on.
    void fill(std::uint64_t position, Index count, Index* chosen);

  private:
    template <class Choose>
    void fill_by_epochs(std::uint64_t position, Index count, Index* chosen, Choose choose);
    void draw(Stream stream, std::uint64_t number);
    Index shuffled(std::uint64_t place) const;

    Order order_;
    std::uint64_t samples_, seed_;
    int half_bits_;                           // half the bits that number the samples, rounded up
    std::uint64_t drawn_ = ~std::uint64_t(0); // which draw `words_` holds
    std::uint64_t words_[words_per_draw];
};

} // namespace rhoflow

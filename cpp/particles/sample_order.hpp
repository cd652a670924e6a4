// Which row of a data set stands at each position of the endless stream that SGD reads.
// A row depends on the seed and the position alone, so any thread can start anywhere.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

enum class Order { cyclic, random, shuffle };

class SampleOrder {
  public:
    SampleOrder(Order order, Index rows, std::uint64_t seed);

    void fill(std::uint64_t position, Index count, Index* rows);

  private:
    void draw(Stream stream, std::uint64_t number);
    Index shuffled(std::uint64_t place) const;

    Order order_;
    std::uint64_t rows_, seed_;
    int half_bits_;
    std::uint64_t drawn_ = ~std::uint64_t(0);
    std::uint64_t words_[words_per_draw];
};

} // namespace rhoflow

// `Step`, one step of SGD as its two halves see it, and `Gathered`, an array over all the
// particles.
#pragma once

#include "particles/activation.hpp"
#include "particles/cloud.hpp"

namespace rhoflow {

template <class T> struct Step : SgdStep {
    const Cloud<T>& cloud;
    const Motion<T>& motion;
    const ActivationTable<T>& activation;
    Model<T> model;     // the particles that the step moves
    Weights<T> weights; // the same, for writing
    T* moments;         // the optimizer's, [block][moment][column][lane]
};

// A velocity or a direction of all the particles, for work that needs it whole. It is packed, and
// is 0 in the parts that are frozen.
template <class T> class Gathered {
  public:
    explicit Gathered(const Cloud<T>& cloud) : cloud_(cloud), entries_(cloud.theta.size(), T(0)) {}

    T* data() { return entries_.data(); }
    T* block(Index number) { return data() + number * cloud_.block_entries; }

    // Copies in the parts of one block that move.
    void put(const Motion<T>& motion, Index number, const T* from) {
        for (int part = 0; part < parts_per_particle; ++part) {
            if (motion.rate[part] == 0) continue;
            const Range columns = columns_of(part);
            const Index begin = columns.begin * cloud_.block_size,
                        end = columns.end * cloud_.block_size;
            std::copy(from + begin, from + end, block(number) + begin);
        }
    }

    // Returns the columns that hold a, w or b.
    Range columns_of(int part) const {
        const Shape shape = cloud_.shape;
        const Index edges[] = {0, shape.outputs, shape.outputs + shape.dim, shape.parameters()};
        return {edges[part], edges[part + 1]};
    }

    // Returns the Euclidean length over the particles of all the ranks, without the spare lanes.
    double norm() {
        const double square =
            parallel_sum(cloud_.blocks, double(cloud_.block_entries), [&](Range own) {
                double sum = 0;
                for (Index number = own.begin; number < own.end; ++number) sum += square_of(number);
                return sum;
            });
        return std::sqrt(cloud_.sum_over_ranks(square));
    }

  private:
    // Sums four lanes side by side, which a compiler can vectorise without reordering any addition.
    double square_of(Index number) {
        constexpr Index at_once = 4; // it divides every block size
        const Index size = cloud_.block_size,
                    used = std::min(size, cloud_.shape.width - number * size);
        const T* entries = block(number);
        double total = 0;
        for (Index lane = 0; lane < used; lane += at_once) {
            double sums[at_once] = {};
            for (Index at = lane; at < cloud_.block_entries; at += size)
                for (Index i = 0; i < at_once; ++i)
                    sums[i] += double(entries[at + i]) * entries[at + i];
            for (Index i = 0; i < std::min(at_once, used - lane); ++i) total += sums[i];
        }
        return total;
    }

    const Cloud<T>& cloud_;
    Buffer<T> entries_;
};

} // namespace rhoflow

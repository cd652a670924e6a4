// Muon, whose direction is the polar factor of the momentum.
#pragma once

#include "particles/optimizer.hpp"
#include "particles/polar.hpp"

namespace rhoflow {

// m = beta m + v. The direction is the polar factor of m for w, and for a if there are several
// outputs. For the other parts it is m itself.
template <class T> class Muon final : public WholeUpdate<T> {
  public:
    Muon(const Cloud<T>& cloud, double beta) : WholeUpdate<T>(cloud), beta_(T(beta)) {}

    Index moment_count() const override { return 1; }

  private:
    void make_direction(const Step<T>& step, Gathered<T>& drift) override {
        const Index entries = step.cloud.block_entries;
        step.cloud.for_each_block([&](Index block) {
            T* __restrict momentum = step.moments + block * entries;
            T* __restrict v = drift.block(block);
            const T beta = beta_;
            for (Index at = 0; at < entries; ++at)
                v[at] = momentum[at] = beta * momentum[at] + v[at];
        });
        for (const int part : {part_a, part_w}) {
            if (step.motion.rate[part] == 0 || (part == part_a && step.model.outputs == 1))
                continue;
            if (!polar_[part]) polar_[part].emplace(step.cloud, drift.columns_of(part));
            polar_[part]->apply(drift.data());
        }
    }

    const T beta_;
    std::optional<PolarFactor<T>> polar_[parts_per_particle]; // for the parts that need one
};

} // namespace rhoflow

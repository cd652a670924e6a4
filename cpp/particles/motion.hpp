// How the parts a, w and b respond to their velocity.
#pragma once

#include <array>

#include "particles/cloud.hpp"

namespace rhoflow {

struct MotionSettings {
    std::array<double, 3> rates, weight_decay; // a frozen part has rate 0
    bool sphere;
};

// The kernels' `Motion`, with the radii that it points to.
template <class T> struct OwnedMotion : Motion<T> {
    OwnedMotion(const Cloud<T>& start, const MotionSettings& settings) : Motion<T>{} {
        std::copy_n(settings.rates.begin(), 3, this->rate);
        std::copy_n(settings.weight_decay.begin(), 3, this->decay);
        if (!start.shape.bias) this->rate[part_b] = 0;
        if (!settings.sphere || this->rate[part_w] == 0) return;
        radii = start.radii();
        this->radius = radii.data();
    }

    bool moves_inner_layer() const { return this->rate[part_w] != 0 || this->rate[part_b] != 0; }

    Buffer<T> radii;
};

} // namespace rhoflow

// How the parts a, w and b respond to their velocity: their rates, weight decay and the sphere.
#pragma once

#include <array>

#include "particles/cloud.hpp"

namespace rhoflow {

struct MotionSettings {
    std::array<double, parts_per_particle> rates, weight_decay; // a frozen part has rate 0
    bool sphere; // whether each w keeps its first length
};

// The kernels' `Motion` for a cloud, which owns the radii that it points to. A network without a
// bias gets a rate of 0 for b, and one whose w is frozen needs no sphere.
template <class T> struct OwnedMotion : Motion<T> {
    OwnedMotion(const Cloud<T>& start, const MotionSettings& settings) : Motion<T>{} {
        std::copy_n(settings.rates.begin(), parts_per_particle, this->rate);
        std::copy_n(settings.weight_decay.begin(), parts_per_particle, this->decay);
        if (!start.shape.bias) this->rate[part_b] = 0;
        if (!settings.sphere || this->rate[part_w] == 0) return;
        radii = start.radii();
        this->radius = radii.data();
    }

    bool moves_inner_layer() const { return this->rate[part_w] != 0 || this->rate[part_b] != 0; }

    Buffer<T> radii;
};

} // namespace rhoflow

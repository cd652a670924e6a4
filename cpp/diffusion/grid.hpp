// A box of equal cells, in C order.
#pragma once

#include <array>

#include "parallel/tasks.hpp"
#include "simd/dispatch.hpp"
#include "simd/grid_kernels.hpp"

namespace rhoflow {

inline const GridKernels& grid_kernels() { return *instruction_set().grid; }

// There are always three axes. Those that a grid lacks come first, with one cell.
struct Grid {
    Index dim;
    std::array<Index, 3> shape;
    std::array<double, 3> spacing;
    std::array<bool, 3> periodic;

    Index first_axis() const { return 3 - dim; }
    Index cells() const { return shape[0] * shape[1] * shape[2]; }
    Index rows() const { return shape[0] * shape[1]; }
    // Between neighbours on an axis.
    Index apart(Index axis) const {
        return axis == 2 ? 1 : axis == 1 ? shape[2] : shape[1] * shape[2];
    }
};

} // namespace rhoflow

// A grid: a box that is cut into equal cells, which are numbered in C order.
#pragma once

#include <array>

#include "parallel/tasks.hpp"
#include "simd/dispatch.hpp"
#include "simd/grid_kernels.hpp"

namespace rhoflow {

// The SIMD kernels for densities on grids, in the instruction set in use.
inline const GridKernels& grid_kernels() { return *instruction_set().grid; }

// The arrays always have three axes. Those that a grid lacks come first, and have one cell each.
struct Grid {
    Index dim;                     // the number of real axes, from 1 to 3
    std::array<Index, 3> shape;    // the number of cells along each axis
    std::array<double, 3> spacing; // the width of a cell along each axis
    std::array<bool, 3> periodic;

    Index first_axis() const { return 3 - dim; } // the first of the real axes
    Index cells() const { return shape[0] * shape[1] * shape[2]; }
    Index rows() const { return shape[0] * shape[1]; } // a row runs along the last axis
    // The difference between the numbers of two cells that are neighbours along an axis.
    Index apart(Index axis) const {
        return std::array<Index, 3>{shape[1] * shape[2], shape[2], 1}[axis];
    }
};

} // namespace rhoflow

// The rates of the Fokker-Planck operator. generator_series.cpp has its exponential.
#include "diffusion/generator.hpp"

namespace rhoflow {

// A row is written in whole vectors, and the next row's ghost cell lies beyond those. The stride is
// an odd number of cache lines, so that rows do not collide in the cache.
Generator::Generator(const Grid& grid)
    : grid(grid), stride_((round_up(grid.shape[2], margin) + margin) | margin),
      size_(grid.rows() * stride_ + 2 * margin) {
    for (Index axis = grid.first_axis(); axis < 3; ++axis)
        up_[axis] = Buffer<double>(size_, 0), down_[axis] = Buffer<double>(size_, 0);
}

void Generator::set(const std::vector<Part>& parts) {
    const Index length = grid.shape[2];
    // The coordinate of a row along axis 0 or 1.
    const auto place_of = [&](Index row, Index axis) {
        return axis == 0 ? row / grid.shape[1] : row % grid.shape[1];
    };
    Tasks<double>(stride_).run(
        grid.rows(), double(6 * length * grid.dim * Index(parts.size())),
        // `rises` holds the rise in energy across each upper face of the row.
        [&](Index row, double* rises) {
            std::fill(rises + length, rises + stride_, 0.0);
            for (Index axis = grid.first_axis(); axis < 3; ++axis) {
                double *up = cells_of(up_[axis]) + row * stride_,
                       *down = cells_of(down_[axis]) + row * stride_;
                std::fill_n(up, length, 0.0), std::fill_n(down, length, 0.0);
                const bool last = axis < 2 && place_of(row, axis) == grid.shape[axis] - 1;
                if (last && !grid.periodic[axis]) continue;
                const Index ahead = (last ? 1 - grid.shape[axis] : 1) * grid.apart(axis);
                for (const Part& part : parts) {
                    const double* potential = part.potential + row * length;
                    const Index inner_faces = axis == 2 ? length - 1 : length;
                    for (Index i = 0; i < inner_faces; ++i)
                        rises[i] = potential[i + ahead] - potential[i];
                    if (axis == 2) rises[length - 1] = potential[0] - potential[length - 1];
                    const Index first = (axis - grid.first_axis()) * grid.cells() + row * length;
                    if (part.works)
                        for (Index i = 0; i < length; ++i) rises[i] -= part.works[first + i];
                    const double spacing = grid.spacing[axis];
                    grid_kernels().add_rates(rises, length, part.temperatures[axis],
                                             part.weight / (spacing * spacing), up, down);
                }
                for (double* rates : {up, down}) {
                    for (Index i = 0; i < length; ++i) rates[i] = std::max(rates[i], 0.0);
                    std::fill(rates + length, rates + stride_ - 1, 0.0);
                }
            }
        });
    // The face below a row's first cell is stored in the padding of the row before, so it is set in
    // a second pass. That pass also finds each row's largest rate out of a cell.
    std::vector<double> tops(grid.rows());
    for_each_row(double(grid.dim), [&](Index row, Index first, Index) {
        for (double* rates : {cells_of(up_[2]) + first, cells_of(down_[2]) + first})
            rates[-1] = rates[length - 1] = grid.periodic[2] ? rates[length - 1] : 0;
        Index below[3] = {0, 0, -1};
        for (Index axis = grid.first_axis(); axis < 2; ++axis)
            below[axis] = (place_of(row, axis) == 0 ? grid.shape[axis] - 1 : -1) *
                          grid.apart(axis) / length * stride_;
        double top = 0;
        for (Index at = first + margin; at < first + margin + length; ++at) {
            double out = 0;
            for (Index axis = grid.first_axis(); axis < 3; ++axis)
                out += up_[axis][at] + down_[axis][at + below[axis]];
            top = std::max(top, out);
        }
        tops[row] = top;
    });
    fastest_ = *std::ranges::max_element(tops);
}

void Generator::read_rates(Index axis, double* up, double* down) const {
    for_each_row(1, [&](Index, Index first, Index plain) {
        std::copy_n(cells_of(up_[axis]) + first, grid.shape[2], up + plain);
        std::copy_n(cells_of(down_[axis]) + first, grid.shape[2], down + plain);
    });
}

} // namespace rhoflow

// J' J, for a Jacobian whose every column is the product of a column of `left` and one of `right`.
#pragma once

#include "gram/patches.hpp"

namespace rhoflow {

// `pairs` has those two for each column. Only the upper triangle of `out` is sure to be written.
inline void fill_fisher(Matrix<double> left, Matrix<double> right, Matrix<Index> pairs,
                        double* out) {
    constexpr Index run = 256;
    const Patches<double> patches(pairs.rows, pairs.rows, true);
    const Index block = patches.block, blocks = ceil_divide(pairs.rows, block);
    sum_into(patches, left.rows, out, [&](Range rows, double* matrix, bool nested) {
        Tasks<double> tasks(patches.entries(), nested);
        Buffer<double> panel(blocks * run * block);
        for (Index first = rows.begin; first < rows.end; first += run) {
            const Index count = std::min(run, rows.end - first);
            tasks.run(blocks, double(4 * count * block), [&](Index b, double*) {
                double* __restrict to = &panel[b * count * block];
                const Index *pair = pairs.data + 2 * b * block,
                            used = std::min(block, pairs.rows - b * block);
                for (Index row = first; row < first + count; ++row, to += block) {
                    const double *one = left.data + row * left.columns,
                                 *other = right.data + row * right.columns;
                    for (Index lane = 0; lane < used; ++lane)
                        to[lane] = one[pair[2 * lane]] * other[pair[2 * lane + 1]];
                    std::fill(to + used, to + block, 0.0);
                }
            });
            multiply_panels(patches, panel.data(), panel.data(), count, count, tasks,
                            [&](Patch patch, double* values) {
                                patches.merge(first == rows.begin ? Merge::assign : Merge::add,
                                              patch, values, matrix);
                            });
        }
    });
}

} // namespace rhoflow

// The dense Fisher matrix J' J of a network, built without storing its Jacobian J.
#pragma once

#include "gram/patches.hpp"

namespace rhoflow {

// Writes J' J to `out` (P, P), of which only the upper triangle is sure to be set. `pairs` is (P,
// 2), and column p of J is the entrywise product of column pairs[p][0] of `left` and column
// pairs[p][1] of `right`. Those two matrices have as many rows as J.
inline void fill_fisher(Matrix<double> left, Matrix<double> right, Matrix<Index> pairs,
                        double* out) {
    constexpr Index run = 256; // the number of J's rows that are formed at once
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

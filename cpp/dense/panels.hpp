// A matrix of doubles, stored as the SIMD multiply wants it: in panels that are one block wide.
#pragma once

#include "parallel/buffer.hpp"
#include "parallel/interrupt.hpp"
#include "simd/dispatch.hpp"
#include "simd/flow_kernels.hpp"

namespace rhoflow {

inline const FlowKernels& flow_kernels() { return *instruction_set().flow; }

class Panels {
  public:
    Panels() = default;
    // It begins as zeros, with its columns rounded up to whole panels.
    Panels(Index rows, Index columns)
        : width(kernels<double>().block_size), rows(rows), count(ceil_divide(columns, width)),
          entries_(count * rows * width, 0) {}

    double* row(Index panel, Index row) { return entries_.data() + (panel * rows + row) * width; }
    const double* row(Index panel, Index row) const {
        return entries_.data() + (panel * rows + row) * width;
    }
    double& operator()(Index at_row, Index column) {
        return row(column / width, at_row)[column % width];
    }

    void clear() {
        for_each_entry(entries_, [to = entries_.data()](Index i) { to[i] = 0; });
    }

    // Calls body(panel) for each, on all threads unless the caller is itself one of a team. Panels
    // are dealt out in turn, since the later ones often have less to do.
    template <class Body> void for_each_panel(Range panels, double work, bool nested, Body body) {
        const Index many = panels.end - panels.begin;
        const int threads = nested ? 1 : threads_for(work * double(many), many);
        const Index slab = std::max<Index>(Index(work_between_polls / work), 1) * threads;
        for (Index first = panels.begin; first < panels.end; first += slab) {
            if (!nested && slab < many) poll_interrupt();
            const Index end = std::min(first + slab, panels.end);
            run_team(threads, work * double(end - first), [&](Team& team) {
                for (Index panel = first + team.member(); panel < end; panel += team.size())
                    body(panel);
            });
        }
    }

    // Copies a range of the other's panels, transposed, to the rows of the same numbers here.
    void assign_transpose(const Panels& other, Range panels, bool nested) {
        const auto work = double((panels.end - panels.begin) * width * width);
        for_each_panel({0, count}, work, nested, [&](Index panel) {
            const Index used = std::min(width, other.rows - panel * width);
            for (Index source = panels.begin; source < panels.end; ++source)
                kernels<double>().transpose(used, width, other.row(source, panel * width), width,
                                            row(panel, source * width), width);
        });
    }

    // Adds A' B to a panel's squares from number `first` on, where A is some rows of `left`, and B
    // is the same rows and that panel of `right`.
    void add_products(Index panel, Index first, const Panels& left, const Panels& right,
                      Range used) {
        for (Index square = first; square < count; ++square)
            flow_kernels().multiply(Operand::transposed, width, left.row(square, used.begin), width,
                                    used.end - used.begin, right.row(panel, used.begin), 1,
                                    row(panel, square * width));
    }

    // out = keep * out + (the vector, as a row) times this.
    void multiply_row(const double* vector, double keep, double* out) {
        for_each_panel({0, count}, double(2 * rows), false, [&](Index panel) {
            flow_kernels().multiply(Operand::as_stored, 1, vector, 0, rows, row(panel, 0), keep,
                                    out + panel * width);
        });
    }

    // Copies the squares below the diagonal to their places above it.
    void mirror() {
        for_each_panel({1, count}, double(rows * width), false, [&](Index panel) {
            for (Index square = 0; square < panel; ++square)
                kernels<double>().transpose(width, width, row(square, panel * width), width,
                                            row(panel, square * width), width);
        });
    }

    Index width = 0, rows = 0, count = 0;

  private:
    Buffer<double> entries_;
};

} // namespace rhoflow

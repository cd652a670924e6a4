// A dense matrix of doubles, stored as the SIMD multiply reads it: in panels.
//
// A panel is a strip of `width` columns, as many as a block has lanes, stored by rows. A square is
// `width` consecutive rows of a panel.
#pragma once

#include "parallel/buffer.hpp"
#include "parallel/interrupt.hpp"
#include "simd/dispatch.hpp"
#include "simd/flow_kernels.hpp"

namespace rhoflow {

// The SIMD kernels for implicit steps and kinks, in the instruction set in use.
inline const FlowKernels& flow_kernels() { return *instruction_set().flow; }

class Panels {
  public:
    // Who does an operation's work. A caller that is already one thread of a team works alone.
    enum class Sharing { all_threads, this_thread };

    Panels() = default;
    // The matrix begins as zeros. Its columns are rounded up to whole panels.
    Panels(Index rows, Index columns)
        : width(kernels<double>().block_size), rows(rows), count(ceil_divide(columns, width)),
          entries_(count * rows * width, 0) {}

    // The `width` entries of one row of a panel. The panel's later rows follow them in memory.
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

    // Calls body(panel) for each panel in the range, each of which takes about this much work.
    // Threads take panels in turn, since the later ones often have less to do.
    template <class Body>
    void for_each_panel(Range panels, double work, Sharing sharing, Body body) {
        const Index many = panels.end - panels.begin;
        const bool shared = sharing == Sharing::all_threads;
        const int threads = shared ? threads_for(work * double(many), many) : 1;
        const Index slab = std::max<Index>(Index(work_between_polls / work), 1) * threads;
        for (Index first = panels.begin; first < panels.end; first += slab) {
            if (shared && slab < many) poll_interrupt();
            const Index end = std::min(first + slab, panels.end);
            run_team(threads, work * double(end - first), [&](Team& team) {
                for (Index panel = first + team.member(); panel < end; panel += team.size())
                    body(panel);
            });
        }
    }

    // Transposes the columns that lie in these panels of `other` into the same-numbered rows here.
    void assign_transpose(const Panels& other, Range panels, Sharing sharing) {
        const auto work = double((panels.end - panels.begin) * width * width);
        for_each_panel({0, count}, work, sharing, [&](Index panel) {
            const Index used = std::min(width, other.rows - panel * width);
            for (Index source = panels.begin; source < panels.end; ++source)
                kernels<double>().transpose(used, width, other.row(source, panel * width), width,
                                            row(panel, source * width), width);
        });
    }

    // Adds to one panel its share of left' right, with the sum taken over the rows `used` of both.
    // Only the panel's squares from number `first` on are updated.
    void add_products(Index panel, Index first, const Panels& left, const Panels& right,
                      Range used) {
        for (Index square = first; square < count; ++square)
            flow_kernels().multiply(Operand::transposed, width, left.row(square, used.begin), width,
                                    used.end - used.begin, right.row(panel, used.begin), 1,
                                    row(panel, square * width));
    }

    // Writes out = keep * out + vector' A, where A is this matrix. `out` fills whole panels.
    void multiply_row(const double* vector, double keep, double* out) {
        for_each_panel({0, count}, double(2 * rows), Sharing::all_threads, [&](Index panel) {
            flow_kernels().multiply(Operand::as_stored, 1, vector, 0, rows, row(panel, 0), keep,
                                    out + panel * width);
        });
    }

    // Makes the matrix symmetric, by transposing each square below the diagonal to its place above.
    void mirror() {
        for_each_panel({1, count}, double(rows * width), Sharing::all_threads, [&](Index panel) {
            for (Index square = 0; square < panel; ++square)
                kernels<double>().transpose(width, width, row(square, panel * width), width,
                                            row(panel, square * width), width);
        });
    }

    Index width = 0, rows = 0,
          count = 0; // the columns of a panel, its rows, and the number of panels

  private:
    Buffer<double> entries_;
};

} // namespace rhoflow

#include "gram/finite.hpp"

namespace rhoflow {

namespace {

// Entry (x, c; z, c') is (dot x . z + constant) sum_i weighted_i(x, c) weighted_i(z, c'), which is
// the inner layer's term, and if c = c' also the outer layer's, value sum_i plain_i(x) plain_i(z).
template <class T> class FiniteSum {
  public:
    FiniteSum(const FiniteKernel<T>& kernel, Matrix<T> x, Matrix<T> z, T* out_of_reach)
        : kernel_(kernel), shape_(kernel.shape), out_of_reach_(out_of_reach),
          samples_(x.rows, z.rows, x.data == z.data && x.rows == z.rows),
          entries_(x.rows * shape_.outputs, z.rows * shape_.outputs, samples_.symmetric),
          rows_(panel_of(x, shape_.bias)),
          columns_(samples_.symmetric ? Buffer<T>() : panel_of(z, shape_.bias)),
          own_output_(panel_of<T>(shape_.outputs * samples_.block, shape_.outputs,
                                  [&](Index lane, Index c) { return lane % shape_.outputs == c; })),
          lanes_((rows_.size() + columns_.size()) / shape_.inputs()) {
        // The features of a run of particles take a tenth of the answer's memory, or 4 MB.
        const Index budget =
            std::max<Index>(entries_.rows * entries_.columns / 10, (4 << 20) / sizeof(T));
        // With room to sum the outer term apart, the two share their pre-activations.
        together_ = x.rows * z.rows <= std::max(budget, (shape_.width + lanes_) * shape_.dim);
        run_ = std::min(std::clamp<Index>(budget / lanes_ / (shape_.outputs + together_), 16, 512),
                        shape_.width);
    }

    const Patches<T>& patches() const { return entries_; }

    // The sum over some of the particles; in a symmetric matrix, on and above the diagonal.
    void fill(Range particles, T* out, bool nested) const {
        Tasks<T> tasks(std::max(entries_.entries(), run_ * entries_.block) +
                           samples_.side * shape_.outputs,
                       nested);
        const bool inner = kernel_.dot != 0 || kernel_.constant != 0, outer = kernel_.value != 0;
        Buffer<T> apart(inner && outer && together_ ? samples_.rows * samples_.columns : 0);
        const auto merging = [&](const Patches<T>& patches, T* matrix) {
            return [&patches, matrix](Patch patch, T* values, bool first) {
                patches.merge(first ? Merge::assign : Merge::add, patch, values, matrix);
            };
        };
        if (inner) {
            for_each_run(particles, tasks, true, merging(entries_, out), apart.size(),
                         merging(samples_, apart.data()));
        } else {
            tasks.run(entries_.rows, double(entries_.columns), [&](Index row, T*) {
                std::fill_n(out + row * entries_.columns, entries_.columns, T(0));
            });
        }
        if (inner && (kernel_.dot != 0 || kernel_.constant != 1 || apart.size()))
            multiply_panels(samples_, rows_.data(), (samples_.symmetric ? rows_ : columns_).data(),
                            shape_.inputs(), shape_.dim, tasks, [&](Patch patch, T* values) {
                                scale_inner(patch, values, out);
                                if (!apart.size()) return;
                                samples_.merge(Merge::read, patch, values, apart.data());
                                add_outer(patch, values, out);
                            });
        const auto adding = [&](Patch patch, T* values, bool) { add_outer(patch, values, out); };
        if (outer && !apart.size()) for_each_run(particles, tasks, false, adding, true, adding);
    }

  private:
    // For each term wanted, calls its body(patch, the sum over a run of particles, whether that is
    // the first run).
    template <class Inner, class Outer>
    void for_each_run(Range particles, Tasks<T>& tasks, bool inner, Inner on_inner, bool outer,
                      Outer on_outer) const {
        const Index block = samples_.block, outputs = shape_.outputs,
                    step = shape_.inputs() * block;
        const Index row_blocks = rows_.size() / step;
        Buffer<T> weighted(inner * lanes_ * outputs * run_), plain(outer * lanes_ * run_);
        for (Index first = particles.begin; first < particles.end; first += run_) {
            const Index count = std::min(run_, particles.end - first), size = count * block;
            const Units<T> units{kernel_.theta + first * shape_.parameters(),
                                 kernel_.roots + first,
                                 own_output_.data(),
                                 count,
                                 outputs,
                                 shape_.inputs(),
                                 kernel_.activation.view(out_of_reach_)};
            tasks.run(lanes_ / block, double(2 * count * (shape_.inputs() + 8 * outputs)),
                      [&](Index b, T* scratch) {
                          const bool row = b < row_blocks;
                          const Index own = row ? b : b - row_blocks,
                                      total = row ? entries_.rows : entries_.columns;
                          gram_kernels<T>().features(
                              units, kernel_.slopes, &(row ? rows_ : columns_)[own * step], scratch,
                              outer ? &plain[b * size] : nullptr,
                              inner ? &weighted[b * outputs * size] : nullptr,
                              std::min(outputs, ceil_divide(total, block) - own * outputs));
                      });
            const auto multiply = [&](const Patches<T>& patches, const T* panel, Index copies,
                                      auto body) {
                multiply_panels(
                    patches, panel, panel + !patches.symmetric * row_blocks * copies * size, count,
                    count, tasks,
                    [&](Patch patch, T* values) { body(patch, values, first == particles.begin); });
            };
            if (inner) multiply(entries_, weighted.data(), outputs, on_inner);
            if (outer) multiply(samples_, plain.data(), 1, on_outer);
        }
    }

    // Calls body(a sample's row of the patch, where its first output's entries begin, their
    // samples).
    template <class Body> void for_each_row(Patch patch, T* values, T* out, Body body) const {
        const Window<T> window = samples_.window(patch, out);
        const Index block = samples_.block, outputs = shape_.outputs,
                    depth = patch.row_blocks() * block;
        T* corner =
            out + (patch.rows.begin * entries_.columns + patch.columns.begin) * block * outputs;
        for (Index row = 0; row < window.rows; ++row)
            for (Index left = 0; left < window.columns; left += block)
                body(values + left * depth + row * block,
                     corner + (row * entries_.columns + left) * outputs,
                     std::min(block, window.columns - left));
    }

    void scale_inner(Patch patch, T* dots, T* out) const {
        const auto gain = T(kernel_.dot), shift = T(kernel_.constant);
        const Index outputs = shape_.outputs;
        if (outputs == 1) return samples_.merge(Merge::scale, patch, dots, out, gain, shift);
        T* __restrict factors = dots + samples_.entries();
        for_each_row(patch, dots, out, [&](const T* row, T* __restrict to, Index count) {
            for (Index c = 0; c < outputs; ++c)
                for (Index s = 0; s < count; ++s) factors[s * outputs + c] = gain * row[s] + shift;
            for (Index c = 0; c < outputs; ++c, to += entries_.columns)
                for (Index at = 0; at < count * outputs; ++at) to[at] *= factors[at];
        });
    }

    void add_outer(Patch patch, T* values, T* out) const {
        const auto gain = T(kernel_.value);
        const Index outputs = shape_.outputs;
        if (outputs == 1) return samples_.merge(Merge::add, patch, values, out, gain);
        for_each_row(patch, values, out, [&](const T* row, T* to, Index count) {
            for (Index c = 0; c < outputs; ++c, to += entries_.columns + 1)
                for (Index s = 0; s < count; ++s) to[s * outputs] += gain * row[s];
        });
    }

    const FiniteKernel<T>& kernel_;
    const Shape shape_;
    T* const out_of_reach_;
    const Patches<T> samples_, entries_; // a row for each sample; and for each sample and output
    const Buffer<T> rows_, columns_, own_output_;
    const Index lanes_;
    bool together_;
    Index run_;
};

} // namespace

template <class T>
void fill_finite(const FiniteKernel<T>& kernel, Matrix<T> x, Matrix<T> z, T* out) {
    T out_of_reach = 0;
    const FiniteSum<T> sum(kernel, x, z, &out_of_reach);
    const Patches<T>& patches = sum.patches();

    sum_into(patches, kernel.shape.width, out,
             [&](Range particles, T* share, bool nested) { sum.fill(particles, share, nested); });
    check_reach(out_of_reach);

    if (patches.symmetric)
        Tasks<T>(2 * patches.entries())
            .run(patches.count(), double(patches.entries()), [&](Index number, T* values) {
                patches.merge(Merge::read, patches[number], values, out);
                patches.mirror(patches[number], values, values + patches.entries(), out);
            });
}

template void fill_finite(const FiniteKernel<float>&, Matrix<float>, Matrix<float>, float*);
template void fill_finite(const FiniteKernel<double>&, Matrix<double>, Matrix<double>, double*);

} // namespace rhoflow

#include "gram/finite.hpp"

namespace rhoflow {

namespace {

// The sum over particles in finite.hpp, as products of two kinds of features:
//
//     weighted_i(x, c) = sqrt(m_i) a_ic s'_i(x),   plain_i(x) = sqrt(m_i) s_i(x).
//
// The inner term of entry (x, c; z, c') is (dot x . z + constant) times the sum over i of
// weighted_i(x, c) weighted_i(z, c'). Where c = c', the outer term adds `value` times that of
// plain_i(x) plain_i(z). Features are made for a run of particles at a time, to bound their memory.
template <class T> class FiniteSum {
  public:
    FiniteSum(const FiniteKernel<T>& kernel, Matrix<T> x, Matrix<T> z, T* out_of_reach)
        : kernel_(kernel), shape_(kernel.shape), out_of_reach_(out_of_reach),
          samples_(x.rows, z.rows, x.data == z.data && x.rows == z.rows),
          entries_(x.rows * shape_.outputs, z.rows * shape_.outputs, samples_.symmetric),
          x_panel_(panel_of(x, shape_.inputs())),
          z_panel_(samples_.symmetric ? Buffer<T>() : panel_of(z, shape_.inputs())),
          own_output_(
              panel_of<T>(shape_.outputs * samples_.block, shape_.outputs,
                          [&](Index lane, Index c) { return lane % shape_.outputs == c ? 1 : 0; })),
          lanes_((x_panel_.size() + z_panel_.size()) / shape_.inputs()) {
        // The features of a run may take a tenth of the answer's memory, or 4 MiB if that is more.
        constexpr Index least_budget = 4 * machine::mebibyte / sizeof(T);
        constexpr Index shortest_run = 16, longest_run = 512;
        const Index budget = std::max(entries_.rows * entries_.columns / 10, least_budget);
        // The inner term must be scaled before the outer one is added to it. With room to sum the
        // outer term in a matrix of its own, one pass over the particles gives the features of
        // both.
        shares_features_ =
            x.rows * z.rows <= std::max(budget, (shape_.width + lanes_) * shape_.dim);
        const Index features = shares_features_ ? shape_.outputs + 1 : shape_.outputs;
        run_ = std::min(std::clamp(budget / lanes_ / features, shortest_run, longest_run),
                        shape_.width);
    }

    const Patches<T>& patches() const { return entries_; }

    // Writes the sum over these particles. Of a symmetric matrix it writes only the patches on and
    // above the diagonal.
    void fill(Range particles, T* out, bool nested) const {
        Tasks<T> tasks(std::max(entries_.entries(), run_ * entries_.block) +
                           samples_.side * shape_.outputs,
                       nested);
        const bool inner = kernel_.dot != 0 || kernel_.constant != 0, outer = kernel_.value != 0;
        const bool in_one_pass = inner && outer && shares_features_;
        Buffer<T> outer_sum(in_one_pass ? samples_.rows * samples_.columns : 0);

        // Sum the products of the weighted features, and perhaps those of the plain ones.
        const auto merging = [&](const Patches<T>& patches, T* matrix) {
            return [&patches, matrix](Patch patch, T* values, bool first_run) {
                patches.merge(first_run ? Merge::assign : Merge::add, patch, values, matrix);
            };
        };
        if (inner) {
            for_each_run(particles, tasks, {.inner = true, .outer = in_one_pass},
                         merging(entries_, out), merging(samples_, outer_sum.data()));
        } else {
            tasks.run(entries_.rows, double(entries_.columns), [&](Index row, T*) {
                std::fill_n(out + row * entries_.columns, entries_.columns, T(0));
            });
        }

        // Multiply by dot x . z + constant, unless that is just 1, and add the outer term.
        if (inner && (kernel_.dot != 0 || kernel_.constant != 1 || in_one_pass))
            multiply_panels(samples_, x_panel_.data(),
                            (samples_.symmetric ? x_panel_ : z_panel_).data(), shape_.inputs(),
                            shape_.dim, tasks, [&](Patch patch, T* values) {
                                scale_inner(patch, values, out);
                                if (!in_one_pass) return;
                                samples_.merge(Merge::read, patch, values, outer_sum.data());
                                add_outer(patch, values, out);
                            });
        if (outer && !in_one_pass) {
            const auto adding = [&](Patch patch, T* values, bool) {
                add_outer(patch, values, out);
            };
            for_each_run(particles, tasks, {.inner = false, .outer = true}, adding, adding);
        }
    }

  private:
    // Which of the two terms a pass over the particles works on.
    struct Layers {
        bool inner, outer;
    };

    // For each run of particles, and each patch of each layer that is wanted, calls that layer's
    // body(patch, the sum over the run of the features' products, whether this is the first run).
    template <class Inner, class Outer>
    void for_each_run(Range particles, Tasks<T>& tasks, Layers layers, Inner on_inner,
                      Outer on_outer) const {
        const bool inner = layers.inner, outer = layers.outer;
        const Index block = samples_.block, outputs = shape_.outputs,
                    step = shape_.inputs() * block;
        const Index row_blocks = x_panel_.size() / step;
        Buffer<T> weighted(inner ? lanes_ * outputs * run_ : 0), plain(outer ? lanes_ * run_ : 0);
        for (Index first = particles.begin; first < particles.end; first += run_) {
            const Index count = std::min(run_, particles.end - first), size = count * block;
            const Units<T> units{kernel_.theta + first * shape_.parameters(),
                                 kernel_.root_masses + first,
                                 own_output_.data(),
                                 count,
                                 outputs,
                                 shape_.inputs(),
                                 kernel_.activation.view(out_of_reach_)};
            // The features of x's blocks of samples come first, and then those of z's.
            tasks.run(lanes_ / block, double(2 * count * (shape_.inputs() + 8 * outputs)),
                      [&](Index b, T* scratch) {
                          const bool of_x = b < row_blocks;
                          const Index own = of_x ? b : b - row_blocks,
                                      total = of_x ? entries_.rows : entries_.columns;
                          gram_kernels<T>().features(
                              units, kernel_.inner_factor,
                              &(of_x ? x_panel_ : z_panel_)[own * step], scratch,
                              outer ? &plain[b * size] : nullptr,
                              inner ? &weighted[b * outputs * size] : nullptr,
                              std::min(outputs, ceil_divide(total, block) - own * outputs));
                      });
            const auto multiply = [&](const Patches<T>& patches, const T* panel, Index copies,
                                      auto body) {
                const T* z_features =
                    patches.symmetric ? panel : panel + row_blocks * copies * size;
                multiply_panels(
                    patches, panel, z_features, count, count, tasks,
                    [&](Patch patch, T* values) { body(patch, values, first == particles.begin); });
            };
            if (inner) multiply(entries_, weighted.data(), outputs, on_inner);
            if (outer) multiply(samples_, plain.data(), 1, on_outer);
        }
    }

    // With several outputs, a patch of pairs of samples covers a larger window of `out`. For each
    // block of each of the patch's rows, this calls body(its values, where the entries of its first
    // pair of outputs begin in `out`, how many samples it has).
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

    // Multiplies the entries of `out` by dot x . z + constant, from a patch of the products x . z.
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

    // Adds `value` times a patch of the outer term to the entries of `out` whose two outputs are
    // the same.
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
    const Patches<T> samples_;          // of a matrix with a row for each sample
    const Patches<T> entries_;          // of the answer, which has a row for each sample and output
    const Buffer<T> x_panel_, z_panel_; // the second is empty if z is x
    const Buffer<T> own_output_;        // see `Units`
    const Index lanes_;                 // the samples in both panels, with their spare lanes
    bool shares_features_;              // whether one pass over the particles serves both terms
    Index run_;                         // the number of particles whose features exist at once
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

    // Copy the patches above the diagonal to their places below it.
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

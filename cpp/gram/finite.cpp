#include "gram/finite.hpp"

#include <optional>

namespace rhoflow {

namespace {

// The samples of both sides, each repeated `copies` times: once for each output, or just once.
template <class T> struct Sides {
    Sides(Shape shape, Matrix<T> x, Matrix<T> z, Index copies)
        : patches(x.rows * copies, z.rows * copies, x.data == z.data && x.rows == z.rows),
          depth(shape.rows()) {
        const auto pack = [&](Matrix<T> samples) {
            return panel_of<T>(samples.rows * copies, depth, [&](Index sample, Index k) {
                if (k < shape.dim)
                    return samples.data[(copies > 1 ? sample / copies : sample) * shape.dim + k];
                return T(k < shape.inputs() || k - shape.inputs() == sample % copies);
            });
        };
        rows = pack(x);
        if (!patches.symmetric) other = pack(z);
    }
    const Buffer<T>& columns() const { return patches.symmetric ? rows : other; }

    const Patches<T> patches;
    const Index depth;
    Buffer<T> rows, other;
};

template <class T> class FiniteSum {
  public:
    FiniteSum(const FiniteKernel<T>& kernel, Matrix<T> x, Matrix<T> z, T* escaped)
        : kernel_(kernel), shape_(kernel.shape), escaped_(escaped),
          all_(shape_, x, z, shape_.outputs) {
        if (shape_.outputs > 1 && kernel.value != 0) once_.emplace(shape_, x, z, 1);
        // The features of a run of particles take a tenth of the answer's memory, or 4 MB.
        const Patches<T>& patches = all_.patches;
        lanes_ = (all_.rows.size() + all_.other.size()) / all_.depth;
        const Index budget =
            std::max<Index>(patches.rows * patches.columns / 10, (4 << 20) / sizeof(T));
        run_ = std::min(std::clamp<Index>(budget / lanes_, 16, 512), shape_.width);
    }

    const Patches<T>& patches() const { return all_.patches; }

    // The sum over some of the particles; in a symmetric matrix, on and above the diagonal.
    void fill(Range particles, T* out, bool nested) const {
        const Patches<T>& patches = all_.patches;
        Tasks<T> tasks(std::max(patches.entries(), run_ * patches.block), nested);
        const Buffer<T> features(lanes_ * run_);
        const bool inner = kernel_.dot != 0 || kernel_.constant != 0;

        if (inner)
            for_each_product(all_, particles, kernel_.slopes, true, tasks, features,
                             [&](Patch patch, T* values, bool first) {
                                 patches.merge(first ? Merge::assign : Merge::add, patch, values,
                                               out);
                             });
        if (inner && (kernel_.dot != 0 || kernel_.constant != 1))
            multiply_panels(patches, all_.rows.data(), all_.columns().data(), all_.depth,
                            shape_.dim, tasks, [&](Patch patch, T* dots) {
                                patches.merge(Merge::scale, patch, dots, out, T(kernel_.dot),
                                              T(kernel_.constant));
                            });
        if (!inner)
            tasks.run(patches.rows, double(patches.columns), [&](Index row, T*) {
                std::fill_n(out + row * patches.columns, patches.columns, T(0));
            });
        if (kernel_.value != 0)
            for_each_product(once_ ? *once_ : all_, particles, false, false, tasks, features,
                             [&](Patch patch, T* values, bool) { add_outer(patch, values, out); });
    }

  private:
    // Calls body(patch, its sum over a run of particles, whether that is the first run).
    template <class Body>
    void for_each_product(const Sides<T>& sides, Range particles, bool slopes, bool weighted,
                          Tasks<T>& tasks, const Buffer<T>& features, Body body) const {
        const Index block = sides.patches.block, step = sides.depth * block;
        const Index row_blocks = sides.rows.size() / step,
                    blocks = row_blocks + sides.other.size() / step;
        std::vector<T> roots(run_);
        for (Index first = particles.begin; first < particles.end; first += run_) {
            const Index count = std::min(run_, particles.end - first);
            const T gain = weighted ? 1 : T(std::sqrt(kernel_.value));
            for (Index i = 0; i < count; ++i) roots[i] = gain * kernel_.roots[first + i];
            const Units<T> units{kernel_.theta + first * shape_.rows(),
                                 roots.data(),
                                 count,
                                 shape_.outputs,
                                 shape_.inputs(),
                                 kernel_.activation.view(escaped_)};
            tasks.run(blocks, double(2 * count * (sides.depth + 8)), [&](Index b, T* scratch) {
                const T* samples =
                    b < row_blocks ? &sides.rows[b * step] : &sides.other[(b - row_blocks) * step];
                gram_kernels<T>().features(units, slopes, weighted, samples, scratch,
                                           &features[b * count * block]);
            });
            const T* columns =
                features.data() + (sides.patches.symmetric ? 0 : row_blocks * count * block);
            multiply_panels(
                sides.patches, features.data(), columns, count, count, tasks,
                [&](Patch patch, T* values) { body(patch, values, first == particles.begin); });
        }
    }

    // The outer layer's term is the same for every output.
    void add_outer(Patch patch, T* values, T* out) const {
        if (!once_) return all_.patches.merge(Merge::add, patch, values, out);
        const Patches<T>& patches = once_->patches;
        const Index block = patches.block, outputs = shape_.outputs, stride = all_.patches.columns;
        const Index top = patch.rows.begin * block, depth = patch.row_blocks() * block;
        for (Index row = 0; row < std::min(depth, patches.rows - top); ++row)
            for (Index c = 0; c < outputs; ++c)
                for (Index b = 0; b < patch.column_blocks(); ++b) {
                    const Index left = (patch.columns.begin + b) * block;
                    T* to = out + ((top + row) * outputs + c) * stride + left * outputs + c;
                    for (Index lane = 0; lane < std::min(block, patches.columns - left); ++lane)
                        to[lane * outputs] += values[(b * depth + row) * block + lane];
                }
    }

    const FiniteKernel<T>& kernel_;
    const Shape shape_;
    T* const escaped_;
    const Sides<T> all_;
    std::optional<Sides<T>> once_;
    Index lanes_, run_;
};

} // namespace

template <class T>
void fill_finite(const FiniteKernel<T>& kernel, Matrix<T> x, Matrix<T> z, T* out) {
    T escaped = 0;
    const FiniteSum<T> sum(kernel, x, z, &escaped);
    const Patches<T>& patches = sum.patches();

    sum_into(patches, kernel.shape.width, out,
             [&](Range particles, T* share, bool nested) { sum.fill(particles, share, nested); });
    check_reach(escaped);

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

#include "gram/infinite.hpp"

namespace rhoflow {

namespace {

// Returns the length of a patch's side.
Index side_for(const DualKernel& kernel, Index dim) {
    // A pair that needs quadrature takes thousands of times as long as the others, so a series has
    // small patches, which share out more evenly.
    constexpr Index series_side = 64;
    // Samples with many inputs come from a far cache, and a larger patch uses each more often.
    constexpr Index usual_side = 128, large_side = 256, dim_for_large_side = 128;
    if (kernel.form == Dual::series) return series_side;
    return dim < dim_for_large_side ? usual_side : large_side;
}

template <class T>
double patch_work(const DualKernel& kernel, const Patches<T>& patches, Index dim) {
    constexpr Index series_work = 500, closed_form_work = 50; // for a vector of entries
    const Index vectors = 2 * patches.entries() / patches.block;
    return double(vectors * (dim + (kernel.form == Dual::series ? series_work : closed_form_work)));
}

} // namespace

template <class T>
DualSamples<T>::DualSamples(const DualKernel& kernel, Matrix<T> x, double w_std, double b_std)
    : count(x.rows), dim(x.columns), x_(panel_of(x, dim)), std_dev_(x_.size() / dim, 0),
      gain_(std_dev_.size(), 0), offset_(std_dev_.size(), 0) {
    parallel_for(count, double(4 * dim + 50), [&](Range own) {
        for (Index sample = own.begin; sample < own.end; ++sample) {
            double square = 0;
            for (const T* entry = x.data + sample * dim; entry < x.data + (sample + 1) * dim;
                 ++entry)
                square += double(*entry) * *entry;
            const double std_dev = std::hypot(w_std * std::sqrt(square), b_std);
            // A pre-activation whose variance underflows counts as exactly 0.
            if (!(T(std_dev) * T(std_dev) >= std::numeric_limits<T>::min())) continue;
            std_dev_[sample] = T(std_dev);
            gain_[sample] = T(w_std / std_dev);
            offset_[sample] = T(b_std / std_dev);
        }
    });
    if constexpr (std::is_same_v<T, double>) {
        if (kernel.form != Dual::series) return;
        const Index terms = kernel.quadrature.degree + 1, block = kernels<T>().block_size;
        std::vector<double> roots;
        for (double k = 0; k < double(terms); ++k)
            roots.insert(roots.end(), {std::sqrt(k / (k + 1)), 1 / std::sqrt(k + 1)});
        hermite_ = Buffer<T>(2 * terms * std_dev_.size()), tail_ = Buffer<T>(std_dev_.size());
        Tasks<T>(0).run(std_dev_.size() / block, 4e3 * double(terms), [&](Index b, T*) {
            gram_kernels<T>().hermite_block(kernel.quadrature, roots.data(), &std_dev_[b * block],
                                            &hermite_[2 * terms * b * block], &tail_[b * block]);
        });
        // Spare lanes must never call for quadrature.
        std::fill(tail_.data() + count, tail_.data() + tail_.size(), 0.0);
    }
}

template <class T, class Entry>
void fill_infinite(const DualKernel& kernel, const DualSamples<T>& x, const DualSamples<T>& z,
                   Entry* out) {
    const Patches<T> patches(x.count, z.count, &x == &z, side_for(kernel, x.dim));
    map_pages(out, x.count * z.count);
    Tasks<T>(2 * patches.entries())
        .run(patches.count(), patch_work(kernel, patches, x.dim), [&](Index number, T* values) {
            const Patch patch = patches[number];
            gram_kernels<T>().dual_patch(kernel, x.view(), patch.rows, z.view(), patch.columns,
                                         values);
            patches.merge(patches.last_write(), patch, values, out);
            if (patches.symmetric) patches.mirror(patch, values, values + patches.entries(), out);
        });
}

// A patch has z down its rows and x along its lanes, and adds to the sums of its columns. If the
// matrix is symmetric, its transpose adds to the sums of its rows too. Each sum must have one
// writer and a fixed order. So round r takes row r of the patches, or in a symmetric matrix the
// patches (i, j) with i + j = r modulo their number, no two of which share a row or a column.
template <class T>
void apply_infinite(const DualKernel& kernel, const DualSamples<T>& x, const DualSamples<T>& z,
                    Matrix<T> vectors, T* out) {
    const Patches<T> patches(z.count, x.count, &x == &z, side_for(kernel, x.dim));
    const GramKernels<T>& simd = gram_kernels<T>();
    const Index block = patches.block, count = vectors.columns, stride = round_up(z.count, block);
    // `rows` is the transpose of `vectors`, and `sums` is a panel of the products.
    Buffer<T> rows(count * stride, 0), sums(count * round_up(x.count, block), 0);
    parallel_for(z.count, double(count), [&](Range own) {
        for (Index sample = own.begin; sample < own.end; ++sample)
            for (Index k = 0; k < count; ++k)
                rows[k * stride + sample] = vectors.data[sample * count + k];
    });

    const auto add = [&](Patch patch, const T* values) {
        simd.apply(values, patch.row_blocks() * block, patch.column_blocks(),
                   &rows[patch.rows.begin * block], count, stride,
                   &sums[patch.columns.begin * count * block]);
    };
    const auto visit = [&](Index i, Index j, T* values) {
        const Patch patch = patches.at(i, j);
        simd.dual_patch(kernel, z.view(), patch.rows, x.view(), patch.columns, values);
        add(patch, values);
        if (!patches.symmetric || i == j) return;
        simd.transpose_patch(values, patch.row_blocks(), patch.column_blocks(),
                             values + patches.entries());
        add(patch.mirrored(), values + patches.entries());
    };
    Tasks<T> tasks(2 * patches.entries());
    const double visit_work = patch_work(kernel, patches, x.dim + count);
    const double work = patches.symmetric ? visit_work / 2 : visit_work; // half the tasks are empty
    for (Index round = 0; round < patches.down; ++round)
        tasks.run(patches.across, work, [&](Index j, T* values) {
            const Index i = patches.symmetric ? (round - j + patches.down) % patches.down : round;
            if (!patches.symmetric || i <= j) visit(i, j, values);
        });

    parallel_for(x.count, double(count), [&](Range own) {
        for (Index sample = own.begin; sample < own.end; ++sample)
            for (Index k = 0; k < count; ++k)
                out[sample * count + k] =
                    sums[(sample / block * count + k) * block + sample % block];
    });
}

template class DualSamples<float>;
template class DualSamples<double>;
template void fill_infinite(const DualKernel&, const DualSamples<float>&, const DualSamples<float>&,
                            float*);
template void fill_infinite(const DualKernel&, const DualSamples<double>&,
                            const DualSamples<double>&, float*);
template void fill_infinite(const DualKernel&, const DualSamples<double>&,
                            const DualSamples<double>&, double*);
template void apply_infinite(const DualKernel&, const DualSamples<float>&,
                             const DualSamples<float>&, Matrix<float>, float*);
template void apply_infinite(const DualKernel&, const DualSamples<double>&,
                             const DualSamples<double>&, Matrix<double>, double*);

} // namespace rhoflow

#include "gram/infinite.hpp"

namespace rhoflow {

namespace {

// A pair that needs quadrature takes thousands of times as long as the others. Long rows come
// from afar, and a larger patch uses each more often.
Index side_for(const DualKernel& kernel, Index dim) {
    return kernel.form == Dual::series ? 64 : dim < 128 ? 128 : 256;
}

template <class T>
double patch_work(const DualKernel& kernel, const Patches<T>& patches, Index dim) {
    return double(2 * patches.entries() / patches.block *
                  (dim + (kernel.form == Dual::series ? 500 : 50)));
}

} // namespace

template <class T>
DualSamples<T>::DualSamples(const DualKernel& kernel, Matrix<T> x, double w_std, double b_std)
    : count(x.rows), dim(x.columns), x_(panel_of(x)), spread_(x_.size() / dim, 0),
      gain_(spread_.size(), 0), offset_(spread_.size(), 0) {
    parallel_for(count, double(4 * dim + 50), [&](Range own) {
        for (Index sample = own.begin; sample < own.end; ++sample) {
            double square = 0;
            for (const T* entry = x.data + sample * dim; entry < x.data + (sample + 1) * dim;
                 ++entry)
                square += double(*entry) * *entry;
            const double spread = std::hypot(w_std * std::sqrt(square), b_std);
            if (!(T(spread) * T(spread) >= std::numeric_limits<T>::min())) continue;
            spread_[sample] = T(spread), gain_[sample] = T(w_std / spread),
            offset_[sample] = T(b_std / spread);
        }
    });
    if constexpr (std::is_same_v<T, double>) {
        if (kernel.form != Dual::series) return;
        const Index terms = kernel.quadrature.degree + 1, block = kernels<T>().block_size;
        std::vector<double> roots;
        for (double k = 0; k < double(terms); ++k)
            roots.insert(roots.end(), {std::sqrt(k / (k + 1)), 1 / std::sqrt(k + 1)});
        hermite_ = Buffer<T>(2 * terms * spread_.size()), tail_ = Buffer<T>(spread_.size());
        Tasks<T>(0).run(spread_.size() / block, 4e3 * double(terms), [&](Index b, T*) {
            gram_kernels<T>().hermite_block(kernel.quadrature, roots.data(), &spread_[b * block],
                                            &hermite_[2 * terms * b * block], &tail_[b * block]);
        });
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

// A patch has z down its rows and x along its lanes, and adds to the sums of its columns. Mirrored,
// it adds to those of its rows too. So that each sum has one writer and a fixed order, round r
// takes the patches (i, j) with i + j = r, modulo their number: no two of them share a row or a
// column.
template <class T>
void apply_infinite(const DualKernel& kernel, const DualSamples<T>& x, const DualSamples<T>& z,
                    Matrix<T> vectors, T* out) {
    const Patches<T> patches(z.count, x.count, &x == &z, side_for(kernel, x.dim));
    const GramKernels<T>& simd = gram_kernels<T>();
    const Index block = patches.block, count = vectors.columns, stride = round_up(z.count, block);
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
        simd.turn_over(values, patch.row_blocks(), patch.column_blocks(),
                       values + patches.entries());
        add(patch.mirrored(), values + patches.entries());
    };
    Tasks<T> tasks(2 * patches.entries());
    const double work = patch_work(kernel, patches, x.dim + count);
    for (Index round = 0; round < patches.down; ++round)
        tasks.run(patches.across, work / (1 + patches.symmetric), [&](Index j, T* values) {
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

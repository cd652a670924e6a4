#include "particles/polar.hpp"

namespace rhoflow {

// With more particles than columns, a rank holds only its own rows and the ranks add up their Gram
// matrices. With fewer, every rank holds the whole of M'.
template <class T>
PolarFactor<T>::PolarFactor(const Cloud<T>& cloud, Range columns)
    : cloud_(cloud), columns_(columns),
      is_transposed_(cloud.total_width() < columns.end - columns.begin),
      long_side_(is_transposed_ ? columns.end - columns.begin : cloud.shape.width),
      short_side_(is_transposed_ ? cloud.total_width() : columns.end - columns.begin),
      matrix_(long_side_, short_side_), result_(long_side_, short_side_),
      square_(short_side_, short_side_), weighted_(short_side_, short_side_),
      stride_(square_.count * square_.width), vectors_(short_side_ * stride_), values_(short_side_),
      scratch_(2 * stride_ + 3 * eigen_steps_at_once * short_side_) {}

// Calls body(offset in the packed array, entry of `matrix`) for each entry of this rank's
// particles.
template <class T>
template <class Body>
void PolarFactor<T>::for_each_entry_of(Panels& matrix, Body body) const {
    const Index size = cloud_.block_size;
    cloud_.for_each_block([&](Index block) {
        const Index first = block * size, used = std::min(size, cloud_.shape.width - first);
        for (Index column = 0; column < columns_.end - columns_.begin; ++column) {
            const Index at = block * cloud_.block_entries + (columns_.begin + column) * size;
            if (is_transposed_) {
                for (Index lane = 0; lane < used; ++lane)
                    body(at + lane, matrix(column, cloud_.first_particle() + first + lane));
            } else {
                double* entries = &matrix(first, column);
                for (Index lane = 0; lane < used; ++lane)
                    body(at + lane, entries[lane * matrix.width]);
            }
        }
    });
}

template <class T> void PolarFactor<T>::apply(T* packed) {
    const bool gathers = is_transposed_ && cloud_.ranks;
    if (gathers) matrix_.clear();
    for_each_entry_of(matrix_, [=](Index at, double& entry) { entry = packed[at]; });
    if (gathers) sum_over_ranks(matrix_.row(0, 0), matrix_.count * matrix_.rows * matrix_.width);
    diagonalize_gram();
    const double largest = *std::max_element(values_.data(), values_.data() + short_side_);
    double least = largest * least_singular_value<T> * least_singular_value<T>;
    const double floor = largest * least_in_one_pass<T> * least_in_one_pass<T>;
    const auto is_faint = [&](double value) { return value > least && value < floor; };
    if (std::any_of(values_.data(), values_.data() + short_side_, is_faint)) {
        form_inverse_root(-largest, floor);
        multiply_by_inverse_root();
        std::swap(matrix_, result_);
        diagonalize_gram();
        least /= floor;
    }
    form_inverse_root(least, 0);
    multiply_by_inverse_root();
    for_each_entry_of(result_, [=](Index at, double& entry) { packed[at] = T(entry); });

    // The spare lanes must go on repeating the last particle.
    const Index size = cloud_.block_size, used = cloud_.shape.width - (cloud_.blocks - 1) * size;
    for (Index column = columns_.begin; column < columns_.end; ++column) {
        T* lanes = packed + (cloud_.blocks - 1) * cloud_.block_entries + column * size;
        std::fill(lanes + used, lanes + size, lanes[used - 1]);
    }
}

template <class T> void PolarFactor<T>::sum_over_ranks(double* values, Index count) const {
    Team alone;
    cloud_.ranks->sum(alone, values, count);
    cloud_.ranks->rethrow();
}

template <class T> void PolarFactor<T>::diagonalize_gram() {
    const Index k = short_side_, width = square_.width;
    const auto multiply = flow_kernels().multiply;
    constexpr auto all_threads = Panels::Sharing::all_threads;
    // Only the lower triangle of the Gram matrix is read.
    square_.for_each_panel(
        {0, square_.count}, double(2 * k * long_side_), all_threads, [&](Index panel) {
            for (Index other = panel; other < square_.count; ++other)
                multiply(Operand::transposed, std::min(width, k - other * width),
                         matrix_.row(other, 0), width, long_side_, matrix_.row(panel, 0), 0,
                         square_.row(panel, other * width));
        });
    for (Index i = 0; i < k; ++i) {
        for (Index j = 0; j <= i; ++j)
            vectors_[i * stride_ + j] = vectors_[j * stride_ + i] = square_(i, j);
        std::fill_n(vectors_.data() + i * stride_ + k, stride_ - k, 0.0);
    }
    if (cloud_.ranks && !is_transposed_) sum_over_ranks(vectors_.data(), vectors_.size());
    kernels<double>().symmetric_eigen(
        {k, stride_, vectors_.data(), values_.data(), scratch_.data(), poll_interrupt});
}

// With the eigenvectors as the rows of V, the inverse root is V' (values^(-1/2) V). Values up to
// `least` are left out, and the others are raised to at least `floor`. A NaN spreads to everything.
template <class T> void PolarFactor<T>::form_inverse_root(double least, double floor) {
    const Index k = short_side_;
    for (Index i = 0; i < k; ++i) {
        const double weight = values_[i] <= least ? 0 : 1 / std::sqrt(std::max(values_[i], floor));
        for (Index j = 0; j < k; ++j) weighted_(i, j) = weight * vectors_[i * stride_ + j];
    }
    square_.for_each_panel(
        {0, square_.count}, double(2 * k * k), Panels::Sharing::all_threads, [&](Index panel) {
            flow_kernels().multiply(Operand::transposed, k, vectors_.data(), stride_, k,
                                    weighted_.row(panel, 0), 0, square_.row(panel, 0));
        });
}

template <class T> void PolarFactor<T>::multiply_by_inverse_root() {
    constexpr Index band = 128; // rows, which stay in the cache while all the panels pass
    const Index k = short_side_, width = square_.width;
    const auto multiply = flow_kernels().multiply;
    const auto work = double(2 * band * k * result_.count);
    result_.for_each_panel(
        {0, ceil_divide(long_side_, band)}, work, Panels::Sharing::all_threads, [&](Index number) {
            const Index first = number * band, rows = std::min(band, long_side_ - first);
            for (Index panel = 0; panel < result_.count; ++panel)
                for (Index inner = 0; inner < matrix_.count; ++inner)
                    multiply(Operand::as_stored, rows, matrix_.row(inner, first), width,
                             std::min(width, k - inner * width), square_.row(panel, inner * width),
                             inner == 0 ? 0 : 1, result_.row(panel, first));
        });
}

template class PolarFactor<float>;
template class PolarFactor<double>;

} // namespace rhoflow

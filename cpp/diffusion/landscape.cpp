#include "diffusion/landscape.hpp"

#include <cmath>
#include <stdexcept>

namespace rhoflow {

namespace {

// The work of a term for each axis of a block, in vector operations.
template <class T> double work_of(const Term<T>& term) {
    switch (term.form) {
    case Form::compiled: return 1000;
    case Form::separable: return 12;
    case Form::cosine:
    case Form::monomials:
    case Form::mixture:
    case Form::radial: return 40 * double(term.count + 1);
    }
    throw std::invalid_argument("unknown form of term");
}

template <class T> double work_of(const std::vector<Term<T>>& terms, Index dim) {
    double work = 0;
    for (const Term<T>& term : terms) work += double(dim) * work_of(term);
    return work;
}

} // namespace

template <class T>
Landscape<T>::Landscape(Index dim, std::vector<OwnedTerm<T>> local,
                        std::vector<OwnedTerm<T>> pooled, std::vector<OwnedTerm<T>> paired,
                        std::vector<T> periods)
    : dim(dim), owned_local_(std::move(local)), owned_pooled_(std::move(pooled)),
      owned_paired_(std::move(paired)), fields_(owned_pooled_), periods_(std::move(periods)),
      local_(views(owned_local_)), pooled_(views(fields_)), paired_(views(owned_paired_)),
      work_(work_of(local_, dim)) {
    Index rows = dim + 1;
    for (const auto* terms : {&local_, &paired_})
        for (const Term<T>& term : *terms)
            if (term.form == Form::mixture) rows = std::max(rows, term.count);
    if (!paired_.empty()) rows += sources_at_once * (2 * dim + 1);
    scratch_size_ = rows * block;
}

template <class T>
std::vector<Term<T>> Landscape<T>::views(const std::vector<OwnedTerm<T>>& terms) {
    std::vector<Term<T>> result;
    for (const OwnedTerm<T>& term : terms) result.push_back(term.view(&out_of_reach_));
    return result;
}

template <class T>
void Landscape<T>::evaluate(const T* x, Index blocks, double time, T* gradients, T* values,
                            T* scratch) {
    std::fill_n(gradients, blocks * dim * block, T(0));
    if (values) std::fill_n(values, blocks * block, T(0));
    langevin_kernels<T>().add_terms({local_.data(), Index(local_.size()), dim, time}, x, blocks,
                                    gradients, values, scratch);
}

// Finds each pooled term's mean field. The mean over x' of k (x - x')^2 / 2 is a parabola about the
// mean position. The mean of cos k (x - x') is a cosine about the mean phase, times the order
// parameter.
template <class T> void Landscape<T>::gather(const T* x, const T* alive, Index count) {
    constexpr Index run = 64; // the number of blocks that share one set of partial sums
    sources_ = {x, alive, count, periods_.data()};
    const Index blocks = ceil_divide(count, block), runs = ceil_divide(blocks, run);
    for (std::size_t number = 0; number < pooled_.size(); ++number) {
        std::vector<double> sums(runs * 2 * dim);
        parallel_for(
            runs, double(run * dim) * (pooled_[number].form == Form::cosine ? 80 : 8),
            [&](Range own) {
                for (Index piece = own.begin, b = piece * run; piece < own.end; ++piece, b += run)
                    langevin_kernels<T>().add_moments(pooled_[number], dim, x + b * dim * block,
                                                      alive + b * block, std::min(run, blocks - b),
                                                      &sums[piece * 2 * dim]);
            });
        OwnedTerm<T>& field = fields_[number];
        for (Index axis = 0; axis < dim; ++axis) {
            double first = 0, second = 0;
            for (Index at = 2 * axis; at < runs * 2 * dim; at += 2 * dim)
                first += sums[at], second += sums[at + 1];
            const double gain = owned_pooled_[number].gain[axis];
            if (field.form == Form::cosine) { // the sums are those of sin k x and of cos k x
                field.centre[axis] = T(std::atan2(first, second) / field.numbers[0]);
                field.gain[axis] = T(gain * std::hypot(first, second) / double(count));
            } else { // a parabola, whose sums are those of x and of 1
                field.centre[axis] = T(first / std::max(second, 1.0));
                field.gain[axis] = T(gain * second / double(count));
            }
        }
    }
}

template <class T>
void Landscape<T>::interact(const T* x, Index blocks, double time, T* gradients, T* values,
                            T* scratch) {
    const LangevinKernels<T>& simd = langevin_kernels<T>();
    const auto add_field = [&](const Term<T>& term) {
        simd.add_terms({&term, 1, dim, time}, x, blocks, gradients, values, scratch);
    };
    // The mean of a cosine's field counts each pair twice, and so is halved. A parabola's field
    // leaves out the variance, which is exactly half of that double count.
    for (const Term<T>& term : pooled_)
        if (term.form == Form::cosine) add_field(term);
    if (values)
        for (Index at = 0; at < blocks * block; ++at) values[at] /= 2;
    for (const Term<T>& term : pooled_)
        if (term.form != Form::cosine) add_field(term);

    if (paired_.empty()) return;
    for (Index b = 0; b < blocks; ++b)
        simd.add_pairs({paired_.data(), Index(paired_.size()), dim, time}, sources_,
                       x + b * dim * block, gradients + b * dim * block,
                       values ? values + b * block : values, scratch);
}

template <class T> double Landscape<T>::interaction_work() const {
    return work_of(pooled_, dim) + double(sources_.count) * work_of(paired_, dim);
}

template class Landscape<float>;
template class Landscape<double>;

} // namespace rhoflow

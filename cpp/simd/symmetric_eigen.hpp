// The eigenvalues and eigenvectors of a positive semidefinite matrix, by Householder's reduction
// and implicit QR steps. The cost is about 9 size^3, on one thread.
//
// The core links no LAPACK, whose bits would depend on its number of threads.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The matrix as Q' T Q, where T is tridiagonal and Q is orthogonal. Its trace must be 1,
// so that no square overflows and those that underflow are negligible.
class Tridiagonal {
  public:
    explicit Tridiagonal(const EigenJob& job)
        : job_(job), diagonal_(job.values), p_(job.scratch), coupling_(p_ + job.stride),
          rotations_(coupling_ + job.stride) {}

    // Makes the matrix tridiagonal, from the last row up. Row i is left holding the vector u of its
    // reflection I - u u', which acts on the first i coordinates.
    void reduce() {
        for (Index j = 0; j < job_.stride; ++j) p_[j] = 0;
        for (Index i = job_.size - 1; i > 0; --i) {
            poll();
            double* u = row(i);
            diagonal_[i] = u[i];
            for (Index j = i; j < job_.size; ++j) u[j] = 0;
            const double length = __builtin_sqrt(dot(u, u, i)), last = u[i - 1];
            coupling_[i - 1] = -__builtin_copysign(length, last);
            u[i - 1] -= coupling_[i - 1];
            const double scale =
                length < 1e-100 ? 0 : 1 / __builtin_sqrt(length * (length + __builtin_fabs(last)));
            for (Index j = 0; j < i; ++j) u[j] *= scale;
            // A becomes A - u p' - p u', where p = A u - (u . A u / 2) u.
            p_[i] = 0;
            for (Index j = 0; j < i; ++j) p_[j] = dot(row(j), u, i);
            add_multiple(-dot(u, p_, i) / 2, u, i, p_);
            for (Index j = 0; j < i; ++j) {
                add_multiple(-u[j], p_, i, row(j));
                add_multiple(-p_[j], u, i, row(j));
            }
        }
        diagonal_[0] = row(0)[0];
    }

    // Multiplies the reflections together in place, to give Q.
    void form_q() {
        for (Index i = 0; i < job_.size; ++i) {
            poll();
            double* u = row(i);
            for (Index j = 0; j < i; ++j) add_multiple(-dot(row(j), u, i), u, i, row(j));
            for (Index j = 0; j < job_.size; ++j) u[j] = j == i ? 1 : 0;
        }
    }

    // Makes T diagonal. Each eigenvalue takes about two steps, and Wilkinson's shift always
    // converges.
    void diagonalize() {
        for (Index last = job_.size - 1; last > 0; --last)
            while (!is_negligible(last - 1)) {
                Index first = last - 1;
                while (first > 0 && !is_negligible(first - 1)) --first;
                if (pending_ + last - first > eigen_steps_at_once * job_.size) rotate_q();
                qr_step(first, last);
            }
        rotate_q();
    }

  private:
    using V = Vector<double>;
    static constexpr Index L = lanes<double>, B = block_size<double>;

    double* row(Index i) const { return job_.rows + i * job_.stride; }
    void poll() const {
        if (job_.size >= 64) job_.poll(); // a smaller matrix is done in well under a millisecond
    }

    // These two run on to the end of a block row, so `right` and `from` must be 0 beyond `count`.
    static double dot(const double* left, const double* right, Index count) {
        V low = zero<double>(), high = zero<double>();
        for (Index k = 0; k < count; k += B) {
            low = fma(load(left + k), load(right + k), low);
            high = fma(load(left + k + L), load(right + k + L), high);
        }
        return reduce_add(low + high);
    }
    static void add_multiple(double gain, const double* from, Index count, double* to) {
        for (Index k = 0; k < count; k += L)
            store(to + k, fma(V(gain), load(from + k), load(to + k)));
    }

    bool is_negligible(Index i) const {
        const double beside = __builtin_fabs(diagonal_[i]) + __builtin_fabs(diagonal_[i + 1]);
        return !(__builtin_fabs(coupling_[i]) > 0x1p-53 * (beside > 1 ? beside : 1));
    }

    // One implicit QR step on rows `first` to `last` of T, with Wilkinson's shift. Each rotation
    // chases the bulge one row down, and is noted for `rotate_q`.
    void qr_step(Index first, Index last) {
        const double gap = (diagonal_[last - 1] - diagonal_[last]) / 2;
        const double square = coupling_[last - 1] * coupling_[last - 1];
        const double root = __builtin_copysign(__builtin_sqrt(gap * gap + square), gap);
        double x = diagonal_[first] - (diagonal_[last] - square / (gap + root)),
               bulge = coupling_[first];
        for (Index i = first; i < last; ++i) {
            const double length = __builtin_sqrt(x * x + bulge * bulge);
            const double c = length > 0 ? x / length : 1, s = length > 0 ? bulge / length : 0;
            if (i > first) coupling_[i - 1] = length;
            const double mixed = s * (diagonal_[i + 1] - diagonal_[i]) + 2 * c * coupling_[i];
            diagonal_[i] += s * mixed, diagonal_[i + 1] -= s * mixed;
            x = coupling_[i] = c * mixed - coupling_[i];
            if (i + 1 < last) bulge = s * coupling_[i + 1], coupling_[i + 1] *= c;
            double* noted = rotations_ + 3 * pending_++;
            noted[0] = double(i), noted[1] = c, noted[2] = s;
        }
    }

    // Applies the noted rotations to the rows of Q, in strips of columns that stay in the cache.
    void rotate_q() {
        constexpr Index strip = 64;
        const double *const rotations = rotations_, *const end = rotations + 3 * pending_;
        const Index stride = job_.stride;
        for (Index first = 0; first < job_.size; first += strip) {
            poll();
            double* const corner = job_.rows + first;
            const Index count = min_index(strip, job_.size - first);
            for (const double* noted = rotations; noted < end; noted += 3) {
                double *upper = corner + Index(noted[0]) * stride, *lower = upper + stride;
                const V c(noted[1]), s(noted[2]);
                for (Index k = 0; k < count; k += L) {
                    const V above = load(upper + k), below = load(lower + k);
                    store(upper + k, fma(c, above, s * below));
                    store(lower + k, fnma(s, above, c * below));
                }
            }
        }
        pending_ = 0;
    }

    const EigenJob job_;
    double *const diagonal_, *const p_;
    double* const coupling_;  // entry i joins rows i and i + 1 of T
    double* const rotations_; // the row, cosine and sine of each that Q still lacks
    Index pending_ = 0;       // how many those are
};

inline void symmetric_eigen(const EigenJob& job) {
    // No entry of a positive semidefinite matrix is larger than its trace.
    double trace = 0;
    for (Index i = 0; i < job.size; ++i) trace += job.rows[i * job.stride + i];
    for (Index at = 0; trace > 0 && at < job.size * job.stride; at += lanes<double>)
        store(job.rows + at, load(job.rows + at) / trace);
    Tridiagonal form(job);
    form.reduce();
    form.form_q();
    form.diagonalize();
    for (Index i = 0; i < job.size; ++i) job.values[i] *= trace;
}

} // namespace rhoflow::RHOFLOW_ISA

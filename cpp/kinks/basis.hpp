// An orthonormal basis for the normals of a few kinks, built by the Gram-Schmidt process. With the
// normals as the columns of N, it holds the factors of N = Q R.
#pragma once

#include <vector>

#include "dense/vectors.hpp"

namespace rhoflow {

class Basis {
  public:
    // A unit normal that lies this close to the span of the others is taken to lie in it.
    static constexpr double least_independence = 1e-9;

    // Empties the basis, for vectors of `dim` entries.
    void clear(Index dim) { dim_ = dim, size_ = 0, units_.clear(), triangle_.clear(); }
    Index size() const { return size_; }
    // Column j of Q.
    const double* unit(Index j) const { return &units_[j * dim_]; }

    // Adds a normal of length 1 and returns true, unless it depends on those already added.
    bool add(const double* normal) {
        units_.insert(units_.end(), normal, normal + dim_);
        triangle_.resize(triangle_.size() + size_ + 1);
        double *rest = &units_[size_ * dim_], *column = &triangle_[size_ * (size_ + 1) / 2];
        for (int pass = 0; pass < 2; ++pass) // the second pass removes what rounding left
            for (Index j = 0; j < size_; ++j) column[j] += remove(j, rest);
        column[size_] = length_of(rest, dim_);
        if (!(column[size_] > least_independence)) {
            units_.resize(size_ * dim_), triangle_.resize(size_ * (size_ + 1) / 2);
            return false;
        }
        for (Index k = 0; k < dim_; ++k) rest[k] /= column[size_];
        ++size_;
        return true;
    }

    // Subtracts from the vector its projection on the span of the normals.
    void project_out(double* vector) const {
        for (Index j = 0; j < size_; ++j) remove(j, vector);
    }

    // Does the same, and writes to `multiples` (size) the c for which that change is N c.
    void cancel(double* vector, double* multiples) const {
        for (Index j = 0; j < size_; ++j) multiples[j] = -remove(j, vector);
        for (Index j = size_ - 1; j >= 0; --j) {
            multiples[j] /= entry(j, j);
            for (Index i = 0; i < j; ++i) multiples[i] -= entry(i, j) * multiples[j];
        }
    }

    // Adds to `vector` the shortest d for which N' d = products. `products` (size) is overwritten.
    void add_with_products(double* products, double* vector) const {
        for (Index j = 0; j < size_; ++j) {
            for (Index i = 0; i < j; ++i) products[j] -= entry(i, j) * products[i];
            add_multiple(products[j] /= entry(j, j), unit(j), dim_, vector);
        }
    }

  private:
    // An entry of R.
    double entry(Index row, Index column) const {
        return triangle_[column * (column + 1) / 2 + row];
    }
    // Subtracts the vector's component along column j of Q, and returns that component.
    double remove(Index j, double* vector) const {
        const double along = dot(unit(j), vector, dim_);
        add_multiple(-along, unit(j), dim_, vector);
        return along;
    }

    Index dim_ = 0, size_ = 0;
    std::vector<double> units_, triangle_; // the columns of Q, and those of R down to the diagonal
};

} // namespace rhoflow

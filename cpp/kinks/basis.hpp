// An orthonormal basis for the normals of a few kinks, by Gram and Schmidt: normals = Q R.
#pragma once

#include <cmath>
#include <vector>

#include "parallel/matrix.hpp"

namespace rhoflow {

inline void add_multiple(double gain, const double* from, Index count, double* to) {
    for (Index k = 0; k < count; ++k) to[k] += gain * from[k];
}

inline double length_of(const double* vector, Index count) {
    return std::sqrt(dot(vector, vector, count));
}

class Basis {
  public:
    // A unit normal that lies this close to the span of the others is taken to lie in it.
    static constexpr double least_independence = 1e-9;

    void clear(Index dim) { dim_ = dim, size_ = 0, units_.clear(), triangle_.clear(); }
    Index size() const { return size_; }
    const double* unit(Index j) const { return &units_[j * dim_]; }

    // Adds a normal of length 1, unless it depends on the others.
    bool add(const double* normal) {
        units_.insert(units_.end(), normal, normal + dim_);
        triangle_.resize(triangle_.size() + size_ + 1);
        double *rest = &units_[size_ * dim_], *column = &triangle_[size_ * (size_ + 1) / 2];
        for (int pass = 0; pass < 2; ++pass) // the second removes what rounding left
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

    // Removes the vector's part in the span.
    void project_out(double* vector) const {
        for (Index j = 0; j < size_; ++j) remove(j, vector);
    }

    // The same, and writes the multiples of the normals that it has added to do so.
    void cancel(double* vector, double* multiples) const {
        for (Index j = 0; j < size_; ++j) multiples[j] = -remove(j, vector);
        for (Index j = size_ - 1; j >= 0; --j) {
            multiples[j] /= entry(j, j);
            for (Index i = 0; i < j; ++i) multiples[i] -= entry(i, j) * multiples[j];
        }
    }

    // Adds the shortest vector that has these products with the normals, which it overwrites.
    void add_with_products(double* products, double* vector) const {
        for (Index j = 0; j < size_; ++j) {
            for (Index i = 0; i < j; ++i) products[j] -= entry(i, j) * products[i];
            add_multiple(products[j] /= entry(j, j), unit(j), dim_, vector);
        }
    }

  private:
    double entry(Index row, Index column) const {
        return triangle_[column * (column + 1) / 2 + row];
    }
    double remove(Index j, double* vector) const {
        const double along = dot(unit(j), vector, dim_);
        add_multiple(-along, unit(j), dim_, vector);
        return along;
    }

    Index dim_ = 0, size_ = 0;
    std::vector<double> units_, triangle_; // Q, and the columns of R
};

} // namespace rhoflow

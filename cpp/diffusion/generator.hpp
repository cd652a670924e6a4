// The Fokker-Planck operator A on a grid, and exp(t A) applied to a density, exact to rounding.
//
// A is the generator of a Markov chain that jumps between neighbouring cells. Let L be the largest
// rate out of any cell, and P = I + A / L, which has no negative entry. Then
//
//     exp(t A) = sum_k exp(-z) 2 I_k(z) T_k(P) = sum_k exp(-z) z^k / k! P^k,     z = L t.
//
// T_k is Chebyshev's polynomial and I_k the modified Bessel function, and the first sum's term k =
// 0 is halved. Each term takes one pass over the grid. Chebyshev's series needs about 9 sqrt(z)
// passes, but fails where drift dominates and P is far from symmetric. So each of its results is
// checked for its error and its sign. Poisson's series needs about z passes, and cannot fail.
#pragma once

#include "diffusion/grid.hpp"

namespace rhoflow {

class Generator {
  public:
    // One summand of A: `weight` times the operator of this potential and these temperatures.
    struct Part {
        double weight;
        const double* potential; // (cells)
        // The work of a further force across each cell's upper face, (dim, cells); or null.
        const double* works;
        std::array<double, 3> temperatures; // one for each axis
    };

    explicit Generator(const Grid& grid);

    // Sets A to the sum of the parts, with any negative rate replaced by 0.
    void set(const std::vector<Part>& parts);
    // L, the largest rate out of a cell.
    double fastest() const { return fastest_; }
    // Writes for each cell the rates of jumps through its upper face along an axis: `up` out of the
    // cell, and `down` back into it.
    void read_rates(Index axis, double* up, double* down) const;

    // Writes exp(duration A) density to `out`. Both arrays have one entry for each cell.
    void propagate(const double* density, double duration, double* out);

    const Grid grid;
    Index passes = 0; // the number of passes over the grid so far

  private:
    struct Series {
        enum class Kind { chebyshev, poisson } kind;
        std::vector<double> tails; // tails[k] is the sum of the weights from k on
    };
    static Series chebyshev(double z);
    static Series poisson(double z);

    // The arrays are padded. Rows are `stride_` apart, and the first begins `margin` entries in.
    static double* cells_of(Buffer<double>& array) { return array.data() + margin; }
    static const double* cells_of(const Buffer<double>& array) { return array.data() + margin; }
    // Calls body(row, its first index in a padded array, its first index in a plain one) for each
    // row. `work` is that of one cell.
    template <class Body> void for_each_row(double work, Body body) const {
        parallel_for(grid.rows(), work * double(grid.shape[2]), [&](Range own) {
            for (Index row = own.begin; row < own.end; ++row)
                body(row, row * stride_, row * grid.shape[2]);
        });
    }
    template <class Entry> double total(Entry entry) const;
    bool apply(const Series& series);

    static constexpr Index margin = 8;        // the number of doubles in the widest SIMD vector
    const Index stride_, size_;               // `size_` is that of each padded array
    std::array<Buffer<double>, 3> up_, down_; // the rates along each axis; see `read_rates`
    // The density, the series' partial sum, two consecutive terms, and their difference.
    Buffer<double> state_, sum_, now_, next_, change_;
    double fastest_ = 0;
};

} // namespace rhoflow

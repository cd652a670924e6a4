// The Fokker-Planck operator A on a grid, and exp(t A) applied to a density, to rounding.
//
// With L the largest rate out of a cell and P = I + A / L, which has no negative entry,
//
//     exp(t A) = sum_k exp(-z) 2 I_k(z) T_k(P) = sum_k exp(-z) z^k / k! P^k,     z = L t.
//
// Chebyshev's series takes about 9 sqrt(z) passes, but fails where drift dominates and P is far
// from symmetric. So each use is checked for its error and sign. Poisson's takes z passes, and
// cannot fail.
#pragma once

#include "diffusion/grid.hpp"

namespace rhoflow {

class Generator {
  public:
    // A share of A. `works` is null, or for each axis the force's work across each upper face.
    struct Part {
        double weight;
        const double *potential, *works;
        std::array<double, 3> temperatures;
    };

    explicit Generator(const Grid& grid);

    // A becomes the sum of the parts, with any negative rate taken as 0.
    void set(const std::vector<Part>& parts);
    double fastest() const { return fastest_; }
    void read_rates(Index axis, double* up, double* down) const;

    void propagate(const double* density, double duration, double* out);

    const Grid grid;
    Index passes = 0;

  private:
    struct Series {
        bool chebyshev;
        std::vector<double> tails; // tails[k] is the sum of the weights from k on
    };
    static Series chebyshev(double z);
    static Series poisson(double z);

    static double* cells_of(Buffer<double>& array) { return array.data() + margin; }
    static const double* cells_of(const Buffer<double>& array) { return array.data() + margin; }
    template <class Body> void for_each_row(double work, Body body) const;
    template <class Entry> double total(Entry entry) const;
    bool apply(const Series& series);

    static constexpr Index margin = 8;
    const Index stride_, size_;
    std::array<Buffer<double>, 3> up_, down_;
    Buffer<double> state_, sum_, now_, next_, change_;
    double fastest_ = 0;
};

} // namespace rhoflow

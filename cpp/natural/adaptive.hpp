// Online natural gradient with a running inverse A of the Fisher matrix (Amari, Park and Fukumizu).
//
// Each sample gives a vector g whose mean g g' is the Fisher matrix. With e the rate of forgetting
// and P the number of parameters that move, the running estimate G is updated by
//
//     G <- (1 - e) G + e g g' + e damping P u u'.
//
// The unit vector u cycles through the P axes, so that G follows Fisher + damping I. A is kept as
// G's exact inverse by Sherman and Morrison's formula. That keeps A positive definite, which the
// first-order form (1 + e) A - e A g g' A does not for a large g.
#pragma once

#include <array>
#include <span>

#include "particles/activation.hpp"
#include "particles/samples.hpp"

namespace rhoflow {

class AdaptiveNatural {
  public:
    struct Settings {
        Shape shape;
        double alpha, damping, forgetting;
        std::array<bool, 3> trainable; // for a, w and b
        std::uint64_t seed;
    };
    struct State {
        std::uint64_t step = 0;
        Buffer<double> theta; // (width, parameters)
        // A, (size, stride), without the last step's update. Only its lower triangle is sure to be
        // valid.
        Buffer<double> inverse;
        // The two vectors of that update, (2, stride). It is applied during the next step's pass
        // over A.
        Buffer<double> pending;
    };

    // `theta` is (width, parameters). G begins as `curvature` times the identity.
    AdaptiveNatural(const Settings& settings, const double* theta, const double* masses,
                    double curvature);

    // Takes a step of each size from `committed`, and leaves the result in `trial`. Step k reads
    // sample k of the data, modulo their number. Returns the number of steps taken before a
    // blow-up; unless that is all of them, the trial is void.
    Index attempt(const ActivationTable<double>& activation, const Data& data,
                  std::span<const double> sizes);
    void commit() { std::swap(committed, trial); }

    const Settings settings;
    const std::vector<Index> columns; // the columns of theta that move
    // P, and the distance between A's rows. That is an odd number of cache lines, so that the rows
    // do not collide in the cache.
    const Index size, stride;
    State committed, trial;

  private:
    bool prepare(const Activation<double>& activation, const Tile<double>& sample, Loss loss,
                 std::uint64_t step);
    void draw_probe(const Tile<double>& sample, Loss loss, std::uint64_t step);
    void update_piece(Index piece, std::uint64_t step);
    void move(double length, std::uint64_t step);

    // For each particle: the square root of its mass, its pre-activation z, sigma(z) and sigma'(z).
    std::vector<double> roots_, z_, values_, slopes_;
    const Index pieces_;   // threads share A's triangle in this many pieces of equal area
    Buffer<double> f_, u_; // the sample's prediction and residual, and then a change in each
    Buffer<double> probe_; // R xi; see `draw_probe`
    Buffer<double> vectors_, products_; // g and the velocity v; A g and A v
    Buffer<double> mirrored_; // each piece's terms of those products from above the diagonal
    Buffer<double> column_;   // A u
};

} // namespace rhoflow

// Online natural gradient with a running inverse A of the Fisher matrix (Amari, Park and Fukumizu).
//
// Each sample makes G <- (1 - e) G + e g g' + e damping P u u', where u goes round the P axes, so
// that G follows Fisher + damping I. A is kept as G's exact inverse by Sherman and Morrison's
// formula. That stays positive definite; the first-order form (1 + e) A - e A g g' A does not, for
// a large g.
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
        std::array<bool, 3> trainable;
        std::uint64_t seed;
    };
    // The last step's update of A is still to be applied: `pending` holds its two vectors. Only
    // the lower triangle of `inverse` is sure to be kept.
    struct State {
        std::uint64_t step = 0;
        Buffer<double> theta, inverse, pending;
    };

    // G begins as `curvature` times the identity.
    AdaptiveNatural(const Settings& settings, const double* theta, const double* masses,
                    double curvature);

    // As `Sgd::attempt`. Step k reads row k of the data, modulo its length.
    Index attempt(const ActivationTable<double>& activation, const Data& data,
                  std::span<const double> sizes);
    void commit() { std::swap(committed, trial); }

    const Settings settings;
    const std::vector<Index> columns; // of theta, that move
    const Index size, stride;
    State committed, trial;

  private:
    bool prepare(const Activation<double>& activation, const Tile<double>& sample, Loss loss,
                 std::uint64_t step);
    void update_piece(Index piece, std::uint64_t step);
    void move(double length, std::uint64_t step);

    std::vector<double> roots_, z_, values_, slopes_;
    const Index pieces_; // of the triangle, equal in area
    Buffer<double> f_, u_, probe_, vectors_, products_, mirrored_, column_;
};

} // namespace rhoflow

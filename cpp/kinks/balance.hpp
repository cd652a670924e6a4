// The balance of forces on a particle that touches some kinks, which gives its velocity.
//
// Kink h adds jump_h n_h to the force on the side to which its unit normal n_h points. If the jump
// is negative the kink attracts the particle from both sides. It may then add any share of that
// force, which holds the particle on the kink. Those shares make the velocity as short as it can
// be, which is a least-squares problem with bounds. If the jump is positive the kink repels, and
// the particle counts as being on the side toward which it moves.
#pragma once

#include "kinks/basis.hpp"

namespace rhoflow {

class Balance {
  public:
    // One kink that the particle touches.
    struct Touch {
        Index kink;
        double jump;
        bool open, held; // whether its gate is open, and whether it holds the particle
        // Its force along the normal: 0 if shut, the jump if open, and between the two if held.
        double force = 0;
    };

    // A speed below this share of the forces is rounding error.
    static constexpr double rounding = 1e-13;

    // Removes all kinks, for a new problem with vectors of `dim` entries.
    void clear(Index dim) { dim_ = dim, touches.clear(), normals_.clear(); }
    // Adds a kink. Its `open` and `held` are a first guess. If a repelling kink allows a solution
    // on either side, the guess decides between them.
    void add(const Touch& touch, const double* unit_normal) {
        touches.push_back(touch);
        normals_.insert(normals_.end(), unit_normal, unit_normal + dim_);
    }
    const double* normal(Index h) const { return &normals_[h * dim_]; }

    // Sets the three results below. `force` (dim) is the force on the particle with all these gates
    // shut. `chatters` says that Euler's method would keep crossing all these kinks for as long as
    // the particle does not move, even if none of them holds it.
    void solve(const double* force, bool chatters);

    std::vector<Touch> touches;
    std::vector<double> velocity; // (dim)
    std::vector<Index>
        held; // the indices in `touches` of the held kinks, whose normals are independent

  private:
    // In units of `tolerance_`: the least speed across a kink that is believed, the least jump that
    // is, and the least gain in speed that counts as an escape.
    static constexpr double least_speed = 2, least_jump = 4, least_escape = 100;

    bool attracts(const Touch& touch) const { return touch.jump < -least_jump * tolerance_; }
    void choose_repelling_sides();
    void minimise();
    bool move_held_forces();
    void look_for_escapes(bool is_stuck);

    Index dim_ = 0;
    const double* force_ = nullptr;
    double tolerance_ = 0;        // the rounding error of a speed
    std::vector<double> normals_; // (touches, dim)
    std::vector<double> wanted_;  // the held kinks' forces that would stop all motion across them
    Basis basis_;                 // for the held kinks' normals
};

} // namespace rhoflow

// The velocity of a particle that touches some kinks.
//
// Kink h adds jump_h n_h to the force on the side to which its normal n_h points. Where the jump is
// negative the kink attracts, and may add any share of it, which holds the particle on the kink.
// Those shares make the velocity as short as it can be: a least-squares problem with bounds. Where
// the jump is positive the kink repels, and the particle is on the side to which it then moves.
#pragma once

#include "kinks/basis.hpp"

namespace rhoflow {

class Balance {
  public:
    struct Touch {
        Index kink;
        double jump;
        bool open, held;
        double force = 0; // along the normal: 0, the jump, or if it is held something between
    };

    // Speeds below this share of the forces are rounding.
    static constexpr double rounding = 1e-13;

    void clear(Index dim) { dim_ = dim, touches.clear(), normals_.clear(); }
    // `open` and `held` are a first guess. For a kink that repels, it decides between solutions.
    void add(const Touch& touch, const double* unit_normal) {
        touches.push_back(touch);
        normals_.insert(normals_.end(), unit_normal, unit_normal + dim_);
    }
    const double* normal(Index h) const { return &normals_[h * dim_]; }

    // `force` is the particle's with all these gates shut. `chatters` says that it stays near all
    // of them for as long as it does not move, even if none holds it.
    void solve(const double* force, bool chatters);

    std::vector<Touch> touches;
    std::vector<double> velocity;
    std::vector<Index> held; // places in `touches`, whose normals are independent

  private:
    bool attracts(const Touch& touch) const { return touch.jump < -4 * tolerance_; }
    void follow_own_direction();
    void minimise();
    bool move_held_forces();
    void look_for_escapes(bool among_all);

    Index dim_ = 0;
    const double* force_ = nullptr;
    double tolerance_ = 0;
    std::vector<double> normals_, wanted_;
    Basis basis_;
};

} // namespace rhoflow

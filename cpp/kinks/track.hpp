// One particle's share of a step, from which its crossings of kinks are found.
#pragma once

#include "kinks/kinked_field.hpp"
#include "kinks/quartic.hpp"

namespace rhoflow {

// One particle's inner weights over a step, as polynomials in the share s of the step.
class Track {
  public:
    // The step starts at y. `blur` is the share of the weights' size within which a particle counts
    // as being on a kink.
    Track(const KinkedField& field, const Buffer<double>& y, const PathStep<double>& step,
          double blur);

    // Makes this the particle that the other members describe.
    void load(Index particle);
    // Writes the inner weights at s, or their derivative with respect to time there.
    void position(double s, double* w) const;
    void velocity(double s, double* v) const;
    // Returns w . x + b - knot, signed so that it is positive on the side that the gate is set for.
    Quartic clearance(Index kink) const;
    // The distance from a kink that counts as 0 at s. Times |x|, it is the same for a clearance.
    double slack(double s) const { return blur_ * (start_size + s * chord_size); }

    Index particle = -1;
    std::vector<double> a;                 // the outer weights at the step's end
    double start_size = 0, chord_size = 0; // the lengths of the inner weights and of their chord
    const PathStep<double>& step;

  private:
    const double* term(int which) const { return &terms_[which * field_.inputs]; }

    const KinkedField& field_;
    const Buffer<double>& y_;
    const double blur_;
    std::vector<double> terms_; // (5, inputs): the start, the chord and the three bends
};

} // namespace rhoflow

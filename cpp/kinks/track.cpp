#include "kinks/track.hpp"

namespace rhoflow {

Track::Track(const KinkedField& field, const Buffer<double>& y, const PathStep<double>& step,
             double blur)
    : a(field.cloud.shape.outputs), step(step), field_(field), y_(y), blur_(blur),
      terms_(5 * field.inputs) {}

void Track::load(Index chosen) {
    if (std::exchange(particle, chosen) == chosen) return;
    const Buffer<double>* terms[] = {&y_, &step.chord, step.bends, step.bends + 1, step.bends + 2};
    for (int which = 0; which < 5; ++which)
        field_.read(*terms[which], particle, field_.inner_columns, &terms_[which * field_.inputs]);
    field_.read(step.end, particle, {0, Index(a.size())}, a.data());
    start_size = length_of(term(0), field_.inputs), chord_size = length_of(term(1), field_.inputs);
}

void Track::position(double s, double* w) const {
    for (Index k = 0; k < field_.inputs; ++k)
        w[k] = Quartic::of_step(term(0)[k], term(1)[k], term(2)[k], term(3)[k], term(4)[k])(s);
}

void Track::velocity(double s, double* v) const {
    for (Index k = 0; k < field_.inputs; ++k)
        v[k] = Quartic::of_step(0, term(1)[k], term(2)[k], term(3)[k], term(4)[k]).slope(s) /
               step.length;
}

Quartic Track::clearance(Index kink) const {
    const double* x = field_.x(field_.sample_of(kink));
    const double side = field_.is_open(particle, kink) ? 1 : -1;
    const auto along = [&](int which) { return side * dot(x, term(which), field_.inputs); };
    return Quartic::of_step(side * field_.gap(kink, term(0)), along(1), along(2), along(3),
                            along(4));
}

} // namespace rhoflow

// Finds where held kinks release their particles during a step.
#include "kinks/kink_events.hpp"

namespace rhoflow {

namespace {

// The replay of a release removes the leading term of its error, so the tolerance is this much
// wider.
constexpr double release_leniency = 4;
// A step is cut at this share of the delay that would just meet the tolerance.
constexpr double deadline_safety = 0.7;

} // namespace

// The force of a particle's held kink number j lies between 0 and the kink's jump, which is
// negative. Returns its distances from those two bounds. The kink releases the particle when either
// reaches 0.
std::array<double, 2> KinkEvents::margins_of(Index particle, Index j, const double* a) const {
    const Contact& contact = field_.contact(particle);
    const double jump =
        field_.force_jump(a, field_.regime().held[particle][j]) * contact.lengths[j];
    return {-contact.forces[j], contact.forces[j] - jump};
}

// Adds to a particle's outlook whether and when a held kink released it. A particle leaves a kink
// with no speed at first, so the error of a late release is proportional to the square of the
// delay.
void KinkEvents::find_release(const Context& context, Index particle, Track& track,
                              Replay& replay) {
    Outlook& outlook = outlooks_[particle];
    outlook.release = INFINITY;
    if (field_.regime().held[particle].empty() && !outlook.is_crowded) return;
    const double now = context.step.kept_share;
    // Records a release that began at the share `since` of the step, and has reached this speed.
    const auto note = [&](double speed, double since) {
        track.load(particle);
        const double missed =
            speed * std::ranges::max(field_.root_rates) * (now - since) * context.step.length / 2;
        const double longest =
            longest_replay / (context.allowance.spectral_radius * context.step.length);
        const double replayed = std::min((now - since) / 2, longest);
        const double allowed = (replayed < longest ? release_leniency : 1) *
                               context.allowance.tolerance * natural_distance(context, track);
        outlook.release = std::min(outlook.release, now - replayed);
        if (missed <= allowed) return;
        const double deadline =
            since + (now - since) * deadline_safety * std::sqrt(allowed / missed);
        outlook.deadline = std::min(outlook.deadline, deadline);
    };

    const Contact& contact = field_.contact(particle);
    // A kink whose normal has come to depend on the others' is released at once.
    if (contact.basis.size() < Index(field_.regime().held[particle].size())) return note(0, now);
    field_.read(context.step.end, particle, {0, Index(track.a.size())}, track.a.data());
    for (Index j = 0; j < std::min(contact.basis.size(), Index(first_margins_[particle].size()));
         ++j) {
        const std::array<double, 2> margins = margins_of(particle, j, track.a.data());
        for (int bound = 0; bound < 2; ++bound) {
            if (margins[bound] > Balance::rounding * margins[1 - bound]) continue;
            const double first = first_margins_[particle][j][bound];
            const double excess = std::max(-margins[bound], 0.0);
            // The margin is taken to have fallen linearly from `first` to -excess.
            note(excess, first > 0 ? now * first / (first + excess) : 0);
        }
    }
    if (!outlook.is_crowded || outlook.release <= now) return;
    // An escape across several touched kinks has no margin that tells when it began, so the step is
    // halved until the escape is within tolerance.
    track.load(particle);
    const double speed = replay.escape_speed(track);
    if (speed == 0) return;
    const double before = outlook.deadline;
    note(speed, 0);
    if (outlook.deadline < before) outlook.deadline = std::min(before, now / 2);
}

} // namespace rhoflow

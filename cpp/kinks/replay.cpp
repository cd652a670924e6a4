#include "kinks/replay.hpp"

namespace rhoflow {

namespace {

// A particle touches a kink within this many slacks, since a crossing is noticed only beyond one.
constexpr double touching_slacks = 3;
// A change in velocity is believed if it is this many times the balance's rounding error.
constexpr double least_escape = 1000;

} // namespace

Replay::Replay(KinkedField& field, bool has_dead_region)
    : w(field.inputs), field_(field), has_dead_region_(has_dead_region), inputs_(field.inputs),
      velocity_(inputs_), force_(inputs_), unit_(inputs_), move_(inputs_) {}

// Sets the particle's position, velocity and force at the share `from` of the step. The velocity is
// the interpolant's slope, since a stiff mode makes the field's own value noisy.
void Replay::begin(const Track& track, double from) {
    track_ = &track, slack_ = track.slack(from);
    track.position(from, w.data());
    field_.put_on_held_kinks(track.particle, w.data(), scratch_);
    track.velocity((from + track.step.kept_share) / 2, velocity_.data());
    for (Index k = 0; k < inputs_; ++k)
        velocity_[k] = field_.root_rates[k] > 0 ? velocity_[k] / field_.root_rates[k] : 0;
    field_.make_tangent(w.data(), velocity_.data());
    const Contact& contact = field_.contact(track.particle);
    contact.basis.project_out(velocity_.data());
    force_ = velocity_;
    for (Index j = 0; j < contact.basis.size(); ++j) {
        const Index kink = field_.regime().held[track.particle][j];
        field_.normal(field_.sample_of(kink), w.data(), unit_.data());
        add_multiple(-contact.forces[j], unit_.data(), inputs_, force_.data());
    }
}

// Lists the kinks that the particle may meet before it has moved this far.
void Replay::find_nearby(double reach) {
    reach_ = reach;
    const std::vector<Index>& held = field_.regime().held[track_->particle];
    nearby_ = held;
    const double distance = reach + touching_slacks * slack_;
    for (Index s = 0, kink = 0; s < field_.samples.count; ++s) {
        const double z = dot(field_.x(s), w.data(), inputs_);
        for (const double knot : field_.hinges.knots) {
            if (std::abs(z - knot) <= distance * field_.x_lengths[s] &&
                std::ranges::find(held, kink) == held.end())
                nearby_.push_back(kink);
            ++kink;
        }
    }
}

// Gives `balance_` the kinks that the particle touches, and takes the jumps of the open ones out of
// `force_`.
void Replay::gather_touches(Index trigger) {
    const Index particle = track_->particle;
    const std::vector<Index>& held = field_.regime().held[particle];
    const Contact& contact = field_.contact(particle);
    const double least_speed = Balance::rounding * length_of(force_.data(), inputs_);
    balance_.clear(inputs_);
    for (const Index kink : nearby_) {
        const Index sample = field_.sample_of(kink);
        const auto place = std::size_t(std::ranges::find(held, kink) - held.begin());
        const bool is_held = place < held.size();
        const double limit = touching_slacks * slack_ * field_.x_lengths[sample];
        if (!is_held && kink != trigger && std::abs(field_.gap(kink, w.data())) > limit) continue;
        const double length = field_.normal(sample, w.data(), unit_.data());
        if (length == 0) continue;
        const double jump = field_.force_jump(track_->a.data(), kink) * length;
        const bool was_open = field_.is_open(particle, kink);
        if (was_open) add_multiple(-jump, unit_.data(), inputs_, force_.data());
        // The first guess is that the particle goes on as it came. If a kink that held it has begun
        // to repel it, both sides are solutions, and it takes the one on which Euler's method
        // spends more time.
        const double speed = dot(unit_.data(), velocity_.data(), inputs_);
        bool open = std::abs(speed) > least_speed ? speed > 0 : was_open;
        if (is_held)
            open = jump > 0 && place < contact.forces.size() && contact.forces[place] > jump / 2;
        balance_.add({kink, jump, open, is_held}, unit_.data());
    }
}

// With no dead region to fall into, Euler's method chatters around w = 0 until it finds a way out.
bool Replay::chatters() const { return !has_dead_region_ && length_of(w.data(), inputs_) == 0; }

// Makes the solved balance the particle's regime, force and velocity.
void Replay::adopt_balance() {
    const Index particle = track_->particle;
    // Euler's method would chatter around w = 0 until it fell into the dead region, and stay there.
    const bool dies = has_dead_region_ && Index(balance_.held.size()) == field_.freedoms &&
                      length_of(w.data(), inputs_) == 0;
    if (dies) {
        field_.reset(particle, w.data());
        std::ranges::fill(velocity_, 0);
        return;
    }
    for (std::size_t h = 0; h < balance_.touches.size(); ++h) {
        const Balance::Touch& touch = balance_.touches[h];
        field_.set_open(particle, touch.kink, touch.open);
        if (touch.open) add_multiple(touch.jump, balance_.normal(h), inputs_, force_.data());
    }
    held_.clear();
    for (const Index h : balance_.held) held_.push_back(balance_.touches[h].kink);
    if (held_ != field_.regime().held[particle]) field_.hold(particle, held_, w.data());
    field_.put_on_held_kinks(particle, w.data(), scratch_);
    velocity_ = balance_.velocity;
    if (Index(held_.size()) == field_.freedoms) std::ranges::fill(velocity_, 0);
}

void Replay::run(const Track& track, double from, Index trigger) {
    begin(track, from);
    double remaining = (track.step.kept_share - from) * track.step.length;
    const auto find_move = [&] {
        for (Index k = 0; k < inputs_; ++k) move_[k] = field_.root_rates[k] * velocity_[k];
        return length_of(move_.data(), inputs_);
    };
    const auto time_to = [&](Index kink) {
        return -field_.gap(kink, w.data()) /
               dot(field_.x(field_.sample_of(kink)), move_.data(), inputs_);
    };
    double speed = find_move();
    if (trigger >= 0) { // the crossing was noticed one slack late, so go back to the kink itself
        const double time = time_to(trigger);
        if (std::abs(time) <= std::min(from * track.step.length, remaining))
            add_multiple(time, move_.data(), inputs_, w.data()), remaining -= time;
    }
    find_nearby(2 * remaining * speed);
    if (trigger >= 0 && std::ranges::find(nearby_, trigger) == nearby_.end())
        nearby_.push_back(trigger);

    const bool all_move = field_.freedoms == inputs_;
    // The limit on the number of legs only guards against a cycle that rounding could cause.
    for (Index legs = 0; legs < 8 * field_.kink_count + 64; ++legs) {
        if (all_move && length_of(w.data(), inputs_) <= touching_slacks * slack_)
            std::ranges::fill(w, 0);
        gather_touches(trigger);
        balance_.solve(force_.data(), chatters());
        adopt_balance();
        speed = find_move();
        if (speed == 0) return;
        if (remaining * speed > reach_) find_nearby(2 * remaining * speed);

        // This leg ends at the first kink in its way, or when the time runs out.
        double time = remaining;
        trigger = -1;
        for (const Index kink : nearby_) {
            const double side = field_.is_open(track.particle, kink) ? 1 : -1;
            const double* x = field_.x(field_.sample_of(kink));
            if (!(side * dot(x, move_.data(), inputs_) < 0)) continue;
            const double until = std::max(time_to(kink), 0.0);
            const auto is_touched = [&](const Balance::Touch& touch) { return touch.kink == kink; };
            if (until < time && std::ranges::none_of(balance_.touches, is_touched))
                time = until, trigger = kink;
        }
        add_multiple(time, move_.data(), inputs_, w.data());
        if (trigger < 0) return;
        remaining -= time, reach_ -= time * speed;
        slack_ += Balance::rounding * time * speed;
    }
}

double Replay::escape_speed(const Track& track) {
    begin(track, track.step.kept_share);
    find_nearby(0);
    gather_touches(-1);
    double forces = length_of(force_.data(), inputs_);
    for (const Balance::Touch& touch : balance_.touches) forces += std::abs(touch.jump);
    balance_.solve(force_.data(), chatters());
    add_multiple(-1, balance_.velocity.data(), inputs_, velocity_.data());
    const double speed = length_of(velocity_.data(), inputs_);
    return speed > least_escape * Balance::rounding * forces ? speed : 0;
}

// The dead region is the cone of weights with w . x <= 0 for every sample. It holds more than the
// origin if minus the sum of the normals has a nonzero projection on it. That projection is the
// velocity that balances this force against kinks that are too strong ever to give way.
bool has_dead_region(const KinkedField& field) {
    const Hinges& hinges = field.hinges;
    if (hinges.slope != 0 || hinges.knots != std::vector{0.0} || field.freedoms != field.inputs)
        return false;
    if (field.cloud.shape.bias) return true;
    constexpr double strength = 1e3; // each kink's jump, over the largest that the sum can be
    constexpr double least_projection = 1e-6; // well above the balance's rounding error
    Balance balance;
    balance.clear(field.inputs);
    std::vector<double> unit(field.inputs), force(field.inputs);
    const auto count = double(field.samples.count);
    for (Index s = 0; s < field.samples.count; ++s) {
        if (field.normal(s, nullptr, unit.data()) == 0) continue;
        balance.add({s, -strength * count, false, false}, unit.data());
        add_multiple(-1, unit.data(), field.inputs, force.data());
    }
    balance.solve(force.data(), /*chatters=*/false);
    return length_of(balance.velocity.data(), field.inputs) > least_projection;
}

} // namespace rhoflow

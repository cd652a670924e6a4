#include "kinks/balance.hpp"

#include <algorithm>

namespace rhoflow {

void Balance::solve(const double* force, bool chatters) {
    force_ = force;
    double forces = length_of(force, dim_);
    for (const Touch& touch : touches) forces += std::abs(touch.jump);
    tolerance_ = rounding * forces;
    choose_repelling_sides();
    const bool is_stuck = chatters && length_of(velocity.data(), dim_) <= least_escape * tolerance_;
    if (is_stuck || (!held.empty() && touches.size() > held.size())) look_for_escapes(is_stuck);
}

// Puts the particle on the side of each repelling kink toward which it moves, and solves again
// until no side changes. Each round lengthens the velocity, so the rounds come to an end.
void Balance::choose_repelling_sides() {
    for (std::size_t round = 0; round <= touches.size() + 8; ++round) {
        minimise();
        bool changed = false;
        for (std::size_t h = 0; h < touches.size(); ++h) {
            if (attracts(touches[h])) continue;
            const double speed = dot(normal(h), velocity.data(), dim_);
            if (std::abs(speed) > least_speed * tolerance_ && (speed > 0) != touches[h].open)
                touches[h].open = speed > 0, changed = true;
        }
        if (!changed) return;
    }
    minimise();
}

// Minimises the speed over the attracting kinks' forces, by the active-set method of Stark and
// Parker.
void Balance::minimise() {
    held.clear(), basis_.clear(dim_);
    for (std::size_t h = 0; h < touches.size(); ++h) {
        Touch& touch = touches[h];
        touch.held = touch.held && attracts(touch) && basis_.add(normal(h));
        touch.force = touch.held ? touch.jump / 2 : touch.open ? touch.jump : 0;
        if (touch.held) held.push_back(h), touch.open = false;
    }
    for (std::size_t round = 0;; ++round) {
        while (!move_held_forces()) {
        }
        if (round > 4 * touches.size()) return; // only rounding could make it cycle
        // Of the attracting kinks that the particle moves back across, the fastest becomes held.
        Index entering = -1;
        double fastest = least_speed * tolerance_;
        for (std::size_t h = 0; h < touches.size(); ++h) {
            if (touches[h].held || !attracts(touches[h])) continue;
            const double speed = dot(normal(h), velocity.data(), dim_) * (touches[h].open ? -1 : 1);
            if (speed > fastest) fastest = speed, entering = h;
        }
        if (entering < 0 || !basis_.add(normal(entering))) return;
        touches[entering].held = true, touches[entering].open = false;
        held.push_back(entering);
    }
}

// Moves the held kinks' forces toward those that stop all motion across them. If one force meets
// its bound on the way, that kink releases the particle, and the result is false.
bool Balance::move_held_forces() {
    velocity.assign(force_, force_ + dim_);
    for (std::size_t h = 0; h < touches.size(); ++h)
        if (touches[h].open) add_multiple(touches[h].jump, normal(h), dim_, velocity.data());
    wanted_.resize(held.size());
    basis_.cancel(velocity.data(), wanted_.data());

    Index blocked = -1;
    double share = 1;
    for (std::size_t j = 0; j < held.size(); ++j) {
        const Touch& touch = touches[held[j]];
        const bool opens = wanted_[j] < touch.jump + tolerance_;
        if (!opens && wanted_[j] < -tolerance_) continue;
        const double room = std::abs((opens ? touch.jump : 0) - touch.force);
        const double needed = std::abs(wanted_[j] - touch.force);
        const double reached = room < needed ? room / needed : 1;
        if (blocked < 0 || reached < share) blocked = j, share = reached;
    }
    for (std::size_t j = 0; j < held.size(); ++j)
        touches[held[j]].force += share * (wanted_[j] - touches[held[j]].force);
    if (blocked < 0) return true;

    Touch& freed = touches[held[blocked]];
    freed.held = false, freed.open = wanted_[blocked] < freed.jump + tolerance_;
    freed.force = freed.open ? freed.jump : 0;
    held.erase(held.begin() + blocked);
    basis_.clear(dim_);
    for (const Index h : held) basis_.add(normal(h));
    return false;
}

// Looks for a choice of sides on which the particle moves faster.
//
// A repelling kink whose normal lies in the span of the held kinks' normals is touched for as long
// as they are. A duplicate sample gives such a kink, and at w = 0 every kink is one. Euler's method
// chatters across it, and so finds any way out that either of its sides offers. If the particle
// `is_stuck`, that goes for every repelling kink. Trying all sides of all kinks would take
// exponential time, so this tries only the sides that lie along and against the normals of the few
// with the largest jumps.
void Balance::look_for_escapes(bool is_stuck) {
    constexpr std::size_t most_directions = 8;
    std::vector<Index> pinned;
    std::vector<double> rest(dim_);
    for (std::size_t h = 0; h < touches.size(); ++h) {
        if (!(touches[h].jump > least_jump * tolerance_)) continue;
        std::copy_n(normal(h), dim_, rest.data());
        basis_.project_out(rest.data());
        if (is_stuck || length_of(rest.data(), dim_) <= Basis::least_independence)
            pinned.push_back(h);
    }
    if (pinned.empty()) return;
    std::ranges::stable_sort(pinned, std::greater{}, [&](Index h) { return touches[h].jump; });

    std::vector<Touch> best = touches;
    double fastest = length_of(velocity.data(), dim_);
    for (std::size_t tried = 0; tried < std::min(pinned.size(), most_directions); ++tried)
        for (const double side : {1.0, -1.0}) {
            for (const Index h : pinned)
                touches[h].open = side * dot(normal(h), normal(pinned[tried]), dim_) > 0;
            choose_repelling_sides();
            const double speed = length_of(velocity.data(), dim_);
            if (speed > fastest + least_escape * tolerance_) fastest = speed, best = touches;
        }
    touches = best;
    minimise();
}

} // namespace rhoflow

// Finds where particles cross kinks during a step.
#include "dense/panels.hpp"
#include "kinks/kink_events.hpp"

namespace rhoflow {

namespace {

constexpr Index most_lanes = 8 * sizeof(GateBits);

// The results of a block's scan. Each thread keeps this memory from step to step.
thread_local struct {
    std::vector<GateBits> bits;              // for each kink, the lanes that may cross it
    std::vector<Index> suspects[most_lanes]; // for each lane, the kinks that it may cross
} scan_memory;

} // namespace

// Sets the outlooks of one block's particles from their crossings. A SIMD scan rules out all but a
// few kinks, and those suspects are then examined one by one.
void KinkEvents::find_crossings(const Context& context, Index block, Track& track) {
    constexpr Index run = 96; // the number of samples that are scanned at once
    const Cloud<double>& cloud = field_.cloud;
    const PathStep<double>& step = context.step;
    const Index lanes = cloud.block_size, used = std::min(lanes, cloud.shape.width - block * lanes);
    const Index first = field_.place(block * lanes, field_.inner_columns.begin);

    // A margin bounds how far a particle strays from the straight line between the step's ends. The
    // interpolant strays by s (1 - s) <= 1/4 times the sum of the bends' absolute values.
    alignas(64) double margins[most_lanes] = {}, sizes[most_lanes] = {},
                       scratch[2 * run * most_lanes];
    for (Index at = first; at < first + field_.inputs * lanes; at += lanes)
        for (Index lane = 0; lane < lanes; ++lane) {
            const Index i = at + lane;
            const double stray = std::abs(step.bends[0][i]) + std::abs(step.bends[1][i]) +
                                 std::abs(step.bends[2][i]);
            // On the sphere, the end has been moved off the polynomial.
            const double moved = std::abs(step.end[i] - context.y[i] - step.chord[i]);
            const double size = std::abs(context.y[i]) + std::abs(step.chord[i]);
            margins[lane] += (stray / 4 + moved) * (stray / 4 + moved), sizes[lane] += size * size;
        }
    for (Index lane = 0; lane < lanes; ++lane)
        margins[lane] = std::sqrt(margins[lane]) + 4 * blur * std::sqrt(sizes[lane]);

    std::vector<GateBits>& bits = scan_memory.bits;
    std::vector<Index>* suspects = scan_memory.suspects;
    bits.resize(run * field_.knot_count);
    for (Index lane = 0; lane < lanes; ++lane) suspects[lane].clear();
    const KinkScan scan{
        field_.samples.x,  field_.samples.x_stride, field_.inputs, field_.x_lengths.data(),
        &context.y[first], &step.end[first],        margins};
    for (Index sample = 0; sample < field_.samples.count; sample += run) {
        const Index end = std::min(sample + run, field_.samples.count);
        flow_kernels().scan_kinks(scan, field_.gates(), block, {sample, end}, scratch, bits.data());
        for (Index k = 0; k < (end - sample) * field_.knot_count; ++k)
            for (unsigned left = bits[k]; left != 0; left &= left - 1)
                suspects[std::countr_zero(left)].push_back(sample * field_.knot_count + k);
    }
    for (Index lane = 0; lane < used; ++lane) {
        const Index particle = block * lanes + lane;
        const std::vector<Index>& held = field_.regime().held[particle];
        outlooks_[particle] = {INFINITY, -1, INFINITY, INFINITY, false};
        if (sizes[lane] == 0)
            outlooks_[particle].is_crowded = !held.empty() || may_leave_origin(particle);
        std::erase_if(suspects[lane],
                      [&](Index kink) { return std::ranges::find(held, kink) != held.end(); });
        if (suspects[lane].empty()) continue;
        track.load(particle);
        time_crossings(context, track, suspects[lane]);
    }
}

// Whether a particle that is at w = 0 may leave it. One that began there keeps the slope on the
// kinks' left for good, and so does one that can die.
bool KinkEvents::may_leave_origin(Index particle) const {
    if (has_dead_region_) return false;
    for (Index column = field_.inner_columns.begin; column < field_.inner_columns.end; ++column)
        if (field_.cloud.theta[field_.place(particle, column)] != 0) return true;
    return false;
}

// Finds when the track's particle crosses each suspect kink, and how long after that the step may
// end.
void KinkEvents::time_crossings(const Context& context, Track& track,
                                const std::vector<Index>& suspects) {
    struct Crossing {
        Index kink;
        double time;
        Quartic clearance;
    };
    thread_local std::vector<Crossing> crossings;
    crossings.clear();
    Outlook& outlook = outlooks_[track.particle];
    for (const Index kink : suspects) {
        const double x_length = field_.x_lengths[field_.sample_of(kink)];
        Quartic clearance = track.clearance(kink);
        const double slack = track.slack(1) * x_length;
        if (x_length > 0 && std::abs(clearance(0)) <= slack && std::abs(clearance(1)) <= slack)
            outlook.is_crowded |= !field_.regime().held[track.particle].empty();
        // To cross, it must go one slack beyond the kink, or beyond where it began if that was
        // already on the wrong side.
        clearance.powers[0] = std::max(clearance.powers[0], 0.0) + track.slack(0) * x_length;
        clearance.powers[1] += slack - track.slack(0) * x_length;
        if (const auto time = clearance.first_root()) crossings.push_back({kink, *time, clearance});
    }
    if (crossings.empty()) return;

    // During a delay, the jump in the velocity moves the particle, and the forces respond to that
    // move at the flow's fastest rate. The replay includes the move, but misses the response.
    const double length = context.step.length, distance = natural_distance(context, track);
    const double relative_speed = track.chord_size / (length * distance);
    const double rate = std::max(context.allowance.spectral_radius, relative_speed);
    const double fastest_root = std::ranges::max(field_.root_rates);
    for (const Crossing& crossing : crossings) {
        if (crossing.time < outlook.crossing)
            outlook.crossing = crossing.time, outlook.kink = crossing.kink;
        const double jump = std::abs(field_.force_jump(track.a.data(), crossing.kink)) *
                            fastest_root * fastest_root *
                            field_.x_lengths[field_.sample_of(crossing.kink)];
        // Even without a jump, the sample's own prediction has gone on along the wrong piece.
        const double drift = jump / distance + relative_speed / double(field_.samples.count);
        const double allowed = context.allowance.tolerance / double(crossings.size());
        double delay = std::min(std::sqrt(allowed / (drift * rate)),
                                std::max(longest_replay / rate, blur / drift)) /
                       length;
        // The replay's straight legs cannot follow a particle that turns back, so the delay is
        // halved until the particle is still moving across the kink at its end.
        constexpr int most_halvings = 30;
        for (int halvings = 0; halvings < most_halvings; ++halvings, delay /= 2)
            if (crossing.clearance.slope(std::min(crossing.time + delay, 1.0)) <= 0) break;
        outlook.deadline = std::min(outlook.deadline, crossing.time + delay);
    }
}

} // namespace rhoflow

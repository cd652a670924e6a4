#include "kinks/kink_events.hpp"

#include "dense/panels.hpp"

namespace rhoflow {

namespace {

// A particle is on a kink within this share of its size, which allows for the steps' rounding.
constexpr double blur = 2e-13;
// The replay holds the forces fixed, which they are for this many of the flow's shortest times.
constexpr double longest_replay = 0.5;
// The replay of a release removes the leading term of its error, which allows this much more.
constexpr double release_leniency = 4;
// A particle that shrinks below this is set to 0, before its squares underflow.
constexpr double least_size = 1e-130;

constexpr Index most_lanes = 8 * sizeof(GateBits);
thread_local struct {
    std::vector<GateBits> bits;
    std::vector<Index> suspects[most_lanes];
} scan_memory;

// A held kink's force lies between its jump, which is negative, and 0.
std::array<double, 2> margins_of(const KinkedField& field, Index particle, Index j,
                                 const double* a) {
    const Contact& contact = field.contact(particle);
    const double jump = field.pull(a, field.regime().held[particle][j]) * contact.lengths[j];
    return {-contact.forces[j], contact.forces[j] - jump};
}

} // namespace

KinkEvents::KinkEvents(KinkedField& field)
    : regime_before(field.regime()), field_(field), has_dead_region_(has_dead_region(field)),
      outlooks_(field.cloud.shape.width), first_margins_(field.cloud.shape.width) {
    typical_x_ = length_of(field.x_lengths.data(), field.samples.count) /
                 std::sqrt(double(field.samples.count));
    total_weight_ =
        sum_of(field.cloud.shape.width, [&](Index i) { return field.cloud.scaled_masses[i]; });
}

void KinkEvents::begin_step(const Buffer<double>& y) {
    field_.find_residuals();
    const Regime& regime = field_.regime();
    const Index outputs = field_.cloud.shape.outputs, block = field_.cloud.block_size;
    parallel_for(field_.cloud.blocks, double(field_.kink_count / 8 + 50 * block), [&](Range own) {
        std::copy(&regime.gates[0] + own.begin * field_.kink_count,
                  &regime.gates[0] + own.end * field_.kink_count,
                  &regime_before.gates[own.begin * field_.kink_count]);
        std::vector<double> a(outputs);
        for (Index i = own.begin * block; i < std::min(own.end * block, Index(outlooks_.size()));
             ++i) {
            regime_before.held[i] = regime.held[i];
            first_margins_[i].clear();
            if (!regime.held[i].empty()) field_.read(y, i, {0, outputs}, a.data());
            for (Index j = 0; j < field_.contact(i).basis.size(); ++j)
                first_margins_[i].push_back(margins_of(field_, i, j, a.data()));
        }
    });
}

// Calls body(particle, track, replay). Threads take whole blocks, whose gates share their words.
template <class Body>
void KinkEvents::for_each_particle(const Context& context, double work, Body body) {
    const Cloud<double>& cloud = field_.cloud;
    parallel_for(cloud.blocks, work / double(cloud.blocks), [&](Range own) {
        Track track(field_, context.y, context.step, blur);
        Replay replay(field_, has_dead_region_);
        const Index end = std::min(own.end * cloud.block_size, cloud.shape.width);
        for (Index i = own.begin * cloud.block_size; i < end; ++i) body(i, track, replay);
    });
}

double KinkEvents::earliest(double Outlook::* time) const {
    double first = INFINITY;
    for (const Outlook& outlook : outlooks_) first = std::min(first, outlook.*time);
    return first;
}

bool KinkEvents::settle(const Buffer<double>& y, PathStep<double>& step,
                        const Allowance& allowance) {
    const Context context{y, step, allowance};
    const Cloud<double>& cloud = field_.cloud;
    field_.find_residuals();
    parallel_for(cloud.blocks, field_.evaluation_work / double(cloud.blocks), [&](Range own) {
        Track track(field_, y, step, blur);
        for (Index block = own.begin; block < own.end; ++block)
            find_crossings(context, block, track);
    });
    for (bool releases_known = false;; releases_known = true) {
        const double deadline = earliest(&Outlook::deadline);
        if (deadline < step.kept_share && !allowance.may_cut) {
            step.kept_share = deadline;
            return false;
        }
        if (deadline < step.kept_share) {
            cut(context, deadline);
        } else if (releases_known) {
            break;
        }
        for_each_particle(context, 100.0 * double(cloud.shape.width),
                          [&](Index i, Track& track, Replay& replay) {
                              find_release(context, i, track, replay);
                          });
    }
    correct(context);
    return true;
}

void KinkEvents::cut(const Context& context, double share) {
    PathStep<double>& step = context.step;
    step.kept_share = step.corrected_from = share;
    step.interpolate(context.y, share, step.end);
    field_.constrain(step.end);
    field_.evaluate(step.end, step.end_velocity);
    field_.find_residuals();
}

// The SIMD scan clears all but a few of the block's kinks, and those are judged one by one.
void KinkEvents::find_crossings(const Context& context, Index block, Track& track) {
    constexpr Index run = 96;
    const Cloud<double>& cloud = field_.cloud;
    const PathStep<double>& step = context.step;
    const Index lanes = cloud.block_size, used = std::min(lanes, cloud.shape.width - block * lanes);
    const Index first = field_.place(block * lanes, field_.inner_rows.begin);

    // The path strays from its chord by s (1 - s) <= 1/4 times the largest of the bends' sum.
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
        judge_crossings(context, track, suspects[lane]);
    }
}

// A particle that began at w = 0 has the slope on the kinks' left for good, and a dead one too.
bool KinkEvents::may_leave_origin(Index particle) const {
    if (has_dead_region_) return false;
    for (Index row = field_.inner_rows.begin; row < field_.inner_rows.end; ++row)
        if (field_.cloud.theta[field_.place(particle, row)] != 0) return true;
    return false;
}

// A move of the inner weights is measured against their particle, and at large alpha against the
// move that would change the predictions by their own scale.
double KinkEvents::natural_distance(const Context& context, const Track& track) const {
    const Index part = field_.inner_part(track.particle);
    const double gain =
        total_weight_ * typical_x_ * length_of(track.a.data(), Index(track.a.size()));
    return std::min(context.allowance.scales[part], field_.prediction_scale / gain);
}

void KinkEvents::judge_crossings(const Context& context, Track& track,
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
        // It must go a slack beyond the kink, or beyond where it began if that was the wrong side.
        clearance.powers[0] = std::max(clearance.powers[0], 0.0) + track.slack(0) * x_length;
        clearance.powers[1] += slack - track.slack(0) * x_length;
        if (const auto time = clearance.first_root()) crossings.push_back({kink, *time, clearance});
    }
    if (crossings.empty()) return;

    // Over a delay, a jump in the velocity moves the particle, and the forces respond to that move
    // at the flow's fastest rate. The replay has the move, and misses the response.
    const double length = context.step.length, distance = natural_distance(context, track);
    const double relative_speed = track.chord_size / (length * distance);
    const double rate = std::max(context.allowance.spectral_radius, relative_speed);
    const double fastest_root = std::ranges::max(field_.root_rates);
    for (const Crossing& crossing : crossings) {
        if (crossing.time < outlook.crossing)
            outlook.crossing = crossing.time, outlook.kink = crossing.kink;
        const double jump = std::abs(field_.pull(track.a.data(), crossing.kink)) * fastest_root *
                            fastest_root * field_.x_lengths[field_.sample_of(crossing.kink)];
        // Even without a jump, the sample's own prediction has gone on along the wrong piece.
        const double drift = jump / distance + relative_speed / double(field_.samples.count);
        const double allowed = context.allowance.tolerance / double(crossings.size());
        double delay = std::min(std::sqrt(allowed / (drift * rate)),
                                std::max(longest_replay / rate, blur / drift)) /
                       length;
        // The replay's straight legs cannot follow a particle that turns back.
        for (int halvings = 0; halvings < 30; ++halvings, delay /= 2)
            if (crossing.clearance.slope(std::min(crossing.time + delay, 1.0)) <= 0) break;
        outlook.deadline = std::min(outlook.deadline, crossing.time + delay);
    }
}

// A particle leaves a kink with no speed at first, so the error of a delay goes as its square.
void KinkEvents::find_release(const Context& context, Index particle, Track& track,
                              Replay& replay) {
    Outlook& outlook = outlooks_[particle];
    outlook.release = INFINITY;
    if (field_.regime().held[particle].empty() && !outlook.is_crowded) return;
    const double now = context.step.kept_share;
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
        const double deadline = since + (now - since) * 0.7 * std::sqrt(allowed / missed);
        outlook.deadline = std::min(outlook.deadline, deadline);
    };

    const Contact& contact = field_.contact(particle);
    if (contact.basis.size() < Index(field_.regime().held[particle].size())) return note(0, now);
    field_.read(context.step.end, particle, {0, Index(track.a.size())}, track.a.data());
    for (Index j = 0; j < std::min(contact.basis.size(), Index(first_margins_[particle].size()));
         ++j) {
        const std::array<double, 2> margins = margins_of(field_, particle, j, track.a.data());
        for (int bound = 0; bound < 2; ++bound) {
            if (margins[bound] > Balance::rounding * margins[1 - bound]) continue;
            const double first = first_margins_[particle][j][bound];
            const double excess = std::max(-margins[bound], 0.0);
            note(excess, first > 0 ? now * first / (first + excess) : 0);
        }
    }
    if (!outlook.is_crowded || outlook.release <= now) return;
    // An escape across a crowd of kinks has no margin to tell when it began, so the step is halved.
    track.load(particle);
    const double speed = replay.escape_speed(track);
    if (speed == 0) return;
    const double before = outlook.deadline;
    note(speed, 0);
    if (outlook.deadline < before) outlook.deadline = std::min(before, now / 2);
}

void KinkEvents::correct(const Context& context) {
    PathStep<double>& step = context.step;
    const Cloud<double>& cloud = field_.cloud;
    const auto has_vanished = [&](Index i) {
        return context.allowance.scales[i] < least_size && !field_.motion.radius &&
               field_.motion.decay[part_a] + field_.motion.decay[part_w] +
                       field_.motion.decay[part_b] >
                   0;
    };
    const auto start_of = [&](Index i) {
        if (has_vanished(i)) return step.kept_share;
        return std::min(outlooks_[i].crossing, outlooks_[i].release);
    };
    Index count = 0;
    for (Index i = 0; i < cloud.shape.width; ++i) {
        if (start_of(i) <= step.kept_share) ++count;
        step.corrected_from = std::min(step.corrected_from, start_of(i));
    }
    if (count == 0) return;

    step.correction.assign(step.end);
    const auto work = double(count * (field_.kink_count * field_.inputs * 2 + 3000));
    for_each_particle(context, work, [&](Index i, Track& track, Replay& replay) {
        if (start_of(i) > step.kept_share) return;
        if (has_vanished(i)) {
            for (Index row = 0; row < cloud.shape.parameters(); ++row)
                if (field_.motion.rate[cloud.shape.part_of(row)] > 0)
                    step.end[field_.place(i, row)] = 0;
            field_.read(step.end, i, field_.inner_rows, replay.w.data());
            return field_.reset(i, replay.w.data());
        }
        const Outlook& outlook = outlooks_[i];
        track.load(i);
        replay.run(track, start_of(i), outlook.crossing <= outlook.release ? outlook.kink : -1);
        field_.write(replay.w.data(), i, field_.inner_rows, step.end);
    });
    field_.constrain(step.end);
    for_each_entry(step.end, [change = step.correction.data(), end = step.end.data()](Index i) {
        change[i] = end[i] - change[i];
    });
    field_.evaluate(step.end, step.end_velocity);
}

} // namespace rhoflow

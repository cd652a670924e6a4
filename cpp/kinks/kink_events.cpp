// Ends a step where its events demand, and replays those that it has passed.
#include "kinks/kink_events.hpp"

namespace rhoflow {

namespace {

// A particle that shrinks below this size is set to 0, before its squares underflow.
constexpr double least_size = 1e-130;

} // namespace

KinkEvents::KinkEvents(KinkedField& field)
    : regime_before(field.regime()), field_(field), has_dead_region_(has_dead_region(field)),
      outlooks_(field.cloud.shape.width), first_margins_(field.cloud.shape.width) {
    typical_x_ = length_of(field.x_lengths.data(), field.samples.count) /
                 std::sqrt(double(field.samples.count));
    total_scaled_mass_ =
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
                first_margins_[i].push_back(margins_of(i, j, a.data()));
        }
    });
}

// Calls body(particle, track, replay) for each particle. Threads take whole blocks, because the
// particles of a block share their words of gates.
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

double KinkEvents::earliest_deadline() const {
    double first = INFINITY;
    for (const Outlook& outlook : outlooks_) first = std::min(first, outlook.deadline);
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
    // Releases are found from the forces at the step's end, and so are found again after each cut.
    for (bool releases_known = false;; releases_known = true) {
        const double deadline = earliest_deadline();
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

// Ends the step at this share of its length, and evaluates the field there.
void KinkEvents::cut(const Context& context, double share) {
    PathStep<double>& step = context.step;
    step.kept_share = step.corrected_from = share;
    step.interpolate(context.y, share, step.end);
    field_.constrain(step.end);
    field_.evaluate(step.end, step.end_velocity);
    field_.find_residuals();
}

// The distance against which an error in a particle's inner weights is measured. It is their own
// scale or, if that is less, as at large alpha, the move that would change the predictions by their
// scale.
double KinkEvents::natural_distance(const Context& context, const Track& track) const {
    const Index part = field_.inner_part(track.particle);
    const double gain =
        total_scaled_mass_ * typical_x_ * length_of(track.a.data(), Index(track.a.size()));
    return std::min(context.allowance.scales[part], field_.prediction_scale / gain);
}

// Replays each particle that has an event before the step's end, and moves that end accordingly.
void KinkEvents::correct(const Context& context) {
    PathStep<double>& step = context.step;
    const Cloud<double>& cloud = field_.cloud;
    // Whether weight decay has shrunk the particle to nothing.
    const auto has_vanished = [&](Index i) {
        return context.allowance.scales[i] < least_size && !field_.motion.radius &&
               field_.motion.decay[part_a] + field_.motion.decay[part_w] +
                       field_.motion.decay[part_b] >
                   0;
    };
    // The share of the step from which the particle is replayed.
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
            for (Index column = 0; column < cloud.shape.parameters(); ++column)
                if (field_.motion.rate[cloud.shape.part_of(column)] > 0)
                    step.end[field_.place(i, column)] = 0;
            field_.read(step.end, i, field_.inner_columns, replay.w.data());
            return field_.reset(i, replay.w.data());
        }
        const Outlook& outlook = outlooks_[i];
        track.load(i);
        replay.run(track, start_of(i), outlook.crossing <= outlook.release ? outlook.kink : -1);
        field_.write(replay.w.data(), i, field_.inner_columns, step.end);
    });
    field_.constrain(step.end);
    for_each_entry(step.end, [change = step.correction.data(), end = step.end.data()](Index i) {
        change[i] = end[i] - change[i];
    });
    field_.evaluate(step.end, step.end_velocity);
}

} // namespace rhoflow

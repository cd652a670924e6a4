#include "kinks/kinked_field.hpp"

namespace rhoflow {

namespace {

// Two thresholds on the share of a particle's squared force that is left after its held kinks have
// cancelled the rest. Below the first, what is left is rounding error, and the particle stands
// still. Below the second, rounding has tilted it off the kinks, and it is projected again.
constexpr double rounding_share = 1e-30, cancelled_share = 1e-4;

} // namespace

KinkedField::KinkedField(const Cloud<double>& start, const Data& data,
                         const NetworkSettings& settings, Hinges given)
    : NetworkField(start, data, settings), hinges(std::move(given)), inputs(start.shape.inputs()),
      knot_count(Index(hinges.knots.size())), kink_count(data.samples * knot_count),
      inner_columns{start.shape.outputs, start.shape.parameters()},
      reader_({data}, start.shape, data.samples), samples(reader_.read(0, data.samples)),
      regime_{std::vector<GateBits>(start.blocks * kink_count),
              std::vector<std::vector<Index>>(start.shape.width)},
      gate_table_{hinges.constant, hinges.slope, hinges.knots.data(), hinges.bends.data(),
                  knot_count,      data.samples, regime_.gates.data()},
      contacts_(start.shape.width), loss_(start, data, data.samples) {
    gates_ = &gate_table_;
    for (Index s = 0; s < data.samples; ++s) x_lengths.push_back(length_of(x(s), inputs));
    for (Index column = inner_columns.begin; column < inner_columns.end; ++column)
        root_rates.push_back(std::sqrt(motion.rate[start.shape.part_of(column)]));
    freedoms = inputs - std::ranges::count(root_rates, 0.0) - (motion.radius ? 1 : 0);
    parallel_for(start.blocks, double(kink_count * inputs * start.block_size), [&](Range own) {
        std::vector<double> w(inputs);
        const Index end = std::min(own.end * start.block_size, start.shape.width);
        for (Index i = own.begin * start.block_size; i < end; ++i) {
            read(start.theta, i, inner_columns, w.data());
            reset(i, w.data());
        }
    });
}

void KinkedField::set_open(Index particle, Index kink, bool open) {
    GateBits& bits = regime_.gates[particle / cloud.block_size * kink_count + kink];
    const auto own = GateBits(1u << particle % cloud.block_size);
    bits = open ? bits | own : bits & ~own;
}

void KinkedField::reset(Index particle, const double* w) {
    for (Index kink = 0; kink < kink_count; ++kink) set_open(particle, kink, gap(kink, w) > 0);
    hold(particle, {}, w);
}

void KinkedField::hold(Index particle, const std::vector<Index>& kinks, const double* w) {
    regime_.held[particle] = kinks;
    find_contact(particle, w);
}

void KinkedField::set_regime(const Regime& regime) {
    std::ranges::copy(regime.gates, regime_.gates.begin());
    std::vector<double> w(inputs);
    for (Index i = 0; i < cloud.shape.width; ++i) {
        read(cloud.theta, i, inner_columns, w.data()); // on the sphere, each use finds it again
        hold(i, regime.held[i], w.data());
    }
}

void KinkedField::make_tangent(const double* w, double* vector) const {
    if (!motion.radius) return;
    const Index dim = cloud.shape.dim;
    const double square = dot(w, w, dim);
    if (square == 0) {
        std::fill_n(vector, dim, 0.0);
        return;
    }
    add_multiple(-dot(w, vector, dim) / square, w, dim, vector);
}

double KinkedField::normal(Index sample, const double* w, double* unit) const {
    for (Index k = 0; k < inputs; ++k) unit[k] = root_rates[k] * x(sample)[k];
    const double whole = length_of(unit, inputs);
    make_tangent(w, unit);
    const double length = motion.radius ? length_of(unit, inputs) : whole;
    if (!(length > Basis::least_independence * whole)) return 0;
    for (Index k = 0; k < inputs; ++k) unit[k] /= length;
    return length;
}

// Rebuilds a particle's `Contact`. On the sphere the normals turn with w, and may become linearly
// dependent. The first dependent kink and those after it are then left out.
void KinkedField::find_contact(Index particle, const double* w) {
    Contact& contact = contacts_[particle];
    contact.basis.clear(inputs), contact.lengths.clear();
    contact.forces.resize(inputs); // it serves as scratch for each normal
    for (const Index kink : regime_.held[particle]) {
        const double length = normal(sample_of(kink), w, contact.forces.data());
        if (length == 0 || !contact.basis.add(contact.forces.data())) break;
        contact.lengths.push_back(length);
    }
    contact.forces.assign(contact.lengths.size(), 0);
}

// Calls body(particle, scratch of `inputs` entries, more scratch) for each particle that is held.
template <class Body> void KinkedField::for_each_sliding(Body body) {
    parallel_for(cloud.shape.width, double(20 * inputs), [&](Range own) {
        std::vector<double> w(inputs), scratch;
        for (Index i = own.begin; i < own.end; ++i)
            if (!regime_.held[i].empty()) body(i, w.data(), scratch);
    });
}

// The velocity with the gates fixed, less its components across each particle's held kinks.
void KinkedField::compute_velocity(const Buffer<double>& state, Buffer<double>& velocity) {
    NetworkField::compute_velocity(state, velocity);
    for_each_sliding([&](Index i, double* vector, std::vector<double>&) {
        if (motion.radius) read(state, i, inner_columns, vector), find_contact(i, vector);
        Contact& contact = contacts_[i];
        double* v = &velocity[place(i, inner_columns.begin)];
        for (Index k = 0; k < inputs; ++k)
            vector[k] = root_rates[k] > 0 ? v[k * cloud.block_size] / root_rates[k] : 0;
        const double force = dot(vector, vector, inputs);
        contact.basis.cancel(vector, contact.forces.data());
        const double left = dot(vector, vector, inputs);
        const bool pinned = contact.basis.size() == freedoms || left <= rounding_share * force;
        if (left < cancelled_share * force) contact.basis.project_out(vector);
        for (Index k = 0; k < inputs; ++k)
            v[k * cloud.block_size] = pinned ? 0 : root_rates[k] * vector[k];
    });
}

// Adds to `vector` the shortest scaled change whose dot product with each held kink's x is
// -excess(kink).
template <class Excess>
void KinkedField::remove_excess(Index particle, double* vector, std::vector<double>& scratch,
                                Excess excess) const {
    const Contact& contact = contacts_[particle];
    scratch.resize(2 * inputs);
    double *move = scratch.data(), *distances = move + inputs;
    std::fill_n(move, inputs, 0.0);
    for (Index j = 0; j < contact.basis.size(); ++j)
        distances[j] = -excess(regime_.held[particle][j]) / contact.lengths[j];
    contact.basis.add_with_products(distances, move);
    for (Index k = 0; k < inputs; ++k) vector[k] += root_rates[k] * move[k];
}

void KinkedField::put_on_held_kinks(Index particle, double* w, std::vector<double>& scratch) const {
    remove_excess(particle, w, scratch, [&](Index kink) { return gap(kink, w); });
}

void KinkedField::keep_along_held_kinks(Index particle, double* move,
                                        std::vector<double>& scratch) const {
    remove_excess(particle, move, scratch,
                  [&](Index kink) { return dot(x(sample_of(kink)), move, inputs); });
}

double KinkedField::held_force_along_w(Index particle, const double* w) const {
    const Contact& contact = contacts_[particle];
    double total = 0;
    for (Index j = 0; j < contact.basis.size(); ++j)
        total += contact.forces[j] / contact.lengths[j] *
                 dot(x(sample_of(regime_.held[particle][j])), w, cloud.shape.dim);
    return total;
}

// Steps keep a particle on its held kinks only up to rounding, which would come to matter if the
// particle shrank. On the sphere, the move onto the kinks is tangent to the sphere, so each round
// squares the distance from both.
void KinkedField::constrain(Buffer<double>& state) {
    for (int rounds = motion.radius ? 2 : 1; rounds > 0; --rounds) {
        keep_on_sphere(state);
        for_each_sliding([&](Index i, double* w, std::vector<double>& scratch) {
            read(state, i, inner_columns, w);
            if (motion.radius) find_contact(i, w);
            put_on_held_kinks(i, w, scratch);
            write(w, i, inner_columns, state);
        });
    }
    NetworkField::constrain(state);
}

void KinkedField::find_residuals() { loss_.find_residuals(samples, residuals_source()); }

double KinkedField::force_jump(const double* a, Index kink) const {
    double along_a = 0;
    for (Index c = 0; c < cloud.shape.outputs; ++c)
        along_a += a[c] * loss_.residual(sample_of(kink), c);
    return hinges.bends[knot_of(kink)] * along_a;
}

void KinkedField::slopes(Index particle, Range chosen, double* out) const {
    const GateBits* bits = &regime_.gates[particle / cloud.block_size * kink_count];
    const Index lane = particle % cloud.block_size;
    std::fill_n(out, chosen.end - chosen.begin, hinges.slope);
    for (Index k = 0; k < knot_count; ++k)
        for (Index s = chosen.begin; s < chosen.end; ++s)
            out[s - chosen.begin] += hinges.bends[k] * double(bits[s * knot_count + k] >> lane & 1);
}

} // namespace rhoflow

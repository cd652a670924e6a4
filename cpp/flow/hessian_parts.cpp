#include "flow/hessian_parts.hpp"

#include "kinks/kinked_field.hpp"
#include "parallel/matrix.hpp"

namespace rhoflow {

HessianParts::HessianParts(NetworkField<double>& field, const KinkedField* kinked)
    : field(field), width(field.cloud.shape.width), outputs(field.cloud.shape.outputs),
      inputs(field.cloud.shape.inputs()), inner(field.motion.moves_inner_layer()),
      coordinates(outputs + (inner ? inputs : 0) + (field.birth_death > 0 ? 1 : 0)),
      kinked_(kinked), sums_per_particle_(outputs + (inner ? (outputs + inputs) * inputs : 0)) {
    for (Index k = 0; k < coordinates; ++k) {
        const bool is_mass = field.birth_death > 0 && k == coordinates - 1;
        const double rate = is_mass ? field.birth_death * field.cloud.alpha
                                    : field.motion.rate[field.cloud.shape.part_of(k)];
        if (rate == 0) continue;
        coordinate_of_.push_back(k), root_rates_.push_back(std::sqrt(rate));
    }
    variables = Index(coordinate_of_.size());
}

double HessianParts::differentiation_work() const {
    constexpr double activation_work = 60;
    const double per_panel =
        activation_work + double(4 * sums_per_particle_ + 3 * outputs * variables * coordinates);
    return per_panel * double(width * ceil_divide(field.data.samples, field.cloud.block_size));
}

Index HessianParts::place(Index particle, Index coordinate) const {
    if (field.birth_death > 0 && coordinate == coordinates - 1)
        return field.logarithms.begin + particle;
    return field.place(particle, coordinate);
}

void HessianParts::move_to(const Buffer<double>& state, const Buffer<double>& velocity) {
    const Cloud<double>& cloud = field.cloud;
    if (theta_.size() == 0) {
        theta_ = Buffer<double>(width * cloud.shape.parameters()), masses_ = Buffer<double>(width);
        roots_ = Buffer<double>(round_up(field.data.samples, cloud.block_size) * outputs * outputs);
        maps_ = Buffer<double>(size() * coordinates);
    }
    state_ = &state, velocity_ = &velocity;
    unpack_particles(state.data(), width, cloud.shape.parameters(), theta_.data());
    const double* weights = field.weights(state);
    total_weight_ = sum_of(width, [&](Index i) { return weights[i]; });
    parallel_for(width, double(variables * coordinates), [&](Range own) {
        for (Index i = own.begin; i < own.end; ++i) {
            masses_[i] = weights[i] / cloud.alpha;
            find_map(i, &maps_[i * variables * coordinates]);
        }
    });
}

void HessianParts::find_map(Index particle, double* map) const {
    std::fill_n(map, variables * coordinates, 0.0);
    for (Index v = 0; v < variables; ++v) {
        // An entry that rests at exactly 0 is held there by a symmetry, stable or not.
        const Index at = place(particle, coordinate_of_[v]);
        const bool held = (*state_)[at] == 0 && (*velocity_)[at] == 0;
        map[v * coordinates + coordinate_of_[v]] = held ? 0 : root_rates_[v];
    }
    // The normals are orthonormal, in coordinates that are divided by the roots of the rates.
    const auto project_out = [&](const double* normal) {
        for (Index k = outputs; k < outputs + inputs; ++k) {
            double along = 0;
            for (int pass = 0; pass < 2; ++pass)
                for (Index v = 0; v < variables; ++v) {
                    const Index input = coordinate_of_[v] - outputs;
                    if (input < 0 || input >= inputs) continue;
                    if (pass == 0) along += normal[input] * map[v * coordinates + k];
                    if (pass == 1) map[v * coordinates + k] -= along * normal[input];
                }
        }
    };
    if (field.motion.radius && field.motion.radius[particle] > 0) {
        const double* w = &theta_[particle * (outputs + inputs) + outputs];
        std::vector<double> normal(inputs);
        for (Index k = 0; k < field.cloud.shape.dim; ++k)
            normal[k] = w[k] / field.motion.radius[particle];
        project_out(normal.data());
    }
    if (!kinked_) return;
    const Basis& held = kinked_->contact(particle).basis;
    for (Index j = 0; j < held.size(); ++j) project_out(held.unit(j));
}

HessianParts::Worker::Worker(HessianParts& parts, Index capacity)
    : parts_(parts), reader_({parts.field.data}, parts.field.cloud.shape, capacity),
      loss_(parts.field.cloud, parts.field.data, capacity) {
    const Index lanes = round_up(capacity, parts.field.cloud.block_size);
    x_ = Buffer<double>(lanes * parts.inputs, 0);
    residuals_ = Buffer<double>(lanes * parts.outputs);
    mean_unit_ = Buffer<double>(lanes * parts.outputs);
}

SamplePanels HessianParts::Worker::read(Range samples) {
    const Index block = parts_.field.cloud.block_size, outputs = parts_.outputs,
                inputs = parts_.inputs;
    const Tile<double> tile = reader_.read(samples.begin, samples.end - samples.begin);
    const Index panels = ceil_divide(tile.count, block);
    const auto fill = [&](double* to, Index rows, auto entry) {
        for (Index panel = 0; panel < panels; ++panel)
            for (Index lane = 0, s = panel * block; lane < block; ++lane, ++s)
                to[panel * rows * block + lane] = s < tile.count ? entry(s) : 0;
    };
    for (Index k = 0; k < inputs; ++k)
        fill(&x_[k * block], inputs, [&](Index s) { return tile.x[s * tile.x_stride + k]; });
    const double* f = &parts_.field.last_predictions(*parts_.state_)[samples.begin * outputs];
    double* roots = &parts_.roots_[samples.begin * outputs * outputs];
    const bool masses_move = parts_.field.birth_death > 0;
    loss_.find_residuals(tile, parts_.field.residuals_source());
    for (Index column = 0; column < outputs; ++column) {
        fill(&residuals_[column * block], outputs,
             [&](Index s) { return loss_.residual(s, column); });
        if (masses_move)
            fill(&mean_unit_[column * block], outputs,
                 [&](Index s) { return f[s * outputs + column] / parts_.total_weight_; });
        loss_.find_curvatures(tile, column);
        for (Index c = 0; c < outputs; ++c)
            fill(&roots[(column * outputs + c) * block], outputs * outputs,
                 [&](Index s) { return c < column ? 0 : loss_.curvature(s, c); });
    }
    // Cholesky's factor for each sample. Softmax's curvature is singular, so a pivot may be 0.
    for (Index panel = 0; panel < panels; ++panel)
        for (Index lane = 0; lane < block; ++lane) {
            const auto root = [&](Index column, Index c) -> double& {
                return roots[((panel * outputs + column) * outputs + c) * block + lane];
            };
            for (Index j = 0; j < outputs; ++j) {
                const double gain = root(j, j) > 0 ? 1 / std::sqrt(root(j, j)) : 0;
                for (Index c = j; c < outputs; ++c) root(j, c) *= gain;
                for (Index later = j + 1; later < outputs; ++later)
                    for (Index c = later; c < outputs; ++c)
                        root(later, c) -= root(j, c) * root(j, later);
            }
        }
    return {panels,
            outputs,
            inputs,
            x_.data(),
            residuals_.data(),
            roots,
            masses_move ? mean_unit_.data() : nullptr};
}

Range HessianParts::Worker::differentiate(Range samples, bool nested, Panels& gradients,
                                          Index first_panel, double* sums) {
    const HessianParts& parts = parts_;
    const SamplePanels panels = read(samples);
    const Index block = gradients.width, outputs = parts.outputs, inputs = parts.inputs;
    const double work = parts.differentiation_work() * double(samples.end - samples.begin) /
                        double(parts.field.data.samples);
    const int threads = nested ? 1 : threads_for(work, parts.width);
    const Index lanes = x_.size() / inputs;
    while (Index(scratch_.size()) < threads)
        scratch_.emplace_back((inputs + 5) * lanes + parts.coordinates * block, 0);

    double out_of_reach = 0; // the state has been evaluated, so no fitted activation is too narrow
    run_team(threads, work, [&](Team& team) {
        double *slopes = scratch_[team.member()].data(), *scratch = slopes + lanes;
        const Range own = team.share(parts.width);
        for (Index i = own.begin; i < own.end; ++i) {
            if (parts.kinked_) parts.kinked_->slopes(i, samples, slopes);
            double* pull = sums + i * parts.sums_per_particle_;
            double* mixed = parts.inner ? pull + outputs : nullptr;
            flow_kernels().unit_derivatives(
                panels,
                {parts.field.activation->view(&out_of_reach), &parts.theta_[i * (outputs + inputs)],
                 parts.kinked_ ? slopes : nullptr, parts.inner, parts.coordinates, parts.variables,
                 &parts.maps_[i * parts.variables * parts.coordinates]},
                scratch,
                {gradients.row(first_panel, i * parts.variables), gradients.rows * block, pull,
                 mixed, parts.inner ? mixed + outputs * inputs : nullptr});
        }
    });
    return {first_panel, first_panel + panels.count * outputs};
}

void HessianParts::block(Index particle, const double* sums, double shift, double* out) const {
    const Shape shape = field.cloud.shape;
    const double *a = &theta_[particle * shape.parameters()], *w = a + outputs;
    const double *outer_force = sums + particle * sums_per_particle_,
                 *mixed = outer_force + outputs;
    const Index moving_inputs = inner ? inputs : 0;
    const auto inner_pull = [&](Index k) {
        double pull = 0;
        for (Index c = 0; c < outputs; ++c) pull += a[c] * mixed[c * inputs + k];
        return pull;
    };

    // Minus the derivative of the force, with the residuals held fixed.
    std::vector<double> stiffness(coordinates * coordinates), half(variables * coordinates);
    const auto entry = [&](Index row, Index column) -> double& {
        return stiffness[row * coordinates + column];
    };
    for (Index k = 0; k < moving_inputs; ++k) {
        for (Index c = 0; c < outputs; ++c)
            entry(c, outputs + k) = entry(outputs + k, c) = -mixed[c * inputs + k];
        for (Index l = 0; l <= k; ++l)
            entry(outputs + k, outputs + l) = entry(outputs + l, outputs + k) =
                -mixed[(outputs + k) * inputs + l];
    }
    for (Index k = 0; k < outputs + moving_inputs; ++k)
        entry(k, k) += field.motion.decay[shape.part_of(k)];
    if (field.motion.radius && field.motion.radius[particle] > 0) {
        // The sphere's own curvature, times the force that presses on it.
        const double radius = field.motion.radius[particle];
        double outward = kinked_ ? kinked_->held_force_along_w(particle, w) : 0;
        for (Index k = 0; k < shape.dim; ++k) outward += w[k] * inner_pull(k);
        const double pressure = outward / (radius * radius) - field.motion.decay[part_w];
        for (Index k = outputs; k < outputs + shape.dim; ++k) entry(k, k) += pressure;
    }
    if (field.birth_death > 0) {
        for (Index c = 0; c < outputs; ++c) entry(coordinates - 1, c) = -outer_force[c];
        for (Index k = 0; k < moving_inputs; ++k)
            entry(coordinates - 1, outputs + k) = -inner_pull(k);
    }

    const double* map = &maps_[particle * variables * coordinates];
    for (Index v = 0; v < variables; ++v)
        for (Index k = 0; k < coordinates; ++k) {
            const double gain = map[v * coordinates + k];
            for (Index l = 0; gain != 0 && l < coordinates; ++l)
                half[v * coordinates + l] += gain * entry(k, l);
        }
    for (Index v = 0; v < variables; ++v)
        for (Index u = 0; u < variables; ++u)
            out[v * variables + u] =
                dot(&half[v * coordinates], map + u * coordinates, coordinates) +
                (u == v ? shift : 0);
}

void HessianParts::to_variables(const Buffer<double>& vector, double* to) const {
    parallel_for(width, double(4 * variables), [&](Range own) {
        for (Index i = own.begin; i < own.end; ++i)
            for (Index v = 0; v < variables; ++v)
                to[i * variables + v] = vector[place(i, coordinate_of_[v])] / root_rates_[v];
    });
}

// Calls body(the panel's roots, its place among the observations, its samples).
template <class Body> void HessianParts::for_each_sample_panel(Body body) const {
    const Index block = field.cloud.block_size, rows = field.data.samples;
    parallel_for(ceil_divide(rows, block), double(block * outputs * outputs), [&](Range own) {
        for (Index first = own.begin * block; first < own.end * block; first += block)
            body(&roots_[first * outputs * outputs], first * outputs,
                 std::min(block, rows - first));
    });
}

void HessianParts::to_observations(const Buffer<double>& change, double* observations) const {
    const Index block = field.cloud.block_size, width_of_row = outputs;
    const double gain = 1 / field.cloud.alpha;
    if (outputs == 1) // the same, as one loop that the compiler can vectorise
        return for_each_entry(change, [=, root = roots_.data(), from = change.data()](Index s) {
            observations[s] = gain * root[s] * from[s];
        });
    for_each_sample_panel([&](const double* roots, Index first, Index used) {
        for (Index j = 0; j < outputs; ++j) {
            double* __restrict to = observations + first + j * block;
            std::fill_n(to, block, 0.0);
            for (Index c = j; c < outputs; ++c) {
                const double *root = roots + (j * outputs + c) * block, *from = &change[first + c];
                for (Index s = 0; s < used; ++s) to[s] += gain * root[s] * from[s * width_of_row];
            }
        }
    });
}

void HessianParts::from_observations(const double* observations, Buffer<double>& change) const {
    const Index block = field.cloud.block_size;
    const double alpha = field.cloud.alpha;
    if (outputs == 1 && field.data.loss == Loss::square) // every root is the same
        return for_each_entry(change, [=, gain = alpha / roots_[0], to = change.data()](Index s) {
            to[s] = gain * observations[s];
        });
    for_each_sample_panel([&](const double* roots, Index first, Index used) {
        double* to = &change[first];
        for (Index j = outputs - 1; j >= 0; --j)
            for (Index s = 0; s < used; ++s) {
                const double* root = roots + j * outputs * block + s;
                double rest = alpha * observations[first + j * block + s];
                for (Index c = j + 1; c < outputs; ++c)
                    rest -= root[c * block] * to[s * outputs + c];
                if (root[j * block] > 0) to[s * outputs + j] = rest / root[j * block];
            }
    });
}

// w . F = 0 everywhere, so w . J x = -F . x.
void HessianParts::add_radial_term(Index particle, double shift, Buffer<double>& x) const {
    const Index dim = field.cloud.shape.dim;
    const double *w = &theta_[particle * (outputs + inputs) + outputs],
                 radius = field.motion.radius[particle];
    double turning = 0;
    for (Index k = outputs; k < outputs + dim; ++k)
        turning += (*velocity_)[field.place(particle, k)] * x[field.place(particle, k)];
    thread_local std::vector<double> move, scratch;
    move.assign(inputs, 0);
    add_multiple(-turning / (shift * radius * radius), w, dim, move.data());
    if (kinked_) kinked_->keep_along_held_kinks(particle, move.data(), scratch);
    for (Index k = 0; k < inputs; ++k) x[field.place(particle, outputs + k)] += move[k];
}

// The flow keeps |w| on the sphere, and the total mass. J has terms across those constraints that B
// leaves out, which feed back into nothing, and so are added here after the rest is solved.
void HessianParts::from_variables(const double* from, double shift, Buffer<double>& vector) const {
    const Buffer<double>& velocity = *velocity_;
    const auto mass_mean = [&](auto entry) {
        const Index first = field.logarithms.begin;
        return sum_of(width, [&](Index i) { return masses_[i] * entry(first + i); }) *
               field.cloud.alpha / total_weight_;
    };
    const double wanted =
        field.birth_death > 0 ? mass_mean([&](Index at) { return vector[at]; }) : 0;

    for_each_entry(vector, [to = vector.data()](Index i) { to[i] = 0; });
    parallel_for(width, double(4 * variables), [&](Range own) {
        for (Index i = own.begin; i < own.end; ++i) {
            for (Index v = 0; v < variables; ++v)
                vector[place(i, coordinate_of_[v])] = from[i * variables + v] * root_rates_[v];
            if (field.motion.radius && field.motion.radius[i] > 0)
                add_radial_term(i, shift, vector);
        }
    });
    if (field.birth_death == 0) return;
    // The mean of F over the masses is 0 everywhere, so that of J x is minus that of F x.
    const double found = mass_mean([&](Index at) { return (shift + velocity[at]) * vector[at]; });
    for (Index at = field.logarithms.begin; at < field.logarithms.end; ++at)
        vector[at] += (wanted - found) / shift;
}

} // namespace rhoflow

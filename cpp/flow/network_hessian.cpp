// The Hessian's variables, and its block-diagonal term B.
#include "flow/network_hessian.hpp"

#include "kinks/kinked_field.hpp"
#include "parallel/matrix.hpp"

namespace rhoflow {

NetworkHessian::NetworkHessian(NetworkField<double>& field, const KinkedField* kinked)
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

// The index in the state of one of a particle's coordinates.
Index NetworkHessian::place(Index particle, Index coordinate) const {
    if (field.birth_death > 0 && coordinate == coordinates - 1)
        return field.logarithms.begin + particle;
    return field.place(particle, coordinate);
}

void NetworkHessian::move_to(const Buffer<double>& state, const Buffer<double>& velocity) {
    const Cloud<double>& cloud = field.cloud;
    if (theta_.size() == 0) {
        theta_ = Buffer<double>(width * cloud.shape.parameters()), masses_ = Buffer<double>(width);
        roots_ = Buffer<double>(round_up(field.data.samples, cloud.block_size) * outputs * outputs);
        maps_ = Buffer<double>(size() * coordinates);
    }
    state_ = &state, velocity_ = &velocity;
    unpack_particles(state.data(), width, cloud.shape.parameters(), theta_.data());
    const double* scaled_masses = field.scaled_masses(state);
    total_scaled_mass_ = sum_of(width, [&](Index i) { return scaled_masses[i]; });
    parallel_for(width, double(variables * coordinates), [&](Range own) {
        for (Index i = own.begin; i < own.end; ++i) {
            masses_[i] = scaled_masses[i] / cloud.alpha;
            find_map(i, &maps_[i * variables * coordinates]);
        }
    });
}

// Writes a particle's E' to `map` (variables, coordinates).
void NetworkHessian::find_map(Index particle, double* map) const {
    std::fill_n(map, variables * coordinates, 0.0);
    for (Index v = 0; v < variables; ++v) {
        // An entry that rests at exactly 0 is held there by a symmetry, stable or not.
        const Index at = place(particle, coordinate_of_[v]);
        const bool held = (*state_)[at] == 0 && (*velocity_)[at] == 0;
        map[v * coordinates + coordinate_of_[v]] = held ? 0 : root_rates_[v];
    }
    // A sphere or a held kink forbids motion along its normal. The normals are orthonormal once the
    // coordinates are divided by the roots of the rates, so they can be removed one by one.
    const auto project_out = [&](const double* normal) {
        const auto for_each_inner_variable = [&](auto body) {
            for (Index v = 0; v < variables; ++v) {
                const Index input = coordinate_of_[v] - outputs;
                if (0 <= input && input < inputs) body(v, normal[input]);
            }
        };
        for (Index k = outputs; k < outputs + inputs; ++k) {
            double along = 0;
            for_each_inner_variable(
                [&](Index v, double n) { along += n * map[v * coordinates + k]; });
            for_each_inner_variable(
                [&](Index v, double n) { map[v * coordinates + k] -= along * n; });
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

void NetworkHessian::block(Index particle, const double* sums, double shift, double* out) const {
    const Shape shape = field.cloud.shape;
    const double *a = &theta_[particle * shape.parameters()], *w = a + outputs;
    const double *outer_force = sums + particle * sums_per_particle_,
                 *mixed = outer_force + outputs;
    const Index moving_inputs = inner ? inputs : 0;
    const auto inner_force = [&](Index k) {
        double force = 0;
        for (Index c = 0; c < outputs; ++c) force += a[c] * mixed[c * inputs + k];
        return force;
    };

    // The stiffness K is minus the derivative of the force, with the residuals held fixed.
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
        // The sphere adds its own curvature, times the radial force that presses on it.
        const double radius = field.motion.radius[particle];
        double outward = kinked_ ? kinked_->held_force_along_w(particle, w) : 0;
        for (Index k = 0; k < shape.dim; ++k) outward += w[k] * inner_force(k);
        const double pressure = outward / (radius * radius) - field.motion.decay[part_w];
        for (Index k = outputs; k < outputs + shape.dim; ++k) entry(k, k) += pressure;
    }
    if (field.birth_death > 0) {
        for (Index c = 0; c < outputs; ++c) entry(coordinates - 1, c) = -outer_force[c];
        for (Index k = 0; k < moving_inputs; ++k)
            entry(coordinates - 1, outputs + k) = -inner_force(k);
    }

    // The block is E' K E + shift I. `half` holds E' K.
    const double* map = &maps_[particle * variables * coordinates];
    for (Index v = 0; v < variables; ++v)
        for (Index k = 0; k < coordinates; ++k) {
            const double gain = map[v * coordinates + k];
            if (gain == 0) continue;
            for (Index l = 0; l < coordinates; ++l) half[v * coordinates + l] += gain * entry(k, l);
        }
    for (Index v = 0; v < variables; ++v)
        for (Index u = 0; u < variables; ++u)
            out[v * variables + u] =
                dot(&half[v * coordinates], map + u * coordinates, coordinates) +
                (u == v ? shift : 0);
}

} // namespace rhoflow

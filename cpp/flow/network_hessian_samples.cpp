// The pass over the samples that builds the Hessian's factor G, and the sums behind its blocks B.
#include "flow/network_hessian.hpp"
#include "kinks/kinked_field.hpp"

namespace rhoflow {

double NetworkHessian::differentiation_work() const {
    constexpr double activation_work = 60;
    const double per_panel =
        activation_work + double(4 * sums_per_particle_ + 3 * outputs * variables * coordinates);
    return per_panel * double(width * ceil_divide(field.data.samples, field.cloud.block_size));
}

NetworkHessian::Worker::Worker(NetworkHessian& hessian, Index capacity)
    : hessian_(hessian), reader_({hessian.field.data}, hessian.field.cloud.shape, capacity),
      loss_(hessian.field.cloud, hessian.field.data, capacity) {
    const Index lanes = round_up(capacity, hessian.field.cloud.block_size);
    x_ = Buffer<double>(lanes * hessian.inputs, 0);
    residuals_ = Buffer<double>(lanes * hessian.outputs);
    mean_unit_ = Buffer<double>(lanes * hessian.outputs);
}

// Lays out the samples along the lanes, with their residuals and the factors L of their curvatures.
SamplePanels NetworkHessian::Worker::read(Range samples) {
    const Index block = hessian_.field.cloud.block_size, outputs = hessian_.outputs,
                inputs = hessian_.inputs;
    const Tile<double> tile = reader_.read(samples.begin, samples.end - samples.begin);
    const Index panels = ceil_divide(tile.count, block);
    // Sets one row of each panel, which has `rows` rows, to entry(sample).
    const auto fill = [&](double* to, Index rows, auto entry) {
        for (Index panel = 0; panel < panels; ++panel)
            for (Index lane = 0, s = panel * block; lane < block; ++lane, ++s)
                to[panel * rows * block + lane] = s < tile.count ? entry(s) : 0;
    };
    for (Index k = 0; k < inputs; ++k)
        fill(&x_[k * block], inputs, [&](Index s) { return tile.x[s * tile.x_stride + k]; });
    const double* f = &hessian_.field.last_predictions(*hessian_.state_)[samples.begin * outputs];
    double* roots = &hessian_.roots_[samples.begin * outputs * outputs];
    const bool masses_move = hessian_.field.birth_death > 0;
    loss_.find_residuals(tile, hessian_.field.residuals_source());
    for (Index column = 0; column < outputs; ++column) {
        fill(&residuals_[column * block], outputs,
             [&](Index s) { return loss_.residual(s, column); });
        if (masses_move)
            fill(&mean_unit_[column * block], outputs,
                 [&](Index s) { return f[s * outputs + column] / hessian_.total_scaled_mass_; });
        loss_.find_curvatures(tile, column);
        for (Index c = 0; c < outputs; ++c)
            fill(&roots[(column * outputs + c) * block], outputs * outputs,
                 [&](Index s) { return c < column ? 0 : loss_.curvature(s, c); });
    }
    // Replace each sample's curvature by its Cholesky factor. Softmax's curvature is singular, so a
    // pivot may be 0.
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

Range NetworkHessian::Worker::differentiate(Range samples, Panels::Sharing sharing,
                                            Panels& gradients, Index first_panel, double* sums) {
    const NetworkHessian& hessian = hessian_;
    const SamplePanels panels = read(samples);
    const Index block = gradients.width, outputs = hessian.outputs, inputs = hessian.inputs;
    const double work = hessian.differentiation_work() * double(samples.end - samples.begin) /
                        double(hessian.field.data.samples);
    const int threads =
        sharing == Panels::Sharing::all_threads ? threads_for(work, hessian.width) : 1;
    const Index lanes = x_.size() / inputs;
    // Each thread needs a row for the slopes, and the scratch of the kernel `unit_derivatives`.
    while (Index(scratch_.size()) < threads)
        scratch_.emplace_back((inputs + 5) * lanes + hessian.coordinates * block, 0);

    // This is never checked: the state has been evaluated, so a fitted activation covers its range.
    double out_of_reach = 0;
    run_team(threads, work, [&](Team& team) {
        double *slopes = scratch_[team.member()].data(), *scratch = slopes + lanes;
        const Range own = team.share(hessian.width);
        for (Index i = own.begin; i < own.end; ++i) {
            if (hessian.kinked_) hessian.kinked_->slopes(i, samples, slopes);
            double* outer_force = sums + i * hessian.sums_per_particle_;
            double* mixed = hessian.inner ? outer_force + outputs : nullptr;
            flow_kernels().unit_derivatives(
                panels,
                {hessian.field.activation->view(&out_of_reach),
                 &hessian.theta_[i * (outputs + inputs)], hessian.kinked_ ? slopes : nullptr,
                 hessian.inner, hessian.coordinates, hessian.variables,
                 &hessian.maps_[i * hessian.variables * hessian.coordinates]},
                scratch,
                {gradients.row(first_panel, i * hessian.variables), gradients.rows * block,
                 outer_force, mixed, hessian.inner ? mixed + outputs * inputs : nullptr});
        }
    });
    return {first_panel, first_panel + panels.count * outputs};
}

} // namespace rhoflow

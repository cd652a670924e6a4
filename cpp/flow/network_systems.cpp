// What both ways of solving a network's implicit steps share, and the choice between them.
#include "flow/network_systems.hpp"

namespace rhoflow {

NetworkSystems::NetworkSystems(NetworkField<double>& field, const KinkedField* kinked)
    : hessian_(field, kinked), block_(field.cloud.block_size),
      unknowns_(round_up(hessian_.size(), block_)),
      observations_(round_up(field.data.samples, block_) * hessian_.outputs) {}

void NetworkSystems::evaluate_lifted(const Buffer<double>& y, const Buffer<double>& predictions,
                                     Buffer<double>& velocity, Buffer<double>& mismatch) {
    hessian_.field.evaluate_given(y, predictions, velocity);
    for_each_entry(mismatch, [to = mismatch.data(), own = hessian_.field.last_predictions(y).data(),
                              given = predictions.data()](Index i) { to[i] = own[i] - given[i]; });
}

bool NetworkSystems::factor(const Buffer<double>& y, const Buffer<double>& velocity, double shift) {
    if (variables_.size() == 0) {
        allocate();
        variables_ = Buffer<double>(unknowns_), observed_ = Buffer<double>(observations_, 0);
        pulled_back_ = Buffer<double>(unknowns_);
    }
    if (lifted_size() == 0) { // the Hessian needs y to be the state last evaluated
        Buffer<double> unused(y.size());
        hessian_.field.evaluate(y, unused);
    }
    hessian_.move_to(y, velocity);
    shift_ = shift;
    return factor_matrix(shift);
}

void NetworkSystems::solve(Buffer<double>& vector, Buffer<double>& mismatch) {
    std::fill_n(variables_.data() + hessian_.size(), unknowns_ - hessian_.size(), 0.0);
    hessian_.to_variables(vector, variables_.data());
    if (lifted_size() > 0) hessian_.to_observations(mismatch, observed_.data());
    solve_matrix(variables_.data(), observed_.data());
    if (lifted_size() > 0) hessian_.from_observations(observed_.data(), mismatch);
    hessian_.from_variables(variables_.data(), shift_, vector);
}

double NetworkSystems::common_work() const {
    constexpr double call_work = 20e3; // the fixed work of a factorisation, however small
    return call_work + hessian_.differentiation_work() + hessian_.field.evaluation_work +
           pass_work(4 * block_entries() * double(hessian_.variables) +
                     30 * double(observations_ * hessian_.outputs));
}

std::unique_ptr<Linearisation<double>> network_systems(NetworkField<double>& field,
                                                       const KinkedField* kinked, double bytes) {
    std::unique_ptr<NetworkSystems> best,
        both[] = {systems_in_parameter_space(field, kinked, bytes),
                  systems_in_sample_space(field, kinked)};
    for (auto& systems : both)
        if (systems->has_variables() && systems->bytes() <= bytes &&
            (!best || systems->factor_work() < best->factor_work()))
            best = std::move(systems);
    return best;
}

} // namespace rhoflow

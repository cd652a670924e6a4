#include "natural/lbfgs.hpp"

#include "dense/vectors.hpp"

namespace rhoflow {

void Lbfgs::remember(Vector step, Vector gradient_change) {
    const double curvature = dot(step, gradient_change);
    if (!(curvature > 0)) return;
    pairs_.push_back({std::move(step), std::move(gradient_change), curvature});
    if (size() > capacity_) pairs_.pop_front();
}

Lbfgs::Vector Lbfgs::inverse_hessian_times(Vector vector,
                                           FunctionRef<void(Vector&)> precondition) const {
    Vector shares(pairs_.size());
    for (Index k = size() - 1; k >= 0; --k) {
        const Pair& pair = pairs_[k];
        shares[k] = dot(pair.step, vector) / pair.curvature;
        add_multiple(-shares[k], pair.gradient_change, vector);
    }
    precondition(vector);
    for (Index k = 0; k < size(); ++k) {
        const Pair& pair = pairs_[k];
        add_multiple(shares[k] - dot(pair.gradient_change, vector) / pair.curvature, pair.step,
                     vector);
    }
    return vector;
}

double Lbfgs::identity_scale() const {
    if (pairs_.empty()) return 1;
    const Pair& newest = pairs_.back();
    return newest.curvature / dot(newest.gradient_change, newest.gradient_change);
}

} // namespace rhoflow

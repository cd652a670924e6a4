// Sharpness-aware minimisation (SAM), and the extragradient method.
#pragma once

#include "particles/optimizer.hpp"

namespace rhoflow {

// The inner update follows the drift at theta - radius v / |v|, where v is the drift at theta on
// the same batch. Without `normalize`, that point is theta - radius v.
template <class T> class Sam final : public Optimizer<T> {
  public:
    Sam(const Cloud<T>& cloud, double radius, bool normalize, std::shared_ptr<Update<T>> inner)
        : radius_(radius), normalize_(normalize), inner_(std::move(inner)), drift_(cloud),
          shifted_(cloud.theta.size()) {}

    Index moment_count() const override { return inner_->moment_count(); }

    bool take(const Step<T>& step, Gradient<T>& gradient) override {
        const T* theta = step.model.theta;
        const auto gather = [&](Index block, T* drift) { drift_.put(step.motion, block, drift); };
        if (!gradient.drift(step, theta, gather)) return false;
        const double norm = normalize_ ? drift_.norm() : 1;
        // A drift that has all but vanished would make the factor overflow.
        const double factor = radius_ / norm, largest = std::numeric_limits<T>::max();
        const T scale = norm == 0 ? T(0) : T(std::clamp(factor, -largest, largest));
        for_each_entry(shifted_, [=, to = shifted_.data(), v = drift_.data()](Index i) {
            to[i] = theta[i] - scale * v[i];
        });
        return inner_->follow_drift_at(shifted_.data(), step, gradient);
    }

  private:
    const double radius_;
    const bool normalize_;
    const std::shared_ptr<Update<T>> inner_;
    Gathered<T> drift_;
    Buffer<T> shifted_; // packed
};

} // namespace rhoflow

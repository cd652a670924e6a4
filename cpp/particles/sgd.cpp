#include "particles/sgd.hpp"

namespace rhoflow {

template <class T>
Sgd<T>::Sgd(const Cloud<T>& start, std::uint64_t seed, const Protocol& protocol,
            const MotionSettings& motion, std::shared_ptr<Optimizer<T>> optimizer, bool noisy)
    : cloud(start), seed(seed), batch(protocol.batch), moment_count(optimizer->moment_count()),
      motion_(start, motion), optimizer_(std::move(optimizer)),
      is_plain_(optimizer_->is_plain() && protocol.is_plain() && !noisy && !motion_.radius),
      gradient_(start, protocol) {
    committed.theta.assign(start.theta);
    committed.moments = Buffer<T>(moment_count * start.theta.size(), T(0));
}

template <class T> void Sgd<T>::feed(const SampleStream& samples, bool may_fuse) {
    if (may_fuse && batch == 1 && is_plain_) {
        online_.emplace(cloud, samples);
    } else {
        const PullBack columns = motion_.moves_inner_layer() ? PullBack::all : PullBack::outer;
        feed(std::make_unique<DataForces<T>>(cloud, samples, batch, columns));
    }
}

template <class T> void Sgd<T>::feed(std::unique_ptr<Forces<T>> forces) {
    gradient_.forces = std::move(forces);
    if (carries_rounding<T> && committed.carry.size() == 0)
        committed.carry = Buffer<T>(cloud.theta.size(), T(0));
}

template <class T>
Index Sgd<T>::attempt(const ActivationTable<T>& activation, std::span<const double> sizes,
                      std::span<const double> temperatures) {
    trial.theta.assign(committed.theta);
    trial.carry.assign(committed.carry);
    trial.moments.assign(committed.moments);
    trial.step = committed.step + sizes.size();
    const Index taken =
        online_ ? online_->run(trial.theta.data(), activation, motion_, committed.step, sizes)
                : step_by_forces(activation, sizes, temperatures);
    // A blow-up shows in the next step's predictions, so the last step's is looked for in theta.
    const bool last_blew_up = taken == Index(sizes.size()) && taken > 0 && !trial_is_finite();
    return last_blew_up ? taken - 1 : taken;
}

template <class T>
Index Sgd<T>::step_by_forces(const ActivationTable<T>& activation, std::span<const double> sizes,
                             std::span<const double> temperatures) {
    Step<T> step{{.seed = seed,
                  .number = 0,
                  .first_particle = cloud.first_particle(),
                  .size = 0,
                  .temperature = 0},
                 cloud,
                 motion_,
                 activation,
                 cloud.model(trial.theta.data()),
                 {trial.theta.data(), trial.carry.data()},
                 trial.moments.data()};
    for (Index i = 0; i < Index(sizes.size()); ++i) {
        step.number = committed.step + i;
        step.size = sizes[i];
        if (!temperatures.empty()) step.temperature = temperatures[i];
        if (!optimizer_->take(step, gradient_)) return i;
    }
    return Index(sizes.size());
}

template <class T> bool Sgd<T>::trial_is_finite() const {
    const double not_finite = parallel_sum(trial.theta.size(), 1, [&](Range own) {
        const T* theta = trial.theta.data();
        return double(std::count_if(theta + own.begin, theta + own.end,
                                    [](T value) { return !std::isfinite(value); }));
    });
    return cloud.sum_over_ranks(not_finite) == 0;
}

template class Sgd<float>;
template class Sgd<double>;

} // namespace rhoflow

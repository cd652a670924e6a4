#include "particles/sgd.hpp"

#include <stdexcept>

namespace rhoflow {

namespace {

Index moment_count_of(Rule rule) {
    switch (rule) {
    case Rule::plain: return 0;
    case Rule::momentum: return 1;
    case Rule::adam: return 2;
    }
    throw std::invalid_argument("no such optimizer");
}

} // namespace

template <class T>
Sgd<T>::Sgd(const Cloud<T>& start, std::uint64_t seed, Index batch, const MotionSettings& motion,
            Optimizer optimizer, bool noisy)
    : cloud(start), seed(seed), batch(batch), moment_count(moment_count_of(optimizer.rule)),
      motion_(start, motion), optimizer_(optimizer), noisy_(noisy) {
    committed.theta.assign(start.theta);
    committed.moments = Buffer<T>(moment_count * start.theta.size(), T(0));
}

template <class T> void Sgd<T>::feed(const SampleStream& samples, bool ridge_units) {
    if (ridge_units && batch == 1 && optimizer_.rule == Rule::plain && !noisy_ && !motion_.radius) {
        online_.emplace(cloud, samples);
    } else {
        const PullBack columns = motion_.moves_inner_layer() ? PullBack::all : PullBack::outer;
        feed(std::make_unique<DataForces<T>>(cloud, samples, batch, columns));
    }
}

template <class T> void Sgd<T>::feed(std::unique_ptr<Forces<T>> forces) {
    forces_ = std::move(forces);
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
    const Kernels<T>& simd = kernels<T>();
    const Model<T> model = cloud.model(trial.theta.data());
    const Weights<T> weights{trial.theta.data(), trial.carry.data()};
    for (Index i = 0; i < Index(sizes.size()); ++i) {
        SgdStep step{.seed = seed,
                     .number = committed.step + i,
                     .first_particle = cloud.first_particle(),
                     .size = sizes[i],
                     .temperature = temperatures.empty() ? 0 : temperatures[i],
                     .optimizer = optimizer_};
        if (optimizer_.rule == Rule::adam) {
            step.first_bias -= std::pow(optimizer_.beta1, double(step.number + 1));
            step.second_bias -= std::pow(optimizer_.beta2, double(step.number + 1));
        }
        const Score score = forces_->velocities(
            {.theta = model.theta, .activation = activation, .position = step.number * batch},
            [&](Index block, T* velocity) {
                simd.drift(model, motion_, block, velocity);
                simd.descend(model, motion_, step, block, weights, velocity,
                             trial.moments.data() + block * moment_count * cloud.block_entries);
            });
        if (!(score.magnitude <= blow_up_limit<T>)) return i;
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

#include "particles/sgd.hpp"

namespace rhoflow {

template <class T>
Sgd<T>::Sgd(const Cloud<T>& start, const Samples& samples, Index batch,
            const MotionSettings& motion, Optimizer optimizer, bool noisy)
    : cloud(start), moment_count(optimizer.rule == Rule::adam       ? 2
                                 : optimizer.rule == Rule::momentum ? 1
                                                                    : 0),
      motion_(start, motion), optimizer_(optimizer), batch_(batch), seed_(samples.seed) {
    committed.theta.assign(start.theta);
    committed.moments = Buffer<T>(moment_count * start.theta.size(), T(0));
    if (batch == 1 && optimizer.rule == Rule::plain && !noisy && !motion_.radius) {
        online_.emplace(start, samples);
    } else {
        sweep_.emplace(start, samples, batch,
                       motion_.moves_inner_layer() ? Pull::all : Pull::outer);
    }
}

template <class T>
Index Sgd<T>::attempt(const ActivationTable<T>& activation, std::span<const double> sizes,
                      std::span<const double> temperatures) {
    trial.theta.assign(committed.theta);
    trial.moments.assign(committed.moments);
    trial.step = committed.step + sizes.size();
    const Index sound =
        online_ ? online_->run(trial.theta.data(), activation, motion_, committed.step, sizes)
                : sweep_steps(activation, sizes, temperatures);
    return sound == Index(sizes.size()) && sound > 0 && !trial_is_finite() ? sound - 1 : sound;
}

template <class T>
Index Sgd<T>::sweep_steps(const ActivationTable<T>& activation, std::span<const double> sizes,
                          std::span<const double> temperatures) {
    const Kernels<T>& simd = kernels<T>();
    const Model<T> model = cloud.model(trial.theta.data());
    for (Index i = 0; i < Index(sizes.size()); ++i) {
        Step step{seed_,      committed.step + i,
                  sizes[i],   temperatures.empty() ? 0 : temperatures[i],
                  optimizer_, 1,
                  1};
        if (optimizer_.rule == Rule::adam) {
            step.first_bias -= std::pow(optimizer_.beta1, double(step.number + 1));
            step.second_bias -= std::pow(optimizer_.beta2, double(step.number + 1));
        }
        const Score score = sweep_->run(
            {model.theta, activation, step.number * batch_}, [&](Index block, T* velocity) {
                simd.drift(model, motion_, block, velocity);
                simd.descend(model, motion_, step, block, velocity,
                             trial.moments.data() + block * moment_count * cloud.block_entries);
            });
        if (!(score.magnitude <= blow_up_limit<T>)) return i;
    }
    return Index(sizes.size());
}

template <class T> bool Sgd<T>::trial_is_finite() const {
    return 0 == parallel_sum(trial.theta.size(), 1, [&](Range own) {
               const T* theta = trial.theta.data();
               return double(std::count_if(theta + own.begin, theta + own.end,
                                           [](T value) { return !std::isfinite(value); }));
           });
}

template class Sgd<float>;
template class Sgd<double>;

} // namespace rhoflow

// `Gradient`, the first half of a step of SGD: the drift on the step's batch.
#pragma once

#include <optional>

#include "particles/forces.hpp"
#include "particles/step.hpp"

namespace rhoflow {

// How each step gets its velocity from the samples.
struct Protocol {
    Index batch;
    Index reuse; // the number of steps on each batch
    double dropout, label_noise, weight_noise;
    std::optional<double> clip; // the largest length of the velocity

    bool is_plain() const {
        return reuse == 1 && dropout == 0 && label_noise == 0 && weight_noise == 0 && !clip;
    }
};

template <class T> class Gradient {
  public:
    using Sink = Forces<T>::Sink;

    Gradient(const Cloud<T>& cloud, const Protocol& protocol)
        : protocol_(protocol), noisy_theta_(protocol.weight_noise > 0 ? cloud.theta.size() : 0) {
        if (protocol.clip) velocity_.emplace(cloud);
    }

    // Hands each block's drift v - decay * theta to the sink, as `Forces::velocities` does, for
    // particles at the packed positions `theta`. All calls within one step see the same batch and
    // the same noise. Returns false if the network has blown up.
    bool drift(const Step<T>& step, const T* theta, Sink sink) {
        const Model<T> model = step.cloud.model(add_weight_noise(step, theta));
        return velocities(step, theta, model.theta, [&](Index block, T* velocity) {
            simd_.drift(model, step.motion, block, velocity);
            sink(block, velocity);
        });
    }

    // The same, but v is first shortened to the protocol's `clip`, if it is longer.
    bool clipped_drift(const Step<T>& step, const T* theta, Sink sink) {
        if (!protocol_.clip) return drift(step, theta, sink);
        const Model<T> model = step.cloud.model(add_weight_noise(step, theta));
        const auto gather = [&](Index block, T* velocity) {
            velocity_->put(step.motion, block, velocity);
        };
        if (!velocities(step, theta, model.theta, gather)) return false;
        const double norm = velocity_->norm();
        if (!std::isfinite(norm)) return false;
        const T scale = norm > *protocol_.clip ? T(*protocol_.clip / norm) : T(1);
        step.cloud.for_each_block([&](Index block) {
            T* velocity = velocity_->block(block);
            for (Index at = 0; at < step.cloud.block_entries; ++at) velocity[at] *= scale;
            simd_.drift(model, step.motion, block, velocity);
            sink(block, velocity);
        });
        return true;
    }

    std::unique_ptr<Forces<T>> forces;

  private:
    // Returns the positions at which the velocity is taken.
    const T* add_weight_noise(const Step<T>& step, const T* theta) {
        if (protocol_.weight_noise == 0) return theta;
        step.cloud.for_each_block([&](Index block) {
            simd_.add_weight_noise(step.cloud.model(theta), step.motion, step, block,
                                   T(protocol_.weight_noise),
                                   noisy_theta_.data() + block * step.cloud.block_entries);
        });
        return noisy_theta_.data();
    }

    // Works out the velocities at `probes`, with the residuals of the network at `theta`.
    bool velocities(const Step<T>& step, const T* theta, const T* probes, Sink sink) {
        const typename Forces<T>::Request request{
            .theta = theta,
            .activation = step.activation,
            .position = step.number / protocol_.reuse * protocol_.batch,
            .noise = {&step, protocol_.dropout, protocol_.label_noise}};
        const Score score = probes == theta ? forces->velocities(request, sink)
                                            : forces->velocities_at(probes, request, sink);
        return score.magnitude <= blow_up_limit<T>;
    }

    const Kernels<T>& simd_ = kernels<T>();
    const Protocol protocol_;
    Buffer<T> noisy_theta_;
    std::optional<Gathered<T>> velocity_; // only with `clip`
};

} // namespace rhoflow

#include "particles/flow_field.hpp"

namespace rhoflow {

namespace {

double square(double value) { return value * value; }

} // namespace

template <class T>
FlowField<T>::FlowField(const Cloud<T>& start, std::unique_ptr<Forces<T>> forces,
                        const MotionSettings& motion, double birth_death, double scale)
    : cloud(start), forces_(std::move(forces)), motion_(start, motion), birth_death_(birth_death),
      scale_(scale), start_size_(norm(start.theta)),
      weights_(birth_death > 0 ? start.weight.size() : 0),
      predictions_(forces_->prediction_count()), moved_predictions_(predictions_.size()) {}

template <class T> Buffer<T> FlowField<T>::start() const {
    Buffer<T> state(cloud.theta.size() + weights_.size());
    for_each_entry(state, [to = state.data(), theta = cloud.theta.data(), end = cloud.theta.size()](
                              Index i) { to[i] = i < end ? theta[i] : T(1); });
    return state;
}

template <class T> template <class Entry> double FlowField<T>::over_particles(Entry entry) const {
    return cloud.over_ranks(sum_of(weights_.size(), entry));
}

template <class T> const T* FlowField<T>::weights(const Buffer<T>& state) {
    if (birth_death_ == 0) return cloud.weight.data();
    const T *first = cloud.weight.data(), *q = state.data() + cloud.theta.size();
    const double total = over_particles([&](Index i) { return first[i]; });
    const double now = over_particles([&](Index i) { return first[i] * square(q[i]); });
    for_each_entry(weights_, [=, share = T(total / now), to = weights_.data()](Index i) {
        to[i] = share * first[i] * q[i] * q[i];
    });
    return weights_.data();
}

template <class T>
Forces<T>::Request FlowField<T>::request(const Buffer<T>& state, T* predictions) {
    return {.theta = state.data(),
            .activation = *activation,
            .predictions = predictions,
            .weight = weights(state)};
}

template <class T> void FlowField<T>::evaluate(const Buffer<T>& state, Buffer<T>& velocity) {
    const Model<T> model = cloud.model(state.data());
    const auto drift = kernels<T>().drift;
    const Index width = cloud.block;
    forces_->pull(request(state, predictions_.data()), [&](Index block, T* __restrict packed) {
        // Psi = -alpha a . v_a waits in the place of q's velocity.
        for (Index lane = 0; birth_death_ > 0 && lane < width; ++lane) {
            double product = 0;
            for (Index at = lane; at < model.outputs * width; at += width)
                product += state[block * cloud.block_entries + at] * packed[at];
            velocity[cloud.theta.size() + block * width + lane] = T(-cloud.alpha * product);
        }
        drift(model, motion_, block, packed);
        T* __restrict out = &velocity[block * cloud.block_entries];
        for (Index row = 0; row < model.rows; ++row) {
            const T rate = motion_.rate[cloud.shape.part_of(row)];
            for (Index at = row * width; at < (row + 1) * width; ++at) out[at] = rate * packed[at];
        }
    });
    if (birth_death_ > 0) add_birth_death(state, velocity);
}

// dm/dt = -gamma (Psi - mean Psi) m, so q has half that rate.
template <class T>
void FlowField<T>::add_birth_death(const Buffer<T>& state, Buffer<T>& velocity) const {
    const T* q = state.data() + cloud.theta.size();
    T* psi = velocity.data() + cloud.theta.size();
    const double mean = over_particles([&](Index i) { return double(weights_[i]) * psi[i]; }) /
                        over_particles([&](Index i) { return weights_[i]; });
    for_each_entry(weights_, [=, rate = T(-birth_death_ / 2)](Index i) {
        psi[i] = rate * (psi[i] - T(mean)) * q[i];
    });
}

template <class T> void FlowField<T>::constrain(Buffer<T>& state) const {
    if (!motion_.radius) return;
    const Model<T> model = cloud.model(state.data());
    cloud.for_each_block([&](Index block) { kernels<T>().constrain(model, motion_, block); });
}

// The root mean square over particles. Masses stay out: a massless particle is followed as well.
template <class T> double FlowField<T>::norm(const Buffer<T>& vector) const {
    double squares = parallel_sum(cloud.blocks, double(cloud.block_entries), [&](Range own) {
        double sums[4] = {};
        for (Index block = own.begin; block < own.end; ++block) {
            const Index used = std::min(cloud.block, cloud.shape.width - block * cloud.block);
            const T* row = &vector[block * cloud.block_entries];
            for (Index rows = cloud.shape.rows(); rows > 0; --rows, row += cloud.block)
                for (Index first = 0; first < used; first += 4)
                    for (Index i = 0; i < 4; ++i)
                        sums[i] += first + i < used ? square(row[first + i]) : 0;
        }
        return sums[0] + sums[1] + sums[2] + sums[3];
    });
    if (vector.size() > cloud.theta.size())
        squares += sum_of(cloud.shape.width,
                          [&](Index i) { return square(vector[cloud.theta.size() + i]); });
    return std::sqrt(cloud.over_ranks(squares) / double(cloud.whole_width()));
}

// The predictions count most, since at large alpha the weights hardly move. The weights count too,
// since an error that the predictions do not see now can decide them later.
template <class T> double FlowField<T>::error_norm(const Buffer<T>& state, Buffer<T>& error) {
    const double size = norm(state), distance = norm(error);
    if (!std::isfinite(distance + size)) return NAN;
    if (distance == 0) return 0;

    // What the error does to the predictions, by a finite difference that is well above rounding.
    const double gain = std::clamp((sizeof(T) == 4 ? 1e-3 : 1e-7) * size / distance, 1.0, 1e30);
    for_each_entry(state, [gain = T(gain), e = error.data(), y = state.data()](Index i) {
        e[i] = y[i] + gain * e[i];
    });
    if (!forces_->predicts_while_pulling()) forces_->predict(request(state, predictions_.data()));
    forces_->predict(request(error, moved_predictions_.data()));
    const auto root_mean_square = [count = predictions_.size()](auto entry) {
        return std::sqrt(sum_of(count, [&](Index i) { return square(entry(i)); }) / double(count));
    };
    const double change =
        root_mean_square([&](Index i) { return double(moved_predictions_[i]) - predictions_[i]; });
    const double level = root_mean_square([&](Index i) { return predictions_[i]; });
    return std::hypot(change / gain / std::max(scale_, 0.1 * level),
                      0.3 * distance / std::max({size, start_size_, distance}));
}

template <class T> Buffer<T> FlowField<T>::any_direction() const {
    Buffer<T> direction(cloud.theta.size() + weights_.size());
    const Index rows = cloud.shape.rows();
    cloud.for_each_block([&](Index block) {
        for (Index lane = 0; lane < cloud.block; ++lane) {
            // Spare lanes follow the last particle.
            const Index index = block * cloud.block + lane,
                        own = cloud.first() + std::min(index, cloud.shape.width - 1);
            const auto hashed = [&](Index row) {
                const auto entry = std::uint64_t(own * (rows + 1) + row + 1);
                return T(std::int64_t(entry * 0x9E3779B97F4A7C15 *
                                      (entry * 0xD1B54A32D192ED03 >> 32))) *
                       T(0x1p-63);
            };
            for (Index row = 0; row < rows; ++row)
                direction[(block * rows + row) * cloud.block + lane] =
                    motion_.rate[cloud.shape.part_of(row)] != 0 ? hashed(row) : 0;
            if (birth_death_ > 0) direction[cloud.theta.size() + index] = hashed(rows);
        }
    });
    return direction;
}

template class FlowField<float>;
template class FlowField<double>;

} // namespace rhoflow

#include "particles/flow_field.hpp"

namespace rhoflow {

template <class T>
FlowField<T>::FlowField(const Cloud<T>& start, const Data& data, const MotionSettings& motion,
                        double scale)
    : cloud(start), motion_(start, motion), scale_(scale), start_size_(norm(start.theta)),
      velocity_sweep_(start, {data}, data.rows,
                      motion_.moves_inner_layer() ? Pull::all : Pull::outer),
      prediction_sweep_(start, {data}, data.rows, Pull::none),
      predictions_(data.rows * start.shape.outputs), moved_predictions_(predictions_.size()) {}

template <class T> void FlowField<T>::evaluate(const Buffer<T>& theta, Buffer<T>& velocity) {
    const Model<T> model = cloud.model(theta.data());
    const auto drift = kernels<T>().drift;
    velocity_sweep_.run(
        {.theta = theta.data(), .activation = *activation, .predictions = predictions_.data()},
        [&](Index block, T* __restrict packed) {
            drift(model, motion_, block, packed);
            T* __restrict out = &velocity[block * cloud.block_entries];
            for (Index row = 0, width = cloud.block; row < model.rows; ++row) {
                const T rate = motion_.rate[cloud.shape.part_of(row)];
                for (Index at = row * width; at < (row + 1) * width; ++at)
                    out[at] = rate * packed[at];
            }
        });
}

template <class T> void FlowField<T>::constrain(Buffer<T>& theta) const {
    if (!motion_.radius) return;
    const Model<T> model = cloud.model(theta.data());
    cloud.for_each_block([&](Index block) { kernels<T>().constrain(model, motion_, block); });
}

// The root mean square over particles. Masses stay out: a massless particle is followed as well.
template <class T> double FlowField<T>::norm(const Buffer<T>& vector) const {
    const double squares = parallel_sum(cloud.blocks, double(cloud.block_entries), [&](Range own) {
        double sums[4] = {};
        for (Index block = own.begin; block < own.end; ++block) {
            const Index used = std::min(cloud.block, cloud.shape.width - block * cloud.block);
            const T* row = &vector[block * cloud.block_entries];
            for (Index rows = cloud.shape.rows(); rows > 0; --rows, row += cloud.block)
                for (Index first = 0; first < used; first += 4)
                    for (Index i = 0; i < 4; ++i)
                        sums[i] += first + i < used ? double(row[first + i]) * row[first + i] : 0;
        }
        return sums[0] + sums[1] + sums[2] + sums[3];
    });
    return std::sqrt(squares / double(cloud.shape.width));
}

// The predictions count most, since at large alpha the weights hardly move. The weights count too,
// since an error that the predictions do not see now can decide them later.
template <class T> double FlowField<T>::error_norm(const Buffer<T>& theta, Buffer<T>& error) {
    const double size = norm(theta), distance = norm(error);
    if (!std::isfinite(distance + size)) return NAN;
    if (distance == 0) return 0;

    // What the error does to the predictions, by a finite difference that is well above rounding.
    const double gain = std::clamp((sizeof(T) == 4 ? 1e-3 : 1e-7) * size / distance, 1.0, 1e30);
    for_each_entry(theta, [gain = T(gain), e = error.data(), y = theta.data()](Index i) {
        e[i] = y[i] + gain * e[i];
    });
    prediction_sweep_.run({.theta = error.data(),
                           .activation = *activation,
                           .predictions = moved_predictions_.data()});
    const auto mean_square = [&](auto entry) {
        return parallel_sum(predictions_.size(), 4,
                            [&](Range own) {
                                double sum = 0;
                                for (Index i = own.begin; i < own.end; ++i)
                                    sum += entry(i) * entry(i);
                                return sum;
                            }) /
               double(predictions_.size());
    };
    const double change =
        mean_square([&](Index i) { return double(moved_predictions_[i]) - predictions_[i]; });
    const double level = mean_square([&](Index i) { return double(predictions_[i]); });
    const double in_predictions =
        std::sqrt(change) / gain / std::max(scale_, 0.1 * std::sqrt(level));
    return std::hypot(in_predictions, 0.3 * distance / std::max({size, start_size_, distance}));
}

template <class T> Buffer<T> FlowField<T>::any_direction() const {
    Buffer<T> direction(cloud.theta.size());
    cloud.for_each_block([&](Index block) {
        for (Index at = 0; at < cloud.block_entries; ++at) {
            // Spare lanes follow the last particle.
            const Index row = at / cloud.block, lane = block * cloud.block + at % cloud.block;
            const auto entry =
                std::uint64_t(std::min(lane, cloud.shape.width - 1) * cloud.shape.rows() + row + 1);
            const std::uint64_t hash =
                entry * 0x9E3779B97F4A7C15 * (entry * 0xD1B54A32D192ED03 >> 32);
            const bool moves = motion_.rate[cloud.shape.part_of(row)] != 0;
            direction[block * cloud.block_entries + at] =
                moves ? T(std::int64_t(hash)) * T(0x1p-63) : 0;
        }
    });
    return direction;
}

template class FlowField<float>;
template class FlowField<double>;

} // namespace rhoflow

#include "flow/network_field.hpp"

namespace rhoflow {

namespace {

// The work of the activation and the loss for each sample and block, and the fixed work of a call.
constexpr double activation_work = 24, call_work = 4000;

} // namespace

template <class T>
NetworkField<T>::NetworkField(const Cloud<T>& start, const Data& data,
                              const NetworkSettings& settings)
    : cloud(start), data(data), motion(start, settings.motion), birth_death(settings.birth_death),
      predictions_(data.samples * start.shape.outputs), whole_particles_(settings.whole_particles),
      largest_scales_{INFINITY, settings.largest_w_scale, settings.largest_b_scale},
      velocity_sweep_(start, {data}, data.samples,
                      motion.moves_inner_layer() ? PullBack::all : PullBack::outer),
      prediction_sweep_(start, {data}, data.samples, PullBack::none),
      scaled_masses_(birth_death > 0 ? start.scaled_masses.size() : 0, 0) {
    const Shape shape = start.shape;
    const Index parts_of_a_particle = shape.bias ? 3 : 2;
    this->part_count = whole_particles_ ? shape.width : shape.width * parts_of_a_particle;
    if (birth_death > 0) this->logarithms = {start.theta.size(), start.theta.size() + shape.width};
    this->prediction_scale = settings.scale;
    this->predictions_grow = traits_of(data.loss).is_linear;
    if (motion.radius && !start.ranks)
        for (Index i = 0; i < shape.width; ++i)
            if (motion.radius[i] > 0)
                this->finest_length = std::min<double>(this->finest_length, motion.radius[i]);
    const auto blocks = double(ceil_divide(start.total_width(), start.block_size));
    this->evaluation_work =
        (2 * forward_work(shape) + activation_work) * blocks * double(data.samples) + call_work;
}

template <class T> Buffer<T> NetworkField<T>::start() const {
    Buffer<T> state(cloud.theta.size() + scaled_masses_.size());
    for_each_entry(state, [to = state.data(), theta = cloud.theta.data(), end = cloud.theta.size()](
                              Index i) { to[i] = i < end ? theta[i] : T(0); });
    return state;
}

// The sum of entry(particle) over the particles of all ranks.
template <class T>
template <class Entry>
double NetworkField<T>::over_particles(Entry entry) const {
    return cloud.sum_over_ranks(sum_of(cloud.shape.width, entry));
}

template <class T> const T* NetworkField<T>::scaled_masses(const Buffer<T>& state) {
    if (birth_death == 0) return cloud.scaled_masses.data();
    const T *first = cloud.scaled_masses.data(), *growth = state.data() + cloud.theta.size();
    // A particle without mass never gains any, however large its logarithm grows.
    const double now = over_particles([&](Index i) {
        return scaled_masses_[i] = first[i] > 0 ? first[i] * std::exp(growth[i]) : 0;
    });
    const double total = over_particles([&](Index i) { return first[i]; });
    for_each_entry(scaled_masses_, [=, share = T(total / now), to = scaled_masses_.data()](
                                       Index i) { to[i] = first[i] > 0 ? share * to[i] : 0; });
    return scaled_masses_.data();
}

template <class T>
Sweep<T>::Request NetworkField<T>::request(const Buffer<T>& state, Buffer<T>& predictions) {
    return {.theta = state.data(),
            .activation = *activation,
            .predictions = predictions.data(),
            .scaled_masses = scaled_masses(state),
            .gates = gates_};
}

template <class T> void NetworkField<T>::predict(const Buffer<T>& state, Buffer<T>& predictions) {
    prediction_sweep_.run(request(state, predictions));
}

template <class T>
void NetworkField<T>::predict_without_gates(const Buffer<T>& state, T* predictions) {
    prediction_sweep_.run({.theta = state.data(),
                           .activation = *activation,
                           .predictions = predictions,
                           .scaled_masses = scaled_masses(state)});
}

template <class T>
void NetworkField<T>::evaluate_given(const Buffer<T>& state, const Buffer<T>& predictions,
                                     Buffer<T>& velocity) {
    given_ = predictions.data();
    this->evaluate(state, velocity);
}

template <class T>
void NetworkField<T>::compute_velocity(const Buffer<T>& state, Buffer<T>& velocity) {
    const T* given = std::exchange(given_, nullptr);
    source_ = given ? given : predictions_.data();
    auto wanted = request(state, predictions_);
    wanted.given_predictions = given;
    // Only implicit steps are long enough for the error in a saturated unit's slope to matter.
    wanted.exact_slopes = given != nullptr;
    const Model<T> model = cloud.model(state.data());
    const auto drift = kernels<T>().drift;
    const Index width = cloud.block_size;
    // A large radial force leaves a rounding error in the radial direction, which a long step would
    // multiply. Projecting onto the sphere's tangent a second time removes that error.
    const Motion<T> projection{{}, {}, motion.radius};
    T* mass_rates = velocity.data() + cloud.theta.size();
    velocity_sweep_.run(wanted, [&](Index block, T* __restrict packed) {
        // A mass grows at the rate -gamma (Psi - mean Psi), with Psi = -alpha a . v_a.
        if (birth_death > 0)
            for (Index lane = 0; lane < width; ++lane) {
                double product = 0;
                for (Index at = lane; at < model.outputs * width; at += width)
                    product += state[block * cloud.block_entries + at] * packed[at];
                mass_rates[block * width + lane] = T(birth_death * cloud.alpha * product);
            }
        drift(model, motion, block, packed);
        if (motion.radius) drift(model, projection, block, packed);
        T* __restrict out = &velocity[block * cloud.block_entries];
        for (Index column = 0; column < model.parameters; ++column) {
            const T rate = motion.rate[cloud.shape.part_of(column)];
            for (Index at = column * width; at < (column + 1) * width; ++at)
                out[at] = rate * packed[at];
        }
    });
    if (birth_death > 0) center_mass_rates(mass_rates);
}

// Subtracts the rates' mean over the masses, which keeps the total mass constant.
template <class T> void NetworkField<T>::center_mass_rates(T* rates) const {
    const double mean =
        over_particles([&](Index i) { return double(scaled_masses_[i]) * rates[i]; }) /
        over_particles([&](Index i) { return scaled_masses_[i]; });
    for_each_entry(scaled_masses_, [=](Index i) { rates[i] -= T(mean); });
}

template <class T> void NetworkField<T>::keep_on_sphere(Buffer<T>& state) const {
    if (!motion.radius) return;
    const Model<T> model = cloud.model(state.data());
    cloud.for_each_block(
        [&](Index block) { kernels<T>().constrain(model, motion, block, {state.data()}); });
}

// The kernels want the spare lanes of the last block to repeat the last particle.
template <class T> void NetworkField<T>::fill_spare_lanes(Buffer<T>& state) const {
    const Index last = cloud.shape.width - 1,
                spare = cloud.scaled_masses.size() - cloud.shape.width;
    const auto repeat = [&](Index at) { std::fill_n(state.data() + at + 1, spare, state[at]); };
    for (Index column = 0; column < cloud.shape.parameters(); ++column) repeat(place(last, column));
    if (birth_death > 0) repeat(cloud.theta.size() + last);
}

template <class T> void NetworkField<T>::constrain(Buffer<T>& state) {
    fill_spare_lanes(state);
    keep_on_sphere(state);
}

template <class T> void NetworkField<T>::fill_hashed(Index draw, Buffer<T>& out) const {
    const Index columns = cloud.shape.parameters(), lanes = cloud.block_size;
    cloud.for_each_block([&](Index block) {
        for (Index lane = 0; lane < lanes; ++lane) {
            const Index own = block * lanes + lane,
                        first = (cloud.first_particle() + own) * (columns + 1);
            for (Index column = 0; column < columns; ++column)
                out[(block * columns + column) * lanes + lane] = T(hashed(first + column, draw));
            if (birth_death > 0) out[cloud.theta.size() + own] = T(hashed(first + columns, draw));
        }
    });
}

// The parts are numbered as [a, w or b][particle]. They are not weighted by mass, so a particle
// without mass is followed as accurately as the others.
template <class T>
void NetworkField<T>::part_squares(const Buffer<T>& vector, Buffer<double>& squares) const {
    const Shape shape = cloud.shape;
    cloud.for_each_block([&](Index block) {
        const Index first = block * cloud.block_size,
                    used = std::min(cloud.block_size, shape.width - first);
        for (Index column = 0, last_part = -1; column < shape.parameters(); ++column) {
            const Index part = whole_particles_ ? 0 : shape.part_of(column);
            const T* __restrict from =
                &vector[block * cloud.block_entries + column * cloud.block_size];
            double* __restrict to = &squares[part * shape.width + first];
            if (std::exchange(last_part, part) != part) {
                for (Index i = 0; i < used; ++i) to[i] = double(from[i]) * from[i];
            } else {
                for (Index i = 0; i < used; ++i) to[i] += double(from[i]) * from[i];
            }
        }
    });
}

template class NetworkField<float>;
template class NetworkField<double>;

} // namespace rhoflow

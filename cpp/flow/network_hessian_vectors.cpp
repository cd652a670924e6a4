// Conversions between the vectors of a path and those of the Hessian's linear systems.
#include "flow/network_hessian.hpp"
#include "kinks/kinked_field.hpp"

namespace rhoflow {

void NetworkHessian::to_variables(const Buffer<double>& vector, double* to) const {
    parallel_for(width, double(4 * variables), [&](Range own) {
        for (Index i = own.begin; i < own.end; ++i)
            for (Index v = 0; v < variables; ++v)
                to[i * variables + v] = vector[place(i, coordinate_of_[v])] / root_rates_[v];
    });
}

// Calls body(roots, first, used) for each panel of samples. `roots` holds its factors L, `first` is
// the index of its first observation, and `used` is its number of samples.
template <class Body> void NetworkHessian::for_each_sample_panel(Body body) const {
    const Index block = field.cloud.block_size, samples = field.data.samples;
    parallel_for(ceil_divide(samples, block), double(block * outputs * outputs), [&](Range own) {
        for (Index first = own.begin * block; first < own.end * block; first += block)
            body(&roots_[first * outputs * outputs], first * outputs,
                 std::min(block, samples - first));
    });
}

void NetworkHessian::to_observations(const Buffer<double>& change, double* observations) const {
    const Index block = field.cloud.block_size, width_of_row = outputs;
    const double gain = 1 / field.cloud.alpha;
    if (outputs == 1) // this case is one loop, which the compiler can vectorise
        return for_each_entry(change, [=, root = roots_.data(), from = change.data()](Index s) {
            observations[s] = gain * root[s] * from[s];
        });
    for_each_sample_panel([&](const double* roots, Index first, Index used) {
        for (Index j = 0; j < outputs; ++j) {
            double* __restrict to = observations + first + j * block;
            std::fill_n(to, block, 0.0);
            for (Index c = j; c < outputs; ++c) {
                const double *root = roots + (j * outputs + c) * block, *from = &change[first + c];
                for (Index s = 0; s < used; ++s) to[s] += gain * root[s] * from[s * width_of_row];
            }
        }
    });
}

void NetworkHessian::from_observations(const double* observations, Buffer<double>& change) const {
    const Index block = field.cloud.block_size;
    const double alpha = field.cloud.alpha;
    // Under least squares with one output, L is the same number for every sample.
    if (outputs == 1 && traits_of(field.data.loss).is_quadratic && !field.data.weights)
        return for_each_entry(change, [=, gain = alpha / roots_[0], to = change.data()](Index s) {
            to[s] = gain * observations[s];
        });
    for_each_sample_panel([&](const double* roots, Index first, Index used) {
        double* to = &change[first];
        for (Index j = outputs - 1; j >= 0; --j)
            for (Index s = 0; s < used; ++s) {
                const double* root = roots + j * outputs * block + s;
                double rest = alpha * observations[first + j * block + s];
                for (Index c = j + 1; c < outputs; ++c)
                    rest -= root[c * block] * to[s * outputs + c];
                if (root[j * block] > 0) to[s * outputs + j] = rest / root[j * block];
            }
    });
}

// Adds the component along w to a particle's solution x. On the sphere w . F = 0 at every state,
// and differentiating that gives w . J x = -F . x.
void NetworkHessian::add_radial_term(Index particle, double shift, Buffer<double>& x) const {
    const Index dim = field.cloud.shape.dim;
    const double *w = &theta_[particle * (outputs + inputs) + outputs],
                 radius = field.motion.radius[particle];
    double turning = 0;
    for (Index k = outputs; k < outputs + dim; ++k)
        turning += (*velocity_)[field.place(particle, k)] * x[field.place(particle, k)];
    thread_local std::vector<double> move, scratch;
    move.assign(inputs, 0);
    add_multiple(-turning / (shift * radius * radius), w, dim, move.data());
    if (kinked_) kinked_->keep_along_held_kinks(particle, move.data(), scratch);
    for (Index k = 0; k < inputs; ++k) x[field.place(particle, outputs + k)] += move[k];
}

// The flow conserves |w| on the sphere, and the total mass. J has terms normal to those constraints
// that B leaves out. They affect no other variable, and so are added here after the rest is solved.
void NetworkHessian::from_variables(const double* from, double shift,
                                    Buffer<double>& vector) const {
    const Buffer<double>& velocity = *velocity_;
    const auto mass_mean = [&](auto entry) {
        const Index first = field.logarithms.begin;
        return sum_of(width, [&](Index i) { return masses_[i] * entry(first + i); }) *
               field.cloud.alpha / total_scaled_mass_;
    };
    const double wanted =
        field.birth_death > 0 ? mass_mean([&](Index at) { return vector[at]; }) : 0;

    for_each_entry(vector, [to = vector.data()](Index i) { to[i] = 0; });
    parallel_for(width, double(4 * variables), [&](Range own) {
        for (Index i = own.begin; i < own.end; ++i) {
            for (Index v = 0; v < variables; ++v)
                vector[place(i, coordinate_of_[v])] = from[i * variables + v] * root_rates_[v];
            if (field.motion.radius && field.motion.radius[i] > 0)
                add_radial_term(i, shift, vector);
        }
    });
    if (field.birth_death == 0) return;
    // The mean of F over the masses is 0 at every state, so the mean of J x is minus that of F x.
    const double found = mass_mean([&](Index at) { return (shift + velocity[at]) * vector[at]; });
    for (Index at = field.logarithms.begin; at < field.logarithms.end; ++at)
        vector[at] += (wanted - found) / shift;
}

} // namespace rhoflow

// The mean energy of an ensemble, and the moments of its positions.
#include "diffusion/ensemble.hpp"

namespace rhoflow {

template <class T>
Ensemble<T>::Summary Ensemble<T>::summary(Landscape<T>& landscape, double time) const {
    landscape.gather(trial.x.data(), trial.alive.data(), count);
    const double work =
        double(8 * (dim + 1) * block) + landscape.work() + landscape.interaction_work();
    const Index run = blocks_per_task(work);
    const Index runs = ceil_divide(blocks, run), width = 2 + 2 * dim;
    // Each run of blocks sums the energy, the living particles, and two moments for each axis. The
    // moments are taken about the first particle, so that a cloud far from 0 does not lose its
    // variance to rounding.
    std::vector<double> sums(runs * width);
    Tasks<T>((dim + 2) * block + landscape.scratch_size())
        .run(runs, work * double(run), [&](Index task, T* gradient) {
            T *own = gradient + dim * block, *shared = own + block, *scratch = shared + block;
            double* out = &sums[task * width];
            for (Index b = task * run; b < std::min(blocks, (task + 1) * run); ++b) {
                const T *x = &trial.x[b * dim * block], *alive = &trial.alive[b * block];
                const Index used = std::min(block, count - b * block);
                landscape.evaluate(x, 1, time, gradient, own, scratch);
                std::fill_n(shared, block, T(0));
                landscape.interact(x, 1, time, gradient, shared, scratch);
                double energy = 0, living = 0;
                for (Index lane = 0; lane < used; ++lane)
                    energy += own[lane] + alive[lane] * shared[lane], living += alive[lane];
                out[0] += energy, out[1] += living;
                for (Index axis = 0; axis < dim; ++axis) {
                    double first = 0, second = 0;
                    for (Index lane = 0; lane < used; ++lane) {
                        const double gap = double(x[axis * block + lane]) - trial.x[axis * block];
                        first += gap, second += gap * gap;
                    }
                    out[2 + axis] += first, out[2 + dim + axis] += second;
                }
            }
        });
    landscape.check();
    for (Index at = width; at < runs * width; ++at) sums[at % width] += sums[at];
    const auto n = double(count);
    Summary summary{sums[0] / n, sums[1] / n, {}, {}};
    for (Index axis = 0; axis < dim; ++axis) {
        const double shift = sums[2 + axis] / n;
        summary.mean.push_back(trial.x[axis * block] + shift);
        summary.variance.push_back(std::max(sums[2 + dim + axis] / n - shift * shift, 0.0));
    }
    return summary;
}

template Ensemble<float>::Summary Ensemble<float>::summary(Landscape<float>&, double) const;
template Ensemble<double>::Summary Ensemble<double>::summary(Landscape<double>&, double) const;

} // namespace rhoflow

#include "particles/online.hpp"

#include "parallel/all_gather.hpp"
#include "parallel/interrupt.hpp"

namespace rhoflow {

namespace {

// Between the threads' trails, so that none prefetches another's.
constexpr Index workspace_gap = 8192;

// K steps in a block cost K/2 corrections each, and save all but 1/K of the passes over w.
Index steps_in_a_block(Shape shape) { return shape.dim >= 64 ? most_online_steps : 8; }

} // namespace

template <class T>
OnlineSgd<T>::OnlineSgd(const Cloud<T>& cloud, const SampleStream& samples)
    : cloud_(cloud), loss_(samples.data.loss), block_steps_(steps_in_a_block(cloud.shape)),
      products_(cloud.shape.inputs() > most_direct_inputs), tile_(products_ ? block_steps_ : 64),
      group_starts_(
          group_starts(cloud.blocks, std::clamp<Index>(512 / cloud.shape.parameters(), 1, 16))),
      groups_(Index(group_starts_.size()) - 1),
      workspace_step_((2 + cloud.shape.parameters() + products_ * (tile_ - cloud.shape.dim)) *
                      cloud.block_size),
      step_work_(2 * forward_work(cloud.shape) * double(cloud.blocks)) {
    // Threads start once for many steps, and meet at each. Between chiplets that takes 0.4 us,
    // an eighth of what a thread is otherwise given.
    for (int thread = threads_for(8 * step_work_, groups_); thread > 0; --thread) {
        TileReader<T> reader(samples, cloud.shape, tile_);
        Buffer<T> scratch(cloud.block_entries, T(0));
        workers_.push_back(
            {std::move(reader), std::move(scratch), Buffer<T>(groups_ * cloud.shape.outputs)});
    }
    workspace_ = Buffer<T>(cloud.blocks * workspace_step_ + Index(workers_.size()) * workspace_gap);
}

template <class T>
Index OnlineSgd<T>::run(T* theta, const ActivationTable<T>& activation, const Motion<T>& motion,
                        std::uint64_t first_step, std::span<const double> sizes) {
    T out_of_reach = 0;
    const Model<T> model = cloud_.model(theta, activation.view(&out_of_reach));
    const auto online = kernels<T>().online;
    const auto steps = Index(sizes.size());
    const Index slab = round_up(1 + Index(work_between_polls / (step_work_ + 500)), block_steps_);

    Index done = 0;
    while (done < steps) {
        poll_interrupt();
        const Range wanted{done, std::min(steps, done + slab)};
        AllGather<T> gather(int(workers_.size()), groups_, model.outputs);
        run_team(int(workers_.size()), step_work_ * double(wanted.end - done), [&](Team& team) {
            Worker& worker = workers_[team.member()];
            typename AllGather<T>::Port port(gather, team);
            auto meeting = [&](T* shares) {
                if (team.size() > 1) port.exchange(shares);
                if (!cloud_.ranks) return;
                for (Index at = model.outputs; at < groups_ * model.outputs; ++at)
                    shares[at % model.outputs] += std::exchange(shares[at], 0);
                cloud_.ranks->sum(team, shares, model.outputs);
            };
            const auto meet = [](void* own, T* shares) {
                (*static_cast<decltype(meeting)*>(own))(shares);
            };
            Online<T> job{.loss = loss_,
                          .inverse_alpha = T(1 / cloud_.alpha),
                          .first_step = 0,
                          .sizes = nullptr,
                          .group_starts = group_starts_.data(),
                          .groups = groups_,
                          .own_groups = team.share(groups_),
                          .products = products_,
                          .workspace = workspace_.data() + team.member() * workspace_gap,
                          .workspace_step = workspace_step_,
                          .partials = worker.partials.data(),
                          .exchange = team.size() > 1 || cloud_.ranks ? +meet : nullptr,
                          .port = &meeting,
                          .limit = blow_up_limit<T>};
            Index step = wanted.begin;
            while (step < wanted.end) {
                const Index count = std::min(tile_, wanted.end - step);
                job.first_step = first_step + step;
                job.sizes = sizes.data() + step;
                const Tile<T> tile = worker.reader.read(first_step + step, count);
                const Index taken =
                    online(model, motion, tile, job, {theta}, worker.scratch.data());
                step += taken;
                if (taken < count) break;
            }
            if (team.member() == 0) done = step;
        });
        check_slab(cloud_, activation, out_of_reach, done < wanted.end || done == steps);
        if (done < wanted.end) break;
    }
    return done;
}

template class OnlineSgd<float>;
template class OnlineSgd<double>;

} // namespace rhoflow

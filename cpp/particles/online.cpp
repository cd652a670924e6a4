#include "particles/online.hpp"

#include "parallel/all_gather.hpp"
#include "parallel/interrupt.hpp"

namespace rhoflow {

namespace {

// With at most this many inputs, updating w at each step costs less than the corrections would.
constexpr Index most_direct_inputs = 10;
// The tile is then only a matter of reading the samples, and can be longer.
constexpr Index direct_tile = 64;

// Taking K steps at once costs K / 2 corrections a step, and saves all but 1 / K of the passes over
// w. So more inputs favour more steps.
Index steps_at_once_for(Shape shape) {
    constexpr Index dim_for_most_steps = 64;
    return shape.dim >= dim_for_most_steps ? most_online_steps : most_online_steps / 2;
}

// Each group's lanes are summed at every step, so a group should have enough columns to pay for
// that.
Index least_group(Shape shape) {
    constexpr Index columns_in_a_group = 512, longest = 16;
    return std::clamp<Index>(columns_in_a_group / shape.parameters(), 1, longest);
}

} // namespace

template <class T>
OnlineSgd<T>::OnlineSgd(const Cloud<T>& cloud, const SampleStream& samples)
    : cloud_(cloud), loss_(samples.data.loss), steps_at_once_(steps_at_once_for(cloud.shape)),
      defers_w_(cloud.shape.inputs() > most_direct_inputs),
      tile_(defers_w_ ? steps_at_once_ : direct_tile),
      group_starts_(group_starts(cloud.blocks, least_group(cloud.shape))),
      groups_(Index(group_starts_.size()) - 1),
      // The block rows are two for the activations, then a and b, and either the steps or w.
      workspace_step_(
          (2 + cloud.shape.parameters() - cloud.shape.dim + (defers_w_ ? tile_ : cloud.shape.dim)) *
          cloud.block_size),
      step_work_(2 * forward_work(cloud.shape) * double(cloud.blocks)) {
    // Threads start once for many steps, so a step's work need pay only for their exchange.
    const int threads = threads_for(machine::exchanges_for_a_thread * step_work_, groups_);
    for (int thread = 0; thread < threads; ++thread) {
        TileReader<T> reader(samples, cloud.shape, tile_);
        Buffer<T> scratch(cloud.block_entries, T(0));
        workers_.push_back(
            {std::move(reader), std::move(scratch), Buffer<T>(groups_ * cloud.shape.outputs)});
    }
    workspace_ =
        Buffer<T>(cloud.blocks * workspace_step_ + Index(workers_.size()) * machine::prefetch_gap);
}

template <class T>
Index OnlineSgd<T>::run(T* theta, const ActivationTable<T>& activation, const Motion<T>& motion,
                        std::uint64_t first_step, std::span<const double> sizes) {
    T out_of_reach = 0;
    const Model<T> model = cloud_.model(theta, activation.view(&out_of_reach));
    const auto online = kernels<T>().online;
    const auto steps = Index(sizes.size());
    constexpr double step_overhead = 500; // the work of a step that does not grow with the width
    const Index slab =
        round_up(1 + Index(work_between_polls / (step_work_ + step_overhead)), steps_at_once_);

    Index done = 0;
    while (done < steps) {
        poll_interrupt();
        const Range wanted{done, std::min(steps, done + slab)};
        AllGather<T> gather(int(workers_.size()), groups_, model.outputs);
        run_team(int(workers_.size()), step_work_ * double(wanted.end - done), [&](Team& team) {
            Worker& worker = workers_[team.member()];
            typename AllGather<T>::Port port(gather, team);
            auto exchange = [&](T* shares) {
                if (team.size() > 1) port.exchange(shares);
                if (!cloud_.ranks) return;
                // Ranks have different groups, so each first adds its own into the first group.
                for (Index at = model.outputs; at < groups_ * model.outputs; ++at)
                    shares[at % model.outputs] += std::exchange(shares[at], 0);
                cloud_.ranks->sum(team, shares, model.outputs);
            };
            // The kernels take a plain function and its context, since their headers hold only
            // data.
            const auto call_exchange = [](void* own, T* shares) {
                (*static_cast<decltype(exchange)*>(own))(shares);
            };
            OnlineJob<T> job{.loss = loss_,
                             .inverse_alpha = T(1 / cloud_.alpha),
                             .first_step = 0,
                             .sizes = nullptr,
                             .group_starts = group_starts_.data(),
                             .groups = groups_,
                             .own_groups = team.share(groups_),
                             .defers_w = defers_w_,
                             .workspace = workspace_.data() + team.member() * machine::prefetch_gap,
                             .workspace_step = workspace_step_,
                             .partials = worker.partials.data(),
                             .exchange = team.size() > 1 || cloud_.ranks ? +call_exchange : nullptr,
                             .context = &exchange,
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

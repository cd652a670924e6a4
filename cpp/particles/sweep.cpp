#include "particles/sweep.hpp"

#include "parallel/interrupt.hpp"

namespace rhoflow {

template <class T> void Sweep<T>::prepare(bool two_slopes) {
    plan_ = plan_sweep(cloud_, job_, two_slopes);
    scores_.resize(plan_.chunks);
    const Index per_output =
        job_.jets() * cloud_.shape.outputs * TileReader<T>::stride_for(plan_.tile);
    const Index plane = plan_.tile * cloud_.block_size, planes = job_.jets() * plane;
    // A row of a block has 32 bits for its signs.
    kept_step_ = plan_.bits ? ceil_divide(4 * plan_.tile, sizeof(T)) : plan_.keep * plane;
    const Index kept_planes = plan_.bits ? 1 : job_.derivative == Derivative::hessian ? 4 : 2;
    // Without the inner layer's rows, which are then never written, it has to start from zero.
    const auto velocities = [&](Index entries) {
        return job_.pull_back == PullBack::outer
                   ? Buffer<T>(entries, T(0))
                   : Buffer<T>(job_.pull_back == PullBack::all ? entries : 0);
    };
    const bool one_tile = job_.samples == plan_.tile;
    std::vector<Worker> workers;
    exchanges_.clear();
    for (int thread = 0; thread < plan_.threads; ++thread) {
        workers.push_back(
            {TileReader<T>(samples_, cloud_.shape, plan_.tile), Buffer<T>(per_output),
             Buffer<T>(per_output), Buffer<T>(per_output * cloud_.block_size / 2),
             Buffer<T>(2 * planes),
             Buffer<T>(plan_.sign_run ? (plan_.sign_run + 4) * plane : planes),
             velocities(one_tile * std::max<Index>(plan_.sign_run, 1) * cloud_.block_entries)});
        if (thread == 0 || plan_.chunks > 1)
            exchanges_.push_back({Buffer<T>(2 * plan_.groups() * per_output),
                                  Buffer<T>(kept_planes * cloud_.blocks * kept_step_)});
    }
    velocities_ = velocities(!one_tile * plan_.chunks * cloud_.theta.size());
    workers_ = std::move(workers);
}

template <class T> Score Sweep<T>::run(const Request& request, Sink given) {
    if (workers_.empty()) prepare(request.activation.has_two_slopes() && !request.gates);
    T out_of_reach = 0;
    Model<T> model = cloud_.model(request.theta, request.activation.view(&out_of_reach));
    model.direction = request.direction;
    model.activation.gates = request.gates;
    const bool for_flow =
        request.gates || (request.exact_slopes && request.activation.has_slope_from_value());
    value_stages_ = for_flow ? &kernels_.for_flow : &kernels_.stages;
    if (request.scaled_masses) model.scaled_masses = request.scaled_masses;
    const bool radial = request.activation.is_radial() && job_.pull_back == PullBack::all;
    const auto finished = [&](Index block, T* velocity) {
        (radial ? kernels_.finish_radial : kernels_.signs.finish)(model, block, velocity);
        given(block, velocity);
    };
    const Sink sink = radial || plan_.sign_run ? Sink(finished) : given;
    std::fill(scores_.begin(), scores_.end(), ChunkScore{});

    const Index tiles = ceil_divide(ceil_divide(job_.samples, plan_.chunks), plan_.tile);
    for (Index chunk = 0; chunk < plan_.chunks; chunk += plan_.slab_chunks)
        for (Index tile = 0; tile < tiles; tile += plan_.slab_tiles) {
            poll_interrupt();
            run_slab(model, request, {chunk, std::min(plan_.chunks, chunk + plan_.slab_chunks)},
                     {tile, std::min(tiles, tile + plan_.slab_tiles)}, sink);
            check_slab(cloud_, request.activation, out_of_reach, tile + plan_.slab_tiles >= tiles);
        }
    if (plan_.chunks > 1 && job_.pull_back != PullBack::none) finish_chunks(sink);

    Score total{};
    for (const Score& score : scores_)
        total = {total.loss + score.loss, total.correct + score.correct,
                 total.magnitude + score.magnitude};
    const auto count = double(job_.samples);
    return {total.loss / count, total.correct / count, total.magnitude / count};
}

template <class T>
void Sweep<T>::run_slab(const Model<T>& model, const Request& request, Range chunks, Range tiles,
                        Sink sink) {
    const Index count = chunks.end - chunks.begin;
    run_team(plan_.threads, plan_.tile_work * double(count * (tiles.end - tiles.begin)),
             [&](Team& team) {
                 Worker& worker = workers_[team.member()];
                 if (plan_.chunks == 1)
                     return run_tiles(model, request, 0, tiles, team, worker, exchanges_[0], sink);
                 Team alone;
                 const Range own = team.share(count);
                 for (Index chunk = own.begin; chunk < own.end; ++chunk)
                     run_tiles(model, request, chunks.begin + chunk, tiles, alone, worker,
                               exchanges_[team.member()], sink);
             });
}

template <class T>
void Sweep<T>::run_tiles(const Model<T>& model, const Request& request, Index chunk, Range tiles,
                         Team& team, Worker& worker, Exchange& exchange, Sink sink) {
    const Range samples = piece_of(job_.samples, plan_.chunks, chunk);
    const Range groups = team.share(plan_.groups());
    const Index* starts = plan_.group_starts.data();
    const Index outputs = model.outputs, jets = job_.jets();
    const auto predict = plan_.bits  ? kernels_.signs.predict
                         : jets == 1 ? value_stages_->predict
                                     : tangent_.stages.predict;
    const Loss loss = samples_.data.loss;

    for (Index number = tiles.begin; number < tiles.end; ++number) {
        const Index first = samples.begin + number * plan_.tile;
        if (first >= samples.end) return;
        const Tile<T> tile =
            worker.reader.read(request.position + first, std::min(plan_.tile, samples.end - first));

        T* f = worker.predictions.data();
        if (job_.predicts) {
            // Two sets of partial sums alternate, so that one barrier for each tile is enough.
            const Index per_group = jets * outputs * tile.stride;
            T* partials = exchange.partials.data() + number % 2 * plan_.groups() * per_group;
            for (Index group = groups.begin; group < groups.end; ++group)
                predict(model, tile, {starts[group], starts[group + 1]},
                        activity(starts[group], worker, exchange), kept_step_, worker.sums.data(),
                        partials + group * per_group);
            team.barrier();
            kernels_.reduce(tile, jets * outputs, partials, plan_.groups(), f);
            if (cloud_.ranks) cloud_.ranks->sum(team, f, per_group);
        }

        T* u = job_.pull_back == PullBack::none ? nullptr : worker.residuals.data();
        const bool leads = job_.predicts && team.member() == 0;
        const auto scale = T(1 / (cloud_.alpha * double(job_.samples)));
        const Index changes = (jets - 1) * outputs * tile.stride; // where they begin, in f and u
        for (Index c = 0; leads && request.predictions && c < outputs; ++c)
            for (Index s = 0; s < tile.count; ++s)
                request.predictions[(first + s) * outputs + c] = f[changes + c * tile.stride + s];
        for (Index c = 0; request.given_predictions && c < outputs; ++c)
            for (Index s = 0; s < tile.count; ++s)
                f[c * tile.stride + s] = request.given_predictions[(first + s) * outputs + c];
        kernels_.residual(loss, tile, outputs, f, scale, u, leads ? &scores_[chunk] : nullptr,
                          request.with_loss);
        if (!u) continue;
        if (changes) tangent_.residual_change(loss, tile, outputs, f, scale, u);
        if (job_.derivative == Derivative::gauss_newton) u += changes;

        pull_back(model, tile, {starts[groups.begin], starts[groups.end]}, u,
                  {chunk, number > 0, plan_.chunks == 1 && first + tile.count == job_.samples},
                  worker, exchange, sink);
    }
}

template <class T>
void Sweep<T>::pull_back(const Model<T>& model, const Tile<T>& tile, Range blocks, const T* u,
                         Place place, Worker& worker, Exchange& exchange, Sink sink) {
    const Stages<T>& stages =
        job_.derivative == Derivative::hessian ? tangent_.stages : *value_stages_;
    const Index run = std::max<Index>(plan_.sign_run, 1), entries = cloud_.block_entries;
    // Last block first: those are the ones still in the cache.
    for (Index end = blocks.end; end > blocks.begin; end -= run) {
        const Index first = std::max(end - run, blocks.begin);
        const Activity<T> kept = activity(first, worker, exchange);
        T* velocity = job_.samples == plan_.tile
                          ? worker.velocity.data()
                          : &velocities_[(place.chunk * cloud_.blocks + first) * entries];
        if (plan_.sign_run) {
            kernels_.signs.pull_back(model, tile, {first, end},
                                     {kept.values, kept_step_, plan_.bits}, u, place.adds,
                                     worker.delta.data(), velocity);
        } else {
            if (!plan_.keep) stages.reactivate(model, tile, first, kept);
            stages.pull_back(model, tile, first, kept, u, job_.pull_back == PullBack::all,
                             place.adds, worker.delta.data(), velocity);
        }
        for (Index block = first; place.finishes && block < end; ++block)
            sink(block, velocity + (block - first) * entries);
    }
}

template <class T>
Activity<T> Sweep<T>::activity(Index block, Worker& worker, Exchange& exchange) const {
    const Index plane = plan_.tile * cloud_.block_size, apart = cloud_.blocks * kept_step_;
    T *own = worker.activity.data(), *moves = own + (job_.jets() - 1) * 2 * plane;
    if (!plan_.keep) return {own, own + plane, moves, moves + plane};
    T* values = exchange.kept.data() + block * kept_step_;
    if (job_.derivative != Derivative::hessian)
        return {values, values + !plan_.bits * apart, moves, moves + plane};
    return {values, values + apart, values + 2 * apart, values + 3 * apart, true};
}

template <class T> void Sweep<T>::finish_chunks(Sink sink) {
    const Index entries = cloud_.block_entries;
    parallel_for(cloud_.blocks, double(plan_.chunks * entries) / 2, [&](Range own) {
        for (Index block = own.begin; block < own.end; ++block) {
            T* __restrict total = &velocities_[block * entries];
            for (Index chunk = 1; chunk < plan_.chunks; ++chunk) {
                const T* __restrict share = &velocities_[(chunk * cloud_.blocks + block) * entries];
                for (Index at = 0; at < entries; ++at) total[at] += share[at];
            }
            sink(block, total);
        }
    });
}

template class Sweep<float>;
template class Sweep<double>;

} // namespace rhoflow

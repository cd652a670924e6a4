#include "particles/sweep.hpp"

#include "parallel/interrupt.hpp"

namespace rhoflow {

template <class T>
Sweep<T>::Sweep(const Cloud<T>& cloud, const Samples& samples, Index batch, Pull pull,
                bool predicts, Change change)
    : cloud_(cloud), loss_(samples.data.loss), batch_(batch), pull_(pull), predicts_(predicts),
      change_(change), jets_(change == Change::none ? 1 : 2),
      forward_(change == Change::none ? kernels_.stages : tangent_.stages),
      backward_(change == Change::whole ? tangent_.stages : kernels_.stages),
      plan_(plan_sweep(cloud, batch, pull != Pull::none, predicts, jets_)), scores_(plan_.chunks) {
    const Index per_output = jets_ * cloud.shape.outputs * TileReader<T>::stride_for(plan_.tile);
    const Index plane = jets_ * plan_.tile * cloud.block;
    for (int thread = 0; thread < plan_.threads; ++thread) {
        workers_.push_back({TileReader<T>(samples, cloud.shape, plan_.tile, false),
                            Buffer<T>(per_output), Buffer<T>(per_output),
                            Buffer<T>(per_output * cloud.block / 2), Buffer<T>(2 * plane),
                            Buffer<T>(plane), Buffer<T>(cloud.block_entries, T(0))});
        if (thread == 0 || plan_.chunks > 1)
            exchanges_.push_back({Buffer<T>(2 * plan_.groups() * per_output),
                                  Buffer<T>(plan_.keep ? 2 * cloud.blocks * plane : 0)});
    }
    // Without the inner layer's rows, which are then never written, it has to start from zero.
    const Index entries = batch > plan_.tile ? plan_.chunks * cloud.theta.size() : 0;
    if (pull == Pull::all) velocities_ = Buffer<T>(entries);
    if (pull == Pull::outer) velocities_ = Buffer<T>(entries, T(0));
}

template <class T> Score Sweep<T>::run(const Request& request, Sink given) {
    T escaped = 0;
    Model<T> model = cloud_.model(request.theta, request.activation.view(&escaped));
    model.direction = request.direction;
    if (request.weight) model.weight = request.weight;
    const auto finished = [&](Index block, T* velocity) {
        kernels_.finish_radial(model, block, velocity);
        given(block, velocity);
    };
    const Sink sink = request.activation.is_radial() && pull_ == Pull::all ? Sink(finished) : given;
    std::fill(scores_.begin(), scores_.end(), ChunkScore{});

    const Index tiles = ceil_divide(ceil_divide(batch_, plan_.chunks), plan_.tile);
    for (Index chunk = 0; chunk < plan_.chunks; chunk += plan_.slab_chunks)
        for (Index tile = 0; tile < tiles; tile += plan_.slab_tiles) {
            poll_interrupt();
            run_slab(model, request, {chunk, std::min(plan_.chunks, chunk + plan_.slab_chunks)},
                     {tile, std::min(tiles, tile + plan_.slab_tiles)}, sink);
            check_slab(cloud_, request.activation, escaped, tile + plan_.slab_tiles >= tiles);
        }
    if (plan_.chunks > 1 && pull_ != Pull::none) finish_chunks(sink);

    Score total{};
    for (const Score& score : scores_)
        total = {total.loss + score.loss, total.correct + score.correct,
                 total.magnitude + score.magnitude};
    const auto count = double(batch_);
    return {total.loss / count, total.correct / count, total.magnitude / count};
}

template <class T>
void Sweep<T>::run_slab(const Model<T>& model, const Request& request, Range chunks, Range tiles,
                        Sink sink) {
    const Index count = chunks.end - chunks.begin;
    run_team(plan_.threads, plan_.tile_work * double(count * (tiles.end - tiles.begin)),
             [&](Team& team) {
                 Worker& worker = workers_[team.rank()];
                 if (plan_.chunks == 1)
                     return run_tiles(model, request, 0, tiles, team, worker, exchanges_[0], sink);
                 Team alone;
                 const Range own = team.share(count);
                 for (Index chunk = own.begin; chunk < own.end; ++chunk)
                     run_tiles(model, request, chunks.begin + chunk, tiles, alone, worker,
                               exchanges_[team.rank()], sink);
             });
}

template <class T>
void Sweep<T>::run_tiles(const Model<T>& model, const Request& request, Index chunk, Range tiles,
                         Team& team, Worker& worker, Exchange& exchange, Sink sink) {
    const Range samples = piece_of(batch_, plan_.chunks, chunk);
    const Range groups = team.share(plan_.groups());
    const Index* starts = plan_.group_starts.data();
    const Index plane = plan_.tile * cloud_.block, outputs = model.outputs;
    const auto activity = [&](Index block) {
        T* values = plan_.keep ? exchange.kept.data() + block * plane : worker.activity.data();
        const Index apart = plan_.keep ? cloud_.blocks * plane : plane;
        T* moves = values + (jets_ - 1) * 2 * apart;
        return Activity<T>{values, values + apart, moves, moves + apart};
    };

    for (Index number = tiles.begin; number < tiles.end; ++number) {
        const Index first = samples.begin + number * plan_.tile;
        if (first >= samples.end) return;
        const Tile<T> tile =
            worker.reader.read(request.position + first, std::min(plan_.tile, samples.end - first));

        T* f = worker.predictions.data();
        if (predicts_) {
            // Two sets of partial sums alternate, so that one barrier for each tile is enough.
            const Index per_group = jets_ * outputs * tile.stride;
            T* partials = exchange.partials.data() + number % 2 * plan_.groups() * per_group;
            for (Index group = groups.begin; group < groups.end; ++group)
                forward_.predict(model, tile, {starts[group], starts[group + 1]},
                                 activity(starts[group]), plan_.keep ? plane : 0,
                                 worker.sums.data(), partials + group * per_group);
            team.barrier();
            kernels_.reduce(tile, jets_ * outputs, partials, plan_.groups(), f);
            if (cloud_.ranks) cloud_.ranks->sum(team, f, per_group);
        }

        T* u = pull_ == Pull::none ? nullptr : worker.residuals.data();
        const bool leads = predicts_ && team.rank() == 0;
        const auto scale = T(1 / (cloud_.alpha * double(batch_)));
        kernels_.residual(loss_, tile, outputs, f, scale, u, leads ? &scores_[chunk] : nullptr,
                          request.with_loss);
        const Index changes = (jets_ - 1) * outputs * tile.stride; // where they begin, in f and u
        for (Index c = 0; leads && request.predictions && c < outputs; ++c)
            for (Index s = 0; s < tile.count; ++s)
                request.predictions[(first + s) * outputs + c] = f[changes + c * tile.stride + s];
        if (!u) continue;
        if (changes) tangent_.residual_change(loss_, tile, outputs, f, scale, u);
        if (change_ == Change::through_residual) u += changes;

        // Last block first: those are the ones still in the cache.
        const bool finishes = plan_.chunks == 1 && first + tile.count == batch_;
        for (Index block = starts[groups.end] - 1; block >= starts[groups.begin]; --block) {
            T* velocity =
                batch_ == plan_.tile
                    ? worker.velocity.data()
                    : &velocities_[(chunk * cloud_.blocks + block) * cloud_.block_entries];
            if (!plan_.keep) backward_.reactivate(model, tile, block, activity(block));
            backward_.pull_back(model, tile, block, activity(block), u, pull_ == Pull::all,
                                number > 0, worker.delta.data(), velocity);
            if (finishes) sink(block, velocity);
        }
    }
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

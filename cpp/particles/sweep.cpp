#include "particles/sweep.hpp"

#include "parallel/interrupt.hpp"

namespace rhoflow {

namespace {

// Where a pull-back leaves out the columns of w and b, it never writes them, so they start as
// zeros.
template <class T> Buffer<T> velocity_buffer(PullBack pull_back, Index entries) {
    switch (pull_back) {
    case PullBack::none: return Buffer<T>(0);
    case PullBack::outer: return Buffer<T>(entries, T(0));
    case PullBack::all: return Buffer<T>(entries);
    }
    __builtin_trap();
}

} // namespace

// Makes the plan and the memory. That waits for the first run, which tells the kind of activation.
template <class T> void Sweep<T>::prepare(const Request& request) {
    // A radial unit's distances and the tables of the signs both need every input, zero or not.
    const bool by_indices = samples_.data.nonzeros && !request.activation.is_radial() &&
                            samples_.data.nonzeros->repay_listing(samples_.data.dim, cloud_.blocks);
    const bool two_slopes = request.activation.has_two_slopes() && !request.gates &&
                            request.noise.dropout == 0 && !by_indices;
    plan_ = plan_sweep(cloud_, job_, two_slopes);
    scores_.resize(plan_.chunks);
    const Index channels = job_.channels_per_output() * cloud_.shape.outputs;
    const Index prediction_entries = channels * TileReader<T>::stride_for(plan_.tile);
    // A plane has a number for each sample of a tile and each particle of a block.
    const Index plane = plan_.tile * cloud_.block_size, planes = job_.channels_per_output() * plane;

    constexpr Index sign_bytes = 4; // for one sample and one block
    Index kept_arrays = job_.derivative == Derivative::hessian ? 4 : 2; // see `TileActivations`
    switch (plan_.kept) {
    case Kept::nothing: kept_step_ = 0; break;
    case Kept::activations: kept_step_ = plane; break;
    case Kept::signs:
        kept_step_ = ceil_divide(sign_bytes * plan_.tile, sizeof(T)), kept_arrays = 1;
        break;
    }

    const bool one_tile = job_.samples == plan_.tile;
    const Index blocks_at_once = std::max<Index>(plan_.sign_run, 1), lanes = cloud_.block_size / 2;
    const Index pull_back_scratch =
        plan_.uses_signs() ? (plan_.sign_run + sign_scratch_blocks) * plane : planes;
    std::vector<Worker> workers;
    shared_.clear();
    for (int thread = 0; thread < plan_.threads; ++thread) {
        workers.push_back(
            {.reader = TileReader<T>(samples_, cloud_.shape, plan_.tile,
                                     by_indices ? Inputs::by_indices : Inputs::dense),
             .predictions = Buffer<T>(prediction_entries),
             .residuals = Buffer<T>(prediction_entries),
             .predict_scratch = Buffer<T>(prediction_entries * lanes),
             .activations = Buffer<T>(2 * planes),
             .pull_back_scratch = Buffer<T>(pull_back_scratch),
             .velocity = velocity_buffer<T>(job_.pull_back,
                                            one_tile ? blocks_at_once * cloud_.block_entries : 0)});
        if (request.noise.label_noise > 0)
            workers.back().noisy_targets = Buffer<T>(prediction_entries, T(0));
        if (thread == 0 || plan_.chunks > 1)
            shared_.push_back({.partials = Buffer<T>(2 * plan_.groups() * prediction_entries),
                               .kept = Buffer<T>(kept_arrays * cloud_.blocks * kept_step_)});
    }
    velocities_ =
        velocity_buffer<T>(job_.pull_back, one_tile ? 0 : plan_.chunks * cloud_.theta.size());
    workers_ = std::move(workers); // last, so that a failed allocation leaves the sweep unprepared
}

template <class T> Score Sweep<T>::run(const Request& request, Sink callers_sink) {
    if (workers_.empty()) prepare(request);
    T out_of_reach = 0;
    Model<T> model = cloud_.model(request.theta, request.activation.view(&out_of_reach));
    model.direction = request.direction;
    model.activation.gates = request.gates;
    if (request.scaled_masses) model.scaled_masses = request.scaled_masses;
    const bool for_flow =
        request.gates || (request.exact_slopes && request.activation.has_slope_from_value());
    value_stages_ = for_flow ? &kernels_.flow_stages : &kernels_.stages;
    if (request.noise.dropout > 0) value_stages_ = &kernels_.dropout_stages;

    // The pull-backs of radial units and by signs leave sums that take one more step to be
    // velocities.
    const bool radial = request.activation.is_radial() && job_.pull_back == PullBack::all;
    const auto finishing_sink = [&](Index block, T* velocity) {
        (radial ? kernels_.finish_radial : kernels_.sign_stages.finish)(model, block, velocity);
        callers_sink(block, velocity);
    };
    const Sink sink = radial || plan_.uses_signs() ? Sink(finishing_sink) : callers_sink;
    std::fill(scores_.begin(), scores_.end(), ChunkScore{});

    const Index tiles = ceil_divide(ceil_divide(job_.samples, plan_.chunks), plan_.tile);
    for (Index chunk = 0; chunk < plan_.chunks; chunk += plan_.slab_chunks)
        for (Index tile = 0; tile < tiles; tile += plan_.slab_tiles) {
            poll_interrupt();
            run_slab(model, request, {chunk, std::min(plan_.chunks, chunk + plan_.slab_chunks)},
                     {tile, std::min(tiles, tile + plan_.slab_tiles)}, sink);
            check_slab(cloud_, request.activation, out_of_reach, tile + plan_.slab_tiles >= tiles);
        }
    if (plan_.chunks > 1 && job_.pulls_back()) finish_chunks(sink);

    Score total{};
    for (const Score& score : scores_)
        total = {total.loss + score.loss, total.correct + score.correct,
                 total.magnitude + score.magnitude};
    const auto count = double(job_.samples);
    return {total.loss / count, total.correct / count, total.magnitude / count};
}

// Runs these tiles of each of these chunks, in one parallel region.
template <class T>
void Sweep<T>::run_slab(const Model<T>& model, const Request& request, Range chunks, Range tiles,
                        Sink sink) {
    const Index count = chunks.end - chunks.begin;
    const double work = plan_.tile_work * double(count * (tiles.end - tiles.begin));
    run_team(plan_.threads, work, [&](Team& team) {
        Worker& worker = workers_[team.member()];
        if (plan_.chunks == 1)
            return run_tiles(model, request, 0, tiles, team, worker, shared_[0], sink);
        Team alone;
        const Range own = team.share(count);
        for (Index chunk = own.begin; chunk < own.end; ++chunk)
            run_tiles(model, request, chunks.begin + chunk, tiles, alone, worker,
                      shared_[team.member()], sink);
    });
}

// Takes these tiles of one chunk through the four stages, for this member's groups of particles.
template <class T>
void Sweep<T>::run_tiles(const Model<T>& model, const Request& request, Index chunk, Range tiles,
                         Team& team, Worker& worker, Shared& shared, Sink sink) {
    const Range samples = piece_of(job_.samples, plan_.chunks, chunk);
    const Range groups = team.share(plan_.groups());
    const Index* starts = plan_.group_starts.data();
    const Index outputs = model.outputs, channels = job_.channels_per_output() * outputs;
    const Loss loss = samples_.data.loss;

    for (Index number = tiles.begin; number < tiles.end; ++number) {
        const Index first = samples.begin + number * plan_.tile;
        if (first >= samples.end) return;
        Tile<T> tile =
            worker.reader.read(request.position + first, std::min(plan_.tile, samples.end - first));
        worker.dropout = {request.noise.step, request.noise.dropout, first};
        if (request.noise.label_noise > 0 && job_.pulls_back())
            add_label_noise(request.noise, first, outputs, tile, worker.noisy_targets.data());

        T* f = worker.predictions.data();
        if (job_.predicts()) {
            // Two sets of partial sums alternate, so that one barrier for each tile is enough.
            const Index per_group = channels * tile.stride;
            T* partials = shared.partials.data() + number % 2 * plan_.groups() * per_group;
            for (Index group = groups.begin; group < groups.end; ++group)
                predict(model, tile, {starts[group], starts[group + 1]}, worker, shared,
                        partials + group * per_group);
            team.barrier();
            kernels_.reduce(tile, channels, partials, plan_.groups(), f);
            if (cloud_.ranks) cloud_.ranks->sum(team, f, per_group);
        }

        // Every member now has the same predictions, and the first one reports them.
        const bool reports = job_.predicts() && team.member() == 0;
        const Index changes = job_.differentiates() ? outputs * tile.stride : 0; // where they begin
        if (reports && request.predictions)
            for (Index c = 0; c < outputs; ++c)
                for (Index s = 0; s < tile.count; ++s)
                    request.predictions[(first + s) * outputs + c] =
                        f[changes + c * tile.stride + s];
        if (request.given_predictions)
            for (Index c = 0; c < outputs; ++c)
                for (Index s = 0; s < tile.count; ++s)
                    f[c * tile.stride + s] = request.given_predictions[(first + s) * outputs + c];

        T* u = job_.pulls_back() ? worker.residuals.data() : nullptr;
        const auto scale = T(1 / (cloud_.alpha * double(job_.samples)));
        kernels_.residual(loss, tile, outputs, f, scale, u, reports ? &scores_[chunk] : nullptr,
                          request.with_loss);
        if (!u) continue;
        if (job_.differentiates()) tangent_.residual_change(loss, tile, outputs, f, scale, u);
        // A Gauss-Newton product is the plain pull-back of the change in the residuals.
        if (job_.derivative == Derivative::gauss_newton) u += changes;

        const TilePlace place{.chunk = chunk,
                              .write = number == 0 ? Write::assign : Write::add,
                              .finishes = plan_.chunks == 1 && first + tile.count == job_.samples};
        pull_back(model, tile, {starts[groups.begin], starts[groups.end]}, u, place, worker, shared,
                  sink);
    }
}

// Writes these blocks' share of one tile's predictions to `partial`.
template <class T>
void Sweep<T>::predict(const Model<T>& model, const Tile<T>& tile, Range blocks, Worker& worker,
                       Shared& shared, T* partial) {
    const TileActivations<T> kept = activations_of(blocks.begin, worker, shared);
    T* scratch = worker.predict_scratch.data();
    if (plan_.many_outputs)
        return kernels_.predict_many_outputs(*value_stages_, model, tile, blocks, kept, kept_step_,
                                             scratch, partial);
    const auto stage = plan_.kept == Kept::signs ? kernels_.sign_stages.predict
                       : job_.differentiates()   ? tangent_.stages.predict
                                                 : value_stages_->predict;
    stage(model, tile, blocks, kept, kept_step_, scratch, partial);
}

// Pulls one tile's residuals back to these blocks.
template <class T>
void Sweep<T>::pull_back(const Model<T>& model, const Tile<T>& tile, Range blocks, const T* u,
                         TilePlace place, Worker& worker, Shared& shared, Sink sink) {
    const Stages<T>& stages =
        job_.derivative == Derivative::hessian ? tangent_.stages : *value_stages_;
    const Index run = std::max<Index>(plan_.sign_run, 1), entries = cloud_.block_entries;
    T* scratch = worker.pull_back_scratch.data();
    // The last blocks go first, since they are still in the cache.
    for (Index end = blocks.end; end > blocks.begin; end -= run) {
        const Index first = std::max(end - run, blocks.begin);
        const TileActivations<T> kept = activations_of(first, worker, shared);
        T* velocity = job_.samples == plan_.tile
                          ? worker.velocity.data()
                          : &velocities_[(place.chunk * cloud_.blocks + first) * entries];
        if (plan_.uses_signs()) {
            kernels_.sign_stages.pull_back(model, tile, {first, end},
                                           {kept.values, kept_step_, plan_.kept == Kept::signs}, u,
                                           place.write, scratch, velocity);
        } else {
            if (plan_.kept == Kept::nothing) stages.reactivate(model, tile, first, kept);
            stages.pull_back(model, tile, first, kept, u, job_.pull_back, place.write, scratch,
                             velocity);
        }
        if (!place.finishes) continue;
        for (Index block = first; block < end; ++block)
            sink(block, velocity + (block - first) * entries);
    }
}

// Returns where a block's activations go: to the shared memory if they are kept for the pull-back,
// and otherwise to the worker's own, which the next block overwrites.
template <class T>
TileActivations<T> Sweep<T>::activations_of(Index block, Worker& worker, Shared& shared) const {
    const Index plane = plan_.tile * cloud_.block_size, apart = cloud_.blocks * kept_step_;
    T* own = worker.activations.data();
    T* changes = job_.differentiates() ? own + 2 * plane : own;
    T* kept = shared.kept.data() + block * kept_step_;
    const Dropout* dropout = worker.dropout.probability > 0 ? &worker.dropout : nullptr;
    switch (plan_.kept) {
    case Kept::nothing: return {own, own + plane, changes, changes + plane, false, dropout};
    case Kept::signs: return {kept, kept, changes, changes + plane}; // no slopes are written
    case Kept::activations:
        if (job_.derivative == Derivative::hessian)
            return {kept, kept + apart, kept + 2 * apart, kept + 3 * apart, true};
        return {kept, kept + apart, changes, changes + plane, false, dropout};
    }
    __builtin_trap();
}

// Adds up the chunks' velocities in order, and hands them to the sink.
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

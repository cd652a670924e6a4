#include "natural/adaptive.hpp"

#include "parallel/matrix.hpp"
#include "simd/natural_kernels.hpp"

namespace rhoflow {

namespace {

std::vector<Index> moving_columns(const AdaptiveNatural::Settings& settings) {
    std::vector<Index> columns;
    for (Index column = 0; column < settings.shape.parameters(); ++column)
        if (settings.trainable[settings.shape.part_of(column)]) columns.push_back(column);
    return columns;
}

// A's triangle is cut into one piece for this many rows, up to a limit.
constexpr Index rows_per_piece = 96, most_triangle_pieces = 64;

const Index lanes_of_a_sample = TileReader<double>::stride_for(1);

} // namespace

AdaptiveNatural::AdaptiveNatural(const Settings& settings, const double* theta,
                                 const double* masses, double curvature)
    : settings(settings), columns(moving_columns(settings)),
      size(settings.shape.width * Index(columns.size())), stride(round_up(size, 8) | 8),
      roots_(settings.shape.width), z_(roots_), values_(roots_), slopes_(roots_),
      pieces_(pieces_for(std::min(size / rows_per_piece, most_triangle_pieces))),
      f_(2 * settings.shape.outputs * lanes_of_a_sample, 0), u_(f_.size()),
      probe_(settings.shape.outputs), vectors_(2 * stride, 0), products_(2 * stride, 0),
      mirrored_(pieces_ * 2 * stride, 0), column_(stride, 0) {
    std::transform(masses, masses + settings.shape.width, roots_.begin(),
                   [](double mass) { return std::sqrt(mass); });
    committed = {0, Buffer<double>(settings.shape.width * settings.shape.parameters()),
                 Buffer<double>(size * stride, 0), Buffer<double>(2 * stride, 0)};
    std::copy_n(theta, committed.theta.size(), committed.theta.data());
    for (Index i = 0; i < size; ++i) committed.inverse[i * stride + i] = 1 / curvature;
}

// Sets `probe_` to R xi, where R R' is the loss's curvature at this sample and xi has random signs.
void AdaptiveNatural::draw_probe(const Tile<double>& sample, Loss loss, std::uint64_t step) {
    const Index outputs = settings.shape.outputs;
    std::uint64_t words[words_per_draw] = {};
    if (outputs > 1) instruction_set().random_words(settings.seed, Stream::choices, step, words);
    const auto sign = [&](Index c) {
        return ((words[c % words_per_draw] >> (c / words_per_draw % 64)) & 1) == 1 ? -1.0 : 1.0;
    };
    if (!traits_of(loss).takes_classes) {
        // The curvature is diagonal, so its product with a vector of ones is its diagonal.
        const Index half = outputs * sample.stride;
        std::fill_n(&f_[half], half, 1.0);
        in_precision<double>(instruction_set().tangent)
            .residual_change(loss, sample, outputs, f_.data(), -1, u_.data());
        for (Index c = 0; c < outputs; ++c)
            probe_[c] = sign(c) * std::sqrt(std::max(u_[half + c * sample.stride], 0.0));
        return;
    }
    // For classes with the probabilities p = y - u, a factor is R = diag(sqrt p) - p sqrt(p)'.
    const auto probability = [&](Index c) {
        return std::max(sample.y[c * sample.stride] - u_[c * sample.stride], 0.0);
    };
    double total = 0;
    for (Index c = 0; c < outputs; ++c) total += probe_[c] = sign(c) * std::sqrt(probability(c));
    for (Index c = 0; c < outputs; ++c) probe_[c] -= probability(c) * total;
}

// Sets `vectors_` to g = J' R xi and the velocity v = J' u / alpha for one sample, both in the
// coordinates sqrt(mass) theta. Returns false if the prediction has blown up.
bool AdaptiveNatural::prepare(const Activation<double>& activation, const Tile<double>& sample,
                              Loss loss, std::uint64_t step) {
    const Shape shape = settings.shape;
    const Index outputs = shape.outputs, parameters = shape.parameters();
    const double* theta = trial.theta.data();
    for (Index i = 0; i < shape.width; ++i)
        z_[i] = dot(theta + i * parameters + outputs, sample.x, shape.inputs());
    kernels<double>().evaluate(activation, 0, z_.data(), shape.width, values_.data());
    kernels<double>().evaluate(activation, 1, z_.data(), shape.width, slopes_.data());
    for (Index c = 0; c < outputs; ++c) {
        double sum = 0;
        for (Index i = 0; i < shape.width; ++i)
            sum += roots_[i] * roots_[i] * theta[i * parameters + c] * values_[i];
        f_[c * sample.stride] = settings.alpha * sum;
        if (!(std::abs(f_[c * sample.stride]) < blow_up_limit<double>)) return false;
    }
    kernels<double>().residual(loss, sample, outputs, f_.data(), 1, u_.data(), nullptr, false);
    draw_probe(sample, loss, step);

    double *g = vectors_.data(), *v = g + stride;
    for (Index i = 0; i < shape.width; ++i) {
        double a_probe = 0, a_residual = 0; // the dot products of a with R xi and with u
        for (Index c = 0; c < outputs; ++c) {
            a_probe += theta[i * parameters + c] * probe_[c];
            a_residual += theta[i * parameters + c] * u_[c * sample.stride];
        }
        const double value = roots_[i] * values_[i], slope = roots_[i] * slopes_[i];
        for (const Index column : columns) {
            *g++ = column < outputs ? value * probe_[column]
                                    : slope * a_probe * sample.x[column - outputs];
            *v++ = column < outputs ? value * u_[column * sample.stride]
                                    : slope * a_residual * sample.x[column - outputs];
        }
    }
    return true;
}

// Makes one pass over a piece of A. It applies the pending update, multiplies by g and v, and
// copies the piece's part of the column that this step damps.
void AdaptiveNatural::update_piece(Index piece, std::uint64_t step) {
    const auto edge = [&](Index k) {
        const auto row = Index(double(size) * std::sqrt(double(k) / double(pieces_)));
        return std::min(round_up(row, diagonal_square), size);
    };
    const Range rows{edge(piece), edge(piece + 1)};
    double* mirrored = &mirrored_[piece * 2 * stride];
    std::fill_n(mirrored, rows.end, 0.0), std::fill_n(mirrored + stride, rows.end, 0.0);
    instruction_set().natural->update_inverse({trial.inverse.data(),
                                               stride,
                                               1 / (1 - settings.forgetting),
                                               trial.pending.data(),
                                               trial.pending.data() + stride,
                                               {vectors_.data(), vectors_.data() + stride},
                                               {products_.data(), products_.data() + stride},
                                               {mirrored, mirrored + stride}},
                                              rows);
    const auto axis = Index(step % size);
    for (Index row = std::max(rows.begin, axis); row < rows.end; ++row)
        column_[row] = trial.inverse[row * stride + axis];
    if (rows.begin <= axis && axis < rows.end)
        std::copy_n(&trial.inverse[axis * stride], axis, column_.data());
}

// Finds the two vectors of this step's update of A, and moves theta along the updated A times v. At
// this point the matrix in memory is A / (1 - e).
void AdaptiveNatural::move(double length, std::uint64_t step) {
    for (Index piece = 0; piece < pieces_; ++piece)
        for (Index j = 0, end = 2 * stride; j < end; ++j)
            products_[j] += mirrored_[piece * end + j];
    const double e = settings.forgetting, extra = e * settings.damping * double(size);
    const double *g = vectors_.data(), *v = g + stride, *Ag = products_.data(), *Av = Ag + stride;
    const auto axis = Index(step % size);
    double *first = trial.pending.data(), *second = first + stride;
    const double gain = std::sqrt(e / (1 + e * std::max(dot(g, Ag, size), 0.0))),
                 corner = gain * Ag[axis];
    for (Index j = 0; j < size; ++j)
        first[j] = gain * Ag[j], second[j] = column_[j] - first[j] * corner;
    const double other_gain = std::sqrt(extra / (1 + extra * std::max(second[axis], 0.0)));
    for (Index j = 0; j < size; ++j) second[j] *= other_gain;

    const double along_first = dot(first, v, size), along_second = dot(second, v, size);
    for (Index i = 0, j = 0; i < settings.shape.width; ++i) {
        const double scale = length / (settings.alpha * roots_[i]);
        for (const Index column : columns) {
            trial.theta[i * settings.shape.parameters() + column] +=
                scale * (Av[j] - along_first * first[j] - along_second * second[j]);
            ++j;
        }
    }
    // The next pass divides A by 1 - e, so the pending vectors are scaled to match.
    for (Index j = 0, end = 2 * stride; j < end; ++j) first[j] *= 1 / std::sqrt(1 - e);
}

Index AdaptiveNatural::attempt(const ActivationTable<double>& activation, const Data& data,
                               std::span<const double> sizes) {
    trial.theta.assign(committed.theta), trial.inverse.assign(committed.inverse),
        trial.pending.assign(committed.pending);
    const auto count = Index(sizes.size());
    trial.step = committed.step + count;
    TileReader<double> reader({data}, settings.shape, 1);
    double out_of_reach = 0;
    Index sound = count;
    const double work = double(size * stride);
    run_team(threads_for(work / 2, pieces_), work * double(count), [&](Team& team) {
        const Range own = team.share(pieces_);
        for (Index k = 0; k < count; ++k) {
            const std::uint64_t step = committed.step + k;
            if (team.member() == 0 &&
                !prepare(activation.view(&out_of_reach), reader.read(step, 1), data.loss, step))
                sound = k;
            team.barrier();
            if (sound < count) return;
            // The passes go up and down in turn, so that each begins with what is still in the
            // cache.
            for (Index i = own.begin; i < own.end; ++i)
                update_piece(k % 2 == 1 ? own.begin + own.end - 1 - i : i, step);
            team.barrier();
            if (team.member() == 0) move(sizes[k], step);
        }
    });
    check_reach(out_of_reach);
    const bool finite = std::all_of(trial.theta.data(), trial.theta.data() + trial.theta.size(),
                                    [](double x) { return std::isfinite(x); });
    return sound == count && !finite ? count - 1 : sound;
}

} // namespace rhoflow

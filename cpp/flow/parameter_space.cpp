// Solves a network's implicit steps with a matrix that has a row for each variable.
#include "dense/lu.hpp"
#include "flow/network_systems.hpp"

namespace rhoflow {

namespace {

using Sharing = Panels::Sharing;

// Forms the whole matrix shift I + B + G' G M, from one run of samples at a time. The predictions
// can be lifted only if there is room to keep all of G.
class InParameterSpace final : public NetworkSystems {
  public:
    InParameterSpace(NetworkField<double>& field, const KinkedField* kinked, double most_bytes)
        : NetworkSystems(field, kinked), keeps_gradients_(bytes_with(observations_) <= most_bytes) {
    }

    Index lifted_size() const override {
        return keeps_gradients_ ? NetworkSystems::lifted_size() : 0;
    }

    double factor_work() const override {
        const auto p = double(unknowns_), n = double(observations_);
        return common_work() + product_work(p * (p + 16) * (n / 2 + p / 3)) +
               pass_work(p * (n + 6 * p));
    }
    double solve_work() const override {
        return pass_work(double(unknowns_ * (unknowns_ + observations_ + 100)));
    }
    double bytes() const override {
        return bytes_with(keeps_gradients_ ? observations_ : run_ * hessian_.outputs);
    }

  private:
    // A range of samples whose share of G' G and of the sums is added up apart from the others'.
    struct Chunk {
        NetworkHessian::Worker worker;
        Panels products;
        Buffer<double> sums;
    };

    // The memory needed if this many rows of G are kept.
    double bytes_with(Index rows) const {
        return 8 * (double(unknowns_) * double(unknowns_ + 2 * rows) + 3 * block_entries());
    }
    Index runs() const { return ceil_divide(hessian_.field.data.samples, run_); }

    // A small matrix has too few panels to share out, so its threads take chunks of samples
    // instead.
    void allocate() override {
        // The chunks' matrices have at most this many entries in all, and each has several runs.
        constexpr Index most_entries = 1 << 18, least_runs = 4;
        const Index count =
            pieces_for(std::min(runs() / least_runs, most_entries / (unknowns_ * unknowns_)));
        for (Index chunk = 0; chunk < count; ++chunk)
            chunks_.push_back({NetworkHessian::Worker(hessian_, run_), Panels(unknowns_, unknowns_),
                               Buffer<double>(hessian_.sum_count())});
        const Index rows = keeps_gradients_ ? observations_ : count * run_ * hessian_.outputs;
        transposed_ = Panels(hessian_.size(), rows), gradients_ = Panels(rows, unknowns_);
    }

    // Computes the lower triangle of G' G, and the sums behind B, over one chunk's samples.
    void add_up(Index number, Sharing sharing) {
        Chunk& chunk = chunks_[number];
        chunk.products.clear();
        std::fill_n(chunk.sums.data(), chunk.sums.size(), 0.0);
        const Range own = piece_of(runs(), Index(chunks_.size()), number);
        for (Index run = own.begin; run < own.end; ++run) {
            if (sharing == Sharing::all_threads) poll_interrupt();
            const Range samples{run * run_,
                                std::min((run + 1) * run_, hessian_.field.data.samples)};
            const Index first =
                (keeps_gradients_ ? run : number) * run_ / block_ * hessian_.outputs;
            const Range written =
                chunk.worker.differentiate(samples, sharing, transposed_, first, chunk.sums.data());
            gradients_.assign_transpose(transposed_, written, sharing);
            const Range rows{written.begin * block_, written.end * block_};
            chunk.products.for_each_panel(
                {0, chunk.products.count}, double((rows.end - rows.begin) * unknowns_), sharing,
                [&](Index panel) {
                    chunk.products.add_products(panel, panel, gradients_, gradients_, rows);
                });
        }
    }

    bool factor_matrix(double shift) override {
        const Index count = Index(chunks_.size());
        Panels& matrix = chunks_[0].products;
        if (count == 1) {
            add_up(0, Sharing::all_threads);
        } else {
            parallel_for(count, factor_work() / double(count), [&](Range own) {
                for (Index chunk = own.begin; chunk < own.end; ++chunk)
                    add_up(chunk, Sharing::this_thread);
            });
        }
        for (Index chunk = 1; chunk < count; ++chunk) {
            const auto add = [](const double* from, Index size, double* to) {
                for (Index i = 0; i < size; ++i) to[i] += from[i];
            };
            add(chunks_[chunk].products.row(0, 0), unknowns_ * unknowns_, matrix.row(0, 0));
            add(chunks_[chunk].sums.data(), hessian_.sum_count(), chunks_[0].sums.data());
        }
        matrix.mirror();

        // Turn G' G into the transpose of shift I + B + G' G M.
        const Index variables = hessian_.variables;
        parallel_for(hessian_.width, double(variables * unknowns_), [&](Range own) {
            std::vector<double> block(variables * variables);
            for (Index i = own.begin; i < own.end; ++i) {
                const Index first = i * variables;
                const double mass = hessian_.mass(i);
                for (Index panel = 0; panel < matrix.count; ++panel) {
                    double* rows = matrix.row(panel, first);
                    for (Index at = 0; at < variables * block_; ++at) rows[at] *= mass;
                }
                hessian_.block(i, chunks_[0].sums.data(), shift, block.data());
                for (Index v = 0; v < variables; ++v)
                    for (Index u = 0; u < variables; ++u)
                        matrix(first + u, first + v) += block[v * variables + u];
            }
        });
        for (Index spare = hessian_.size(); spare < unknowns_; ++spare) matrix(spare, spare) = 1;
        return factor_lu(matrix) == 0;
    }

    // Eliminating y leaves (shift I + B + G' G M) x = r - G' s.
    void solve_matrix(double* x, double* y) override {
        if (!keeps_gradients_) return solve_transposed(chunks_[0].products, x);
        gradients_.multiply_row(y, 0, pulled_back_.data());
        for (Index p = 0; p < hessian_.size(); ++p) x[p] -= pulled_back_[p];
        solve_transposed(chunks_[0].products, x);
        for (Index i = 0, p = 0; i < hessian_.width; ++i)
            for (Index v = 0; v < hessian_.variables; ++v, ++p)
                pulled_back_[p] = hessian_.mass(i) * x[p];
        transposed_.multiply_row(pulled_back_.data(), 1, y);
    }

    // The number of samples in a run. With about this many observations, a run's part of G stays in
    // the cache, and its products take long enough to hide the loading of their sums.
    static constexpr Index observations_per_run = 256;
    const Index run_ =
        std::min(round_up(std::max<Index>(observations_per_run / hessian_.outputs, 1), block_),
                 observations_ / hessian_.outputs);
    const bool keeps_gradients_;
    std::vector<Chunk> chunks_;
};

} // namespace

std::unique_ptr<NetworkSystems> systems_in_parameter_space(NetworkField<double>& field,
                                                           const KinkedField* kinked,
                                                           double most_bytes) {
    return std::make_unique<InParameterSpace>(field, kinked, most_bytes);
}

} // namespace rhoflow

#include "flow/network_systems.hpp"

#include <optional>

#include "dense/lu.hpp"
#include "parallel/matrix.hpp"

namespace rhoflow {

namespace {

// The vector operations in this many multiply-adds of a matrix product.
double product_work(double multiply_adds) {
    return 1.2 * multiply_adds / double(kernels<double>().block_size);
}
// And in one pass over this many entries, which memory or scalar code holds back.
double pass_work(double entries) { return entries / 2; }
constexpr double call_work = 20e3;

// The matrix is shift I + B + G' G M, in the terms of hessian_parts.hpp. Its transpose is what is
// stored and factored, since `solve_transposed` is the faster way round.
class NetworkSystems : public Linearisation<double> {
  public:
    NetworkSystems(NetworkField<double>& field, const KinkedField* kinked)
        : parts_(field, kinked), block_(field.cloud.block_size),
          parameters_(round_up(parts_.size(), block_)),
          observations_(round_up(field.data.samples, block_) * parts_.outputs) {}

    Index lifted_size() const override { return parts_.field.data.samples * parts_.outputs; }

    void evaluate_lifted(const Buffer<double>& y, const Buffer<double>& predictions,
                         Buffer<double>& velocity, Buffer<double>& mismatch) final {
        parts_.field.evaluate_given(y, predictions, velocity);
        for_each_entry(mismatch,
                       [to = mismatch.data(), own = parts_.field.last_predictions(y).data(),
                        given = predictions.data()](Index i) { to[i] = own[i] - given[i]; });
    }

    bool factor(const Buffer<double>& y, const Buffer<double>& velocity, double shift) final {
        if (variables_.size() == 0) {
            allocate();
            variables_ = Buffer<double>(parameters_), observed_ = Buffer<double>(observations_, 0);
            pulled_ = Buffer<double>(parameters_);
        }
        if (lifted_size() == 0) {
            Buffer<double> unused(y.size());
            parts_.field.evaluate(y, unused);
        }
        parts_.move_to(y, velocity);
        return factor_matrix(shift_ = shift);
    }

    void solve(Buffer<double>& vector, Buffer<double>& mismatch) final {
        std::fill_n(variables_.data() + parts_.size(), parameters_ - parts_.size(), 0.0);
        parts_.to_variables(vector, variables_.data());
        if (lifted_size() > 0) parts_.to_observations(mismatch, observed_.data());
        solve_matrix(variables_.data(), observed_.data());
        if (lifted_size() > 0) parts_.from_observations(observed_.data(), mismatch);
        parts_.from_variables(variables_.data(), shift_, vector);
    }

    virtual double bytes() const = 0;
    bool has_variables() const { return parts_.variables > 0; }

  protected:
    virtual void allocate() = 0;
    virtual bool factor_matrix(double shift) = 0;
    // Replaces r and s by the x and y for which (shift I + B) x + G' y = r and y - G M x = s.
    virtual void solve_matrix(double* r, double* s) = 0;

    double block_entries() const { return double(parts_.size() * parts_.coordinates); }
    double common_work() const {
        return call_work + parts_.differentiation_work() + parts_.field.evaluation_work +
               pass_work(4 * block_entries() * double(parts_.variables) +
                         30 * double(observations_ * parts_.outputs));
    }

    HessianParts parts_;
    const Index block_, parameters_, observations_; // both in whole panels
    Panels transposed_, gradients_;                 // G' and G
    Buffer<double> pulled_;                         // G' y

  private:
    Buffer<double> variables_, observed_;
    double shift_ = 0;
};

// Forms the whole matrix, a run of samples at a time. The predictions can be lifted only if there
// is room to keep G.
class InParameterSpace final : public NetworkSystems {
  public:
    InParameterSpace(NetworkField<double>& field, const KinkedField* kinked, double most_bytes)
        : NetworkSystems(field, kinked), keeps_gradients_(bytes_with(observations_) <= most_bytes) {
    }

    Index lifted_size() const override {
        return keeps_gradients_ ? NetworkSystems::lifted_size() : 0;
    }

    double factor_work() const override {
        const auto p = double(parameters_), n = double(observations_);
        return common_work() + product_work(p * (p + 16) * (n / 2 + p / 3)) +
               pass_work(p * (n + 6 * p));
    }
    double solve_work() const override {
        return pass_work(double(parameters_ * (parameters_ + observations_ + 100)));
    }
    double bytes() const override {
        return bytes_with(keeps_gradients_ ? observations_ : run_ * parts_.outputs);
    }

  private:
    // Samples whose sum of products is kept apart from the others'.
    struct Chunk {
        HessianParts::Worker worker;
        Panels products;
        Buffer<double> sums;
    };

    double bytes_with(Index rows) const {
        return 8 * (double(parameters_) * double(parameters_ + 2 * rows) + 3 * block_entries());
    }
    Index runs() const { return ceil_divide(parts_.field.data.samples, run_); }

    // A small matrix has too few panels to share out, so there threads take chunks of samples.
    void allocate() override {
        constexpr Index most_entries = 1 << 18, least_runs = 4;
        const Index count =
            pieces_for(std::min(runs() / least_runs, most_entries / (parameters_ * parameters_)));
        for (Index chunk = 0; chunk < count; ++chunk)
            chunks_.push_back({HessianParts::Worker(parts_, run_), Panels(parameters_, parameters_),
                               Buffer<double>(parts_.sum_count())});
        const Index rows = keeps_gradients_ ? observations_ : count * run_ * parts_.outputs;
        transposed_ = Panels(parts_.size(), rows), gradients_ = Panels(rows, parameters_);
    }

    void add_up(Index number, bool nested) {
        Chunk& chunk = chunks_[number];
        chunk.products.clear();
        std::fill_n(chunk.sums.data(), chunk.sums.size(), 0.0);
        const Range own = piece_of(runs(), Index(chunks_.size()), number);
        for (Index run = own.begin; run < own.end; ++run) {
            if (!nested) poll_interrupt();
            const Range samples{run * run_, std::min((run + 1) * run_, parts_.field.data.samples)};
            const Index first = (keeps_gradients_ ? run : number) * run_ / block_ * parts_.outputs;
            const Range written =
                chunk.worker.differentiate(samples, nested, transposed_, first, chunk.sums.data());
            gradients_.assign_transpose(transposed_, written, nested);
            const Range rows{written.begin * block_, written.end * block_};
            chunk.products.for_each_panel(
                {0, chunk.products.count}, double((rows.end - rows.begin) * parameters_), nested,
                [&](Index panel) {
                    chunk.products.add_products(panel, panel, gradients_, gradients_, rows);
                });
        }
    }

    bool factor_matrix(double shift) override {
        const Index count = Index(chunks_.size());
        Panels& matrix = chunks_[0].products;
        if (count == 1) {
            add_up(0, false);
        } else {
            parallel_for(count, factor_work() / double(count), [&](Range own) {
                for (Index chunk = own.begin; chunk < own.end; ++chunk) add_up(chunk, true);
            });
        }
        for (Index chunk = 1; chunk < count; ++chunk) {
            const auto add = [](const double* from, Index size, double* to) {
                for (Index i = 0; i < size; ++i) to[i] += from[i];
            };
            add(chunks_[chunk].products.row(0, 0), parameters_ * parameters_, matrix.row(0, 0));
            add(chunks_[chunk].sums.data(), parts_.sum_count(), chunks_[0].sums.data());
        }
        matrix.mirror();

        const Index variables = parts_.variables;
        parallel_for(parts_.width, double(variables * parameters_), [&](Range own) {
            std::vector<double> block(variables * variables);
            for (Index i = own.begin; i < own.end; ++i) {
                const Index first = i * variables;
                const double mass = parts_.mass(i);
                for (Index panel = 0; panel < matrix.count; ++panel) {
                    double* rows = matrix.row(panel, first);
                    for (Index at = 0; at < variables * block_; ++at) rows[at] *= mass;
                }
                parts_.block(i, chunks_[0].sums.data(), shift, block.data());
                for (Index v = 0; v < variables; ++v)
                    for (Index u = 0; u < variables; ++u)
                        matrix(first + u, first + v) += block[v * variables + u];
            }
        });
        for (Index spare = parts_.size(); spare < parameters_; ++spare) matrix(spare, spare) = 1;
        return factor_lu(matrix) == 0;
    }

    void solve_matrix(double* x, double* y) override {
        if (!keeps_gradients_) return solve_transposed(chunks_[0].products, x);
        gradients_.multiply_row(y, 0, pulled_.data());
        for (Index p = 0; p < parts_.size(); ++p) x[p] -= pulled_[p];
        solve_transposed(chunks_[0].products, x);
        for (Index i = 0, p = 0; i < parts_.width; ++i)
            for (Index v = 0; v < parts_.variables; ++v, ++p) pulled_[p] = parts_.mass(i) * x[p];
        transposed_.multiply_row(pulled_.data(), 1, y);
    }

    // The products of a run stay in the cache, and are long enough to hide their sums' loads.
    const Index run_ = std::min(round_up(std::max<Index>(256 / parts_.outputs, 1), block_),
                                observations_ / parts_.outputs);
    const bool keeps_gradients_;
    std::vector<Chunk> chunks_;
};

// By Woodbury's identity. With D = shift I + B, the solution is x = D^-1 (r - G' y), where
//
//     (I + G M D^-1 G') y = s + G M D^-1 r.
class InSampleSpace final : public NetworkSystems {
  public:
    using NetworkSystems::NetworkSystems;

    double factor_work() const override {
        const auto p = double(parameters_), n = double(observations_);
        const double products = n * (n + 16) * (p * (symmetric_ ? 0.5 : 1) + n / 3);
        return common_work() + product_work(products + 2 * n * block_entries()) +
               pass_work(n * (2 * p + 6 * n));
    }
    double solve_work() const override {
        return pass_work(double(observations_ * (parameters_ + observations_ + 100)) +
                         8 * block_entries());
    }
    double bytes() const override {
        return 8 * (double(observations_) * double(observations_ + 3 * parameters_) +
                    4 * block_entries());
    }

  private:
    void allocate() override {
        worker_.emplace(parts_, parts_.field.data.samples);
        transposed_ = Panels(parts_.size(), observations_);
        responses_ = Panels(parts_.size(), observations_);
        gradients_ = Panels(observations_, parameters_);
        matrix_ = Panels(observations_, observations_);
        sums_ = Buffer<double>(parts_.sum_count());
        inverses_ = Buffer<double>(parts_.size() * parts_.variables);
    }

    // The whole matrix is positive definite when this one has as many negative eigenvalues as D.
    bool factor_matrix(double shift) override {
        const Index variables = parts_.variables, size = parts_.size();
        for_each_entry(sums_, [to = sums_.data()](Index i) { to[i] = 0; });
        const Range written = worker_->differentiate({0, parts_.field.data.samples}, false,
                                                     transposed_, 0, sums_.data());
        gradients_.assign_transpose(transposed_, written, false);
        const double negative =
            parallel_sum(parts_.width, double(variables * variables * variables), [&](Range own) {
                double count = 0;
                for (Index i = own.begin; i < own.end; ++i) {
                    parts_.block(i, sums_.data(), shift, inverse(i));
                    const Index found = invert(variables, inverse(i));
                    count += found < 0 ? NAN : double(found);
                }
                return count;
            });
        if (std::isnan(negative)) return false;

        matrix_.clear();
        matrix_.for_each_panel(
            {0, matrix_.count}, double(size * observations_), false, [&](Index panel) {
                for (Index i = 0; i < parts_.width; ++i) { // (M D^-1)' G'
                    double* rows = responses_.row(panel, i * variables);
                    flow_kernels().multiply(Operand::transposed, variables, inverse(i), variables,
                                            variables, transposed_.row(panel, i * variables), 0,
                                            rows);
                    const double mass = parts_.mass(i);
                    for (Index at = 0; at < variables * block_; ++at) rows[at] *= mass;
                }
                matrix_.add_products(panel, symmetric_ ? panel : 0, transposed_, responses_,
                                     {0, size});
            });
        if (symmetric_) matrix_.mirror();
        for (Index i = 0; i < observations_; ++i) matrix_(i, i) += 1;
        return double(factor_lu(matrix_)) == negative;
    }

    void solve_matrix(double* x, double* y) override {
        responses_.multiply_row(x, 1, y);
        solve_transposed(matrix_, y);
        gradients_.multiply_row(y, 0, pulled_.data());
        const Index variables = parts_.variables;
        parallel_for(parts_.width, double(variables * variables), [&](Range own) {
            for (Index i = own.begin; i < own.end; ++i) {
                double *rest = &pulled_[i * variables], *solution = x + i * variables;
                for (Index v = 0; v < variables; ++v) rest[v] = solution[v] - rest[v];
                for (Index v = 0; v < variables; ++v)
                    solution[v] = dot(inverse(i) + v * variables, rest, variables);
            }
        });
    }

    double* inverse(Index particle) {
        return &inverses_[particle * parts_.variables * parts_.variables];
    }

    // A mass feels its particle's moves, but the particle's own force does not feel its mass.
    const bool symmetric_ = parts_.field.birth_death == 0;
    std::optional<HessianParts::Worker> worker_;
    Panels responses_, matrix_; // (M D^-1)' G', and the system's
    Buffer<double> sums_, inverses_;
};

} // namespace

std::unique_ptr<Linearisation<double>> network_systems(NetworkField<double>& field,
                                                       const KinkedField* kinked, double bytes) {
    std::unique_ptr<NetworkSystems> best,
        both[] = {std::make_unique<InParameterSpace>(field, kinked, bytes),
                  std::make_unique<InSampleSpace>(field, kinked)};
    for (auto& systems : both)
        if (systems->has_variables() && systems->bytes() <= bytes &&
            (!best || systems->factor_work() < best->factor_work()))
            best = std::move(systems);
    return best;
}

} // namespace rhoflow

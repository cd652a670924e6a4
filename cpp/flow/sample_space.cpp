// Solves a network's implicit steps with a matrix that has a row for each sample and output.
#include <optional>

#include "dense/lu.hpp"
#include "flow/network_systems.hpp"
#include "parallel/matrix.hpp"

namespace rhoflow {

namespace {

using Sharing = Panels::Sharing;

// This uses Woodbury's identity. With D = shift I + B, which is block diagonal, the solution is x =
// D^-1 (r - G' y), where
//
//     (I + G M D^-1 G') y = s + G M D^-1 r.
class InSampleSpace final : public NetworkSystems {
  public:
    using NetworkSystems::NetworkSystems;

    double factor_work() const override {
        const auto p = double(unknowns_), n = double(observations_);
        const double products = n * (n + 16) * (p * (symmetric_ ? 0.5 : 1) + n / 3);
        return common_work() + product_work(products + 2 * n * block_entries()) +
               pass_work(n * (2 * p + 6 * n));
    }
    double solve_work() const override {
        return pass_work(double(observations_ * (unknowns_ + observations_ + 100)) +
                         8 * block_entries());
    }
    double bytes() const override {
        return 8 * (double(observations_) * double(observations_ + 3 * unknowns_) +
                    4 * block_entries());
    }

  private:
    void allocate() override {
        worker_.emplace(hessian_, hessian_.field.data.samples);
        transposed_ = Panels(hessian_.size(), observations_);
        responses_ = Panels(hessian_.size(), observations_);
        gradients_ = Panels(observations_, unknowns_);
        matrix_ = Panels(observations_, observations_);
        sums_ = Buffer<double>(hessian_.sum_count());
        inverses_ = Buffer<double>(hessian_.size() * hessian_.variables);
    }

    // The whole matrix is positive definite when I + G M D^-1 G' has as many negative eigenvalues
    // as D has.
    bool factor_matrix(double shift) override {
        const Index variables = hessian_.variables, size = hessian_.size();
        for_each_entry(sums_, [to = sums_.data()](Index i) { to[i] = 0; });
        const Range written = worker_->differentiate(
            {0, hessian_.field.data.samples}, Sharing::all_threads, transposed_, 0, sums_.data());
        gradients_.assign_transpose(transposed_, written, Sharing::all_threads);
        const double negative =
            parallel_sum(hessian_.width, double(variables * variables * variables), [&](Range own) {
                double count = 0;
                for (Index i = own.begin; i < own.end; ++i) {
                    hessian_.block(i, sums_.data(), shift, inverse(i));
                    const Index found = invert(variables, inverse(i));
                    count += found < 0 ? NAN : double(found);
                }
                return count;
            });
        if (std::isnan(negative)) return false;

        matrix_.clear();
        matrix_.for_each_panel({0, matrix_.count}, double(size * observations_),
                               Sharing::all_threads, [&](Index panel) {
                                   for (Index i = 0; i < hessian_.width; ++i) { // (M D^-1)' G'
                                       double* rows = responses_.row(panel, i * variables);
                                       flow_kernels().multiply(
                                           Operand::transposed, variables, inverse(i), variables,
                                           variables, transposed_.row(panel, i * variables), 0,
                                           rows);
                                       const double mass = hessian_.mass(i);
                                       for (Index at = 0; at < variables * block_; ++at)
                                           rows[at] *= mass;
                                   }
                                   matrix_.add_products(panel, symmetric_ ? panel : 0, transposed_,
                                                        responses_, {0, size});
                               });
        if (symmetric_) matrix_.mirror();
        for (Index i = 0; i < observations_; ++i) matrix_(i, i) += 1;
        return double(factor_lu(matrix_)) == negative;
    }

    void solve_matrix(double* x, double* y) override {
        responses_.multiply_row(x, 1, y);
        solve_transposed(matrix_, y);
        gradients_.multiply_row(y, 0, pulled_back_.data());
        const Index variables = hessian_.variables;
        parallel_for(hessian_.width, double(variables * variables), [&](Range own) {
            for (Index i = own.begin; i < own.end; ++i) {
                double *rest = &pulled_back_[i * variables], *solution = x + i * variables;
                for (Index v = 0; v < variables; ++v) rest[v] = solution[v] - rest[v];
                for (Index v = 0; v < variables; ++v)
                    solution[v] = dot(inverse(i) + v * variables, rest, variables);
            }
        });
    }

    // A particle's block of D^-1, (variables, variables).
    double* inverse(Index particle) {
        return &inverses_[particle * hessian_.variables * hessian_.variables];
    }

    // Birth and death break the symmetry: a mass's rate depends on its particle's position, but the
    // particle's own force does not depend on its mass.
    const bool symmetric_ = hessian_.field.birth_death == 0;
    std::optional<NetworkHessian::Worker> worker_;
    Panels responses_, matrix_; // (M D^-1)' G', and the factors of (I + G M D^-1 G')'
    Buffer<double> sums_, inverses_;
};

} // namespace

std::unique_ptr<NetworkSystems> systems_in_sample_space(NetworkField<double>& field,
                                                        const KinkedField* kinked) {
    return std::make_unique<InSampleSpace>(field, kinked);
}

} // namespace rhoflow

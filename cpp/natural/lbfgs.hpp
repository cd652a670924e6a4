// The memory of L-BFGS, and the two-loop recursion that turns it into a step (Nocedal, 1980).
//
// L-BFGS approximates the inverse Hessian H of a function from its last few steps s, and the
// changes y in its gradient along them. It starts from a preconditioner H0, which the caller gives,
// and corrects that with each pair in turn so that H y = s. The caller also does the line search.
#pragma once

#include <deque>
#include <vector>

#include "parallel/function_ref.hpp"
#include "parallel/matrix.hpp"

namespace rhoflow {

class Lbfgs {
  public:
    using Vector = std::vector<double>; // all of those given to one object have the same size

    // At most `capacity` pairs are remembered. A new one then replaces the oldest.
    explicit Lbfgs(Index capacity) : capacity_(capacity) {}

    // Remembers a step and the change in the gradient along it. The pair is ignored unless s . y >
    // 0, which keeps H positive definite.
    void remember(Vector step, Vector gradient_change);
    void clear() { pairs_.clear(); }
    Index size() const { return Index(pairs_.size()); }

    // Returns H times the vector. For a gradient, that is minus the quasi-Newton step.
    // `precondition` replaces its argument by H0 times it, and is called once.
    Vector inverse_hessian_times(Vector vector, FunctionRef<void(Vector&)> precondition) const;

    // The usual multiple of the identity for H0: s . y / y . y of the newest pair, or 1 if there is
    // none.
    double identity_scale() const;

  private:
    struct Pair {
        Vector step, gradient_change;
        double curvature; // their dot product
    };

    const Index capacity_;
    std::deque<Pair> pairs_; // from the oldest to the newest
};

} // namespace rhoflow

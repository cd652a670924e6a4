// `Optimizer`, the interface of what takes a step of SGD, and the two kinds of update behind it.
//
// A step has two halves. The `Gradient` gives the drift, and the optimizer turns it into a move. An
// optimizer keeps its state in `Step::moments`, so its own members are only working memory.
#pragma once

#include "particles/gradient.hpp"

namespace rhoflow {

template <class T> class Optimizer {
  public:
    virtual ~Optimizer() = default;

    // Returns how many numbers it keeps for each weight.
    virtual Index moment_count() const = 0;

    // Whether its direction is the drift itself, so that `OnlineSgd` may take its steps.
    virtual bool is_plain() const { return false; }

    // Takes one step. Returns false if the network has blown up, and the weights then mean nothing.
    virtual bool take(const Step<T>& step, Gradient<T>& gradient) = 0;
};

// An optimizer that needs just one drift, which may have been taken anywhere.
template <class T> class Update : public Optimizer<T> {
  public:
    bool take(const Step<T>& step, Gradient<T>& gradient) final {
        return follow_drift_at(step.model.theta, step, gradient);
    }

    // Moves the step's particles by the drift that particles at the packed `theta` have.
    virtual bool follow_drift_at(const T* theta, const Step<T>& step, Gradient<T>& gradient) = 0;
};

// Applies a rule of simd/rules.hpp. Each block moves as soon as its drift is known.
template <class T> class ElementwiseUpdate final : public Update<T> {
  public:
    explicit ElementwiseUpdate(const RuleSettings& settings) : settings_(settings) {
        switch (settings.rule) {
#define RHOFLOW_RULE_COUNTS(name, Type, moments, corrected)                                        \
    case Rule::name: moment_count_ = moments, corrected_ = corrected; break;
            RHOFLOW_RULES(RHOFLOW_RULE_COUNTS)
        }
    }

    Index moment_count() const override { return moment_count_; }
    bool is_plain() const override { return settings_.rule == Rule::plain; }

    bool follow_drift_at(const T* theta, const Step<T>& step, Gradient<T>& gradient) override {
        for (Index j = 0; j < corrected_; ++j)
            settings_.corrections[j] = 1 - std::pow(settings_.numbers[j], double(step.number + 1));
        return gradient.clipped_drift(step, theta, [&](Index block, T* drift) {
            simd_.descend(step.model, step.motion, step, settings_, block, step.weights, drift,
                          step.moments + block * moment_count_ * step.cloud.block_entries);
        });
    }

  private:
    const Kernels<T>& simd_ = kernels<T>();
    RuleSettings settings_;
    Index moment_count_ = 0, corrected_ = 0;
};

// An update that needs the drift of all the particles before any can move.
template <class T> class WholeUpdate : public Update<T> {
  public:
    explicit WholeUpdate(const Cloud<T>& cloud) : direction_(cloud) {}

    bool follow_drift_at(const T* theta, const Step<T>& step, Gradient<T>& gradient) final {
        const auto gather = [&](Index block, T* drift) {
            direction_.put(step.motion, block, drift);
        };
        if (!gradient.clipped_drift(step, theta, gather)) return false;
        make_direction(step, direction_);
        const RuleSettings plain{Rule::plain, {}, {}, {}};
        step.cloud.for_each_block([&](Index block) {
            simd_.descend(step.model, step.motion, step, plain, block, step.weights,
                          direction_.block(block), nullptr);
        });
        return true;
    }

  private:
    // Replaces the drift by the direction, and updates the moments. Frozen parts must stay 0.
    virtual void make_direction(const Step<T>& step, Gathered<T>& drift) = 0;

    const Kernels<T>& simd_ = kernels<T>();
    Gathered<T> direction_;
};

} // namespace rhoflow

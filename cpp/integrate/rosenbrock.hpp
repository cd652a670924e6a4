// Steinebach's Rosenbrock method Rodas5P: fifth order, with an error estimate and an interpolant of
// the fourth, and stable for steps of any length. Its eight stages share one matrix:
//
//     (I / (gamma h) - J) k_i = F(y + sum over j < i of a_ij k_j) + sum over j < i of c_ij k_j / h.
//
// Lifted unknowns (see `Linearisation`) have stages q_i of their own, with the same a_ij and no
// terms in 1 / h. The result is the last stage's argument plus k_8, and k_8 is the error estimate.
#pragma once

#include <cmath>

#include "integrate/method.hpp"

namespace rhoflow {

template <class T> class Rosenbrock final : public Method<T> {
  public:
    using typename Method<T>::Start;

    // The field must have a linearisation.
    explicit Rosenbrock(Field<T>& field) : field_(field), systems_(*field.linearisation()) {}

    int error_power() const override { return 5; }
    double step_tolerance(double accuracy) const override { return tolerance_share * accuracy; }
    double longest_stable_step(double) const override { return INFINITY; }
    bool ends_on_slow_manifold() const override { return true; }
    double work(double, double) const override {
        return systems_.factor_work() + stages * (field_.evaluation_work + systems_.solve_work());
    }

    bool begin(const Start& start, PathStep<T>& step) override {
        if (k_[0].size() == 0) allocate(start.y.size());
        const bool lifts = systems_.lifted_size() > 0;
        if (lifts && !start.lifted) field_.predict(start.y, first_lifted_);
        const Buffer<T>& lifted = start.lifted ? *start.lifted : first_lifted_;
        if (step.lifted_end.size() != lifted.size()) step.lifted_end = Buffer<T>(lifted.size());

        if (lifts) systems_.evaluate_lifted(start.y, lifted, first_velocity_, q_[0]);
        const Buffer<T>& velocity = lifts ? first_velocity_ : start.velocity;
        if (!systems_.factor(start.y, velocity, 1 / (gamma * step.length))) return false;
        k_[0].assign(velocity);
        systems_.solve(k_[0], q_[0]);
        for (int i = 1; i < stages; ++i) {
            combine(start.y.data(), i, a[i - 1], 1, k_terms_, step.end);
            field_.constrain(step.end);
            if (lifts) {
                combine(lifted.data(), i, a[i - 1], 1, q_terms_, step.lifted_end);
                systems_.evaluate_lifted(step.end, step.lifted_end, step.end_velocity, q_[i]);
            } else {
                field_.evaluate(step.end, step.end_velocity);
            }
            combine(step.end_velocity.data(), i, c[i - 1], 1 / step.length, k_terms_, k_[i]);
            systems_.solve(k_[i], q_[i]);
        }
        combine<T>(nullptr, stages, a[stages - 1], 1, k_terms_, step.chord);
        combine(lifted.data(), stages, a[stages - 1], 1, q_terms_, step.lifted_end);
        return true;
    }

    void finish(const Start&, PathStep<T>& step) override {
        step.error.assign(k_[stages - 1]);
        for (int power = 0; power < 3; ++power)
            combine<T>(nullptr, stages, bend_weights[power], 1, k_terms_, step.bends[power]);
    }

    // An implicit step damps the stiff modes of a perturbation, by (I / h - gamma J)^-1.
    void respond(double, Buffer<T>& change) override {
        std::fill_n(q_[0].data(), q_[0].size(), T(0));
        systems_.solve(change, q_[0]);
        for_each_entry(change, [v = change.data()](Index i) { v[i] /= T(gamma); });
    }

    void evaluate_on_slow_manifold(PathStep<T>& step) override {
        if (systems_.lifted_size() > 0)
            systems_.evaluate_lifted(step.end, step.lifted_end, k_[0], q_[0]);
    }

  private:
    void allocate(Index size) {
        for (int i = 0; i < stages; ++i) {
            k_[i] = Buffer<T>(size), q_[i] = Buffer<T>(systems_.lifted_size());
            k_terms_[i] = k_[i].data(), q_terms_[i] = q_[i].data();
        }
        first_velocity_ = Buffer<T>(size), first_lifted_ = Buffer<T>(systems_.lifted_size());
    }

    static constexpr double tolerance_share = 0.5; // set by `make accuracy`

    static constexpr int stages = 8;
    static constexpr double gamma = 0.21193756319429014;
    // The coefficients a_ij and c_ij for stages 2 to 8. The last row of a holds the weights of the
    // result.
    static constexpr double a[8][8] = {
        {3.0},
        {2.849394379747939, 0.45842242204463923},
        {-6.954028509809101, 2.489845061869568, -10.358996098473584},
        {2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641},
        {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946},
        {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946, 1.0},
        {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946, 1.0, 1.0},
        {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946, 1.0, 1.0, 1.0}};
    static constexpr double c[7][7] = {
        {-14.155112264123755},
        {-17.97296035885952, -2.859693295451294},
        {147.12150275711716, -1.41221402718213, 71.68940251302358},
        {165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306},
        {24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
         -0.6610691825249471},
        {30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
         -19.097331116725623, -28.087943162872662},
        {37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
         -40.06618937091002, -54.66780262877968, -9.48861652309627}};
    // The weights of the stages in each of the interpolant's three bends.
    static constexpr double bend_weights[3][8] = {
        {25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
         0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493},
        {-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
         20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372},
        {11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
         -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722}};

    Field<T>& field_;
    Linearisation<T>& systems_;
    Buffer<T> k_[stages], q_[stages];                 // the stages of y, and of the lifted unknowns
    T *k_terms_[stages] = {}, *q_terms_[stages] = {}; // their addresses, as `combine` takes them
    Buffer<T> first_velocity_, first_lifted_;         // V(y, p) and p at the step's start
};

} // namespace rhoflow

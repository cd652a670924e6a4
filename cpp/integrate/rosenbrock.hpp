// Steinebach's Rosenbrock method Rodas5P: fifth order, with an error estimate and an interpolant of
// the fourth, and stable for steps of any length. Its eight stages share one matrix:
//
//     (I / (gamma h) - J) k_i = F(y + sum over j < i of a_ij k_j) + sum over j < i of c_ij k_j / h.
//
// The result is the last stage's argument plus k_8, and k_8 is the error estimate.
#pragma once

#include <cmath>

#include "integrate/method.hpp"

namespace rhoflow {

template <class T> class Rosenbrock final : public Method<T> {
  public:
    using typename Method<T>::Start;

    explicit Rosenbrock(Field<T>& field) : field_(field), systems_(*field.linearisation()) {}

    int error_power() const override { return 5; }
    double step_tolerance(double accuracy) const override { return tolerance_share * accuracy; }
    double longest_stable_step(double) const override { return INFINITY; }
    bool ends_on_slow_manifold() const override { return true; }
    double work(double, double) const override {
        return systems_.factor_work() + stages * (field_.evaluation_work + systems_.solve_work());
    }

    bool begin(const Start& start, PathStep<T>& step) override {
        if (!systems_.factor(start.y, start.velocity, 1 / (gamma * step.length))) return false;
        for (int i = 0; i < stages; ++i) {
            if (k_[i].size() == 0) k_[i] = Buffer<T>(start.y.size()), terms_[i] = k_[i].data();
            if (i == 0) {
                k_[0].assign(start.velocity);
            } else {
                combine(start.y.data(), i, a[i - 1], 1, terms_, step.end);
                field_.constrain(step.end);
                field_.evaluate(step.end, step.end_velocity);
                combine(step.end_velocity.data(), i, c[i - 1], 1 / step.length, terms_, k_[i]);
            }
            systems_.solve(k_[i]);
        }
        combine(terms_[stages - 1], stages - 1, a[stages - 2], 1, terms_, step.chord);
        return true;
    }

    void finish(const Start&, PathStep<T>& step) override {
        step.error.assign(k_[stages - 1]);
        for (int power = 0; power < 3; ++power)
            combine<T>(nullptr, stages, bend_weights[power], 1, terms_, step.bends[power]);
    }

    void respond(double, Buffer<T>& change) override {
        systems_.solve(change);
        for_each_entry(change, [v = change.data()](Index i) { v[i] /= T(gamma); });
    }

  private:
    static constexpr double tolerance_share = 0.5; // set by `make accuracy`

    static constexpr int stages = 8;
    static constexpr double gamma = 0.21193756319429014;
    // For stages 2 to 8.
    static constexpr double a[7][7] = {
        {3.0},
        {2.849394379747939, 0.45842242204463923},
        {-6.954028509809101, 2.489845061869568, -10.358996098473584},
        {2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641},
        {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946},
        {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946, 1.0},
        {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946, 1.0, 1.0}};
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
    static constexpr double bend_weights[3][8] = {
        {25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
         0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493},
        {-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
         20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372},
        {11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
         -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722}};

    Field<T>& field_;
    Linearisation<T>& systems_;
    Buffer<T> k_[stages];
    T* terms_[stages] = {};
};

} // namespace rhoflow

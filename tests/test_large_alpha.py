"""As α grows, the flow and SGD approach the kernel limit."""

import numpy as np
import pytest
import rhoflow as rf
from reference import problem


def test_a_long_float32_run_at_large_alpha_keeps_to_float64():
    net, data = problem(100, 40, centered=True, alpha=3000, dtype=np.float32)
    single, double = (
        rf.sgd(start, data, 3000, batch=None, record=2).predict(data.X)
        for start in (net, net.replace(theta=net.theta.astype(float)))
    )
    assert abs(single - double).max() < 1e-3


def test_the_residual_falls_by_the_kernel_along_a_real_run():
    net, data = problem(50, 12, 3, outputs=2)
    h = 1e-3
    run = rf.gradient_flow(
        net, data, 6, tol=1e-10, record=[k + d for k in (1, 5) for d in (-h, 0, h)], keep=True
    )
    for at in (1, 4):
        u = (data.y - run.states[at](data.X)).ravel()
        rate = -2 * u @ (rf.ntk_operator(run.states[at], data.X) @ u) / 12**2
        assert (run.loss[at + 1] - run.loss[at - 1]) / h == pytest.approx(rate, rel=1e-5)


def power(alphas, values):
    return np.polyfit(np.log(alphas), np.log(values), 1)[0]


@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_smooth_flows_reach_the_limit_as_one_over_alpha_squared(loss):
    net, data = problem(64, 20, 3, loss=loss, centered=True)
    options = {"rates": {"a": 2.0}, "schedule": lambda t: 1 + t / 10, "tol": 1e-11, "record": 2}
    limit, alphas = rf.kernel_flow(net, data, 5, **options).predict(data.X), [10, 100, 1000, 10_000]
    observe = {"drift": rf.kernel_drift(net, data)}
    runs = [
        rf.gradient_flow(net.replace(alpha=a), data, 5, observe=observe, **options) for a in alphas
    ]
    assert power(alphas, [abs(run.predict(data.X) - limit).max() for run in runs]) == pytest.approx(
        -2, abs=0.05
    )
    assert power(alphas, [run["drift"][-1] for run in runs]) == pytest.approx(-2, abs=0.05)


def test_the_relu_kernel_drifts_as_one_over_root_alpha_or_slower_than_smooth():
    net, data = problem(2000, 40, 3, "relu", centered=True)
    alphas, drift = [10, 100, 1000], rf.kernel_drift(net, data)
    drifts = [
        drift(rf.gradient_flow(net.replace(alpha=a), data, 5, record=2).final) for a in alphas
    ]
    assert power(alphas, drifts) == pytest.approx(-0.5, abs=0.2)


@pytest.mark.parametrize("alpha", [1e2, 1e3, 1e4])
@pytest.mark.parametrize("batch", [1, None])
def test_sgd_at_large_alpha_is_the_kernel_recursion(alpha, batch):
    net, data = problem(64, 20, 3, centered=True, alpha=alpha)
    H, f = rf.ntk(net, data.X), np.zeros(20)
    for k in range(500):
        f += 0.01 * (H @ (data.y - f) / 20 if batch is None else H[k % 20] * (data.y - f)[k % 20])
    found = rf.sgd(net, data, 5, step=0.01, batch=batch, order="cyclic").predict(data.X)
    assert abs(found - f).max() < 10 / alpha**2


@pytest.mark.parametrize("alpha", [1, 30, 300, 1e3, 3e3, 1e4, 1e6])
@pytest.mark.parametrize(("batch", "step"), [(1, 1e-2), (None, 1e-1), (None, 1e-3)])
def test_float32_sgd_is_accurate_or_says_that_it_cannot_be(alpha, batch, step):
    net, data = problem(64, 20, 3, centered=True, alpha=alpha, dtype=np.float32)

    def end(start):
        return rf.sgd(start, data, 20, step=step, batch=batch, seed=0, record=2).predict(data.X)

    try:
        found = end(net)
    except ValueError as error:
        refusal = str(error)
        assert alpha > 1
        assert "float64" in refusal
    else:
        assert (
            np.sqrt(np.square(found - end(net.replace(theta=net.theta.astype(float)))).mean())
            < 1e-2
        )


def test_the_order_of_the_limits_does_not_matter():
    data = problem(rows=10, dim=2)[1]
    limit = rf.kernel_flow(rf.InfiniteNetwork(2, "tanh"), data, 10, record=11).loss
    gaps = [
        abs(
            rf.mean_field(
                rf.InfiniteNetwork(2, "tanh", alpha=a), data, 10, record=11, tol=3e-4
            ).loss
            - limit
        ).max()
        for a in (1, 100)
    ]
    assert gaps[1] < 3e-4 < gaps[0] / 10

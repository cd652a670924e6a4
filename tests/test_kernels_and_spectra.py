"""The kernels' spectra and observers, and what the kernels refuse."""

import os
import pickle

import numpy as np
import pytest
import rhoflow as rf
from reference import assert_close, problem, sphere
from scipy import stats


def test_observers_pickle_and_ignore_scale():
    net, data = problem(activation="relu", bias=False, outputs=2)
    huge = rf.Dataset(1e100 * data.X, 1e-200 * data.y)
    assert rf.kernel_alignment(huge)(net) == pytest.approx(rf.kernel_alignment(data)(net))
    drift = pickle.loads(pickle.dumps(rf.kernel_drift(net, data)))
    limit = rf.InfiniteNetwork(3, outputs=2)
    H, wide = rf.ntk(net, data.X), np.einsum("nm,cd->ncmd", rf.ntk(limit, data.X), np.eye(2))
    assert drift(limit) == pytest.approx(np.linalg.norm(wide - H) / np.linalg.norm(H))


def test_the_relu_spectrum_on_the_circle_is_known():
    values, counts = rf.ntk_spectrum(rf.InfiniteNetwork(2, w_std=1.0, trainable="a"), 8, radius=1)
    # The squares of the Fourier coefficients of relu(cos θ), times E|w|² = 2.
    even = [2 / (np.pi * (k * k - 1)) ** 2 * (k % 2 == 0) for k in range(2, 9)]
    np.testing.assert_allclose(values, [2 / np.pi**2, 1 / 8, *even], rtol=1e-11)
    assert counts.tolist() == [1] + [2] * 8


@pytest.mark.parametrize("dim", [3, 50, 10_000])
def test_a_polynomial_kernel_has_its_whole_trace_in_its_degrees(dim):
    model = rf.InfiniteNetwork(dim, rf.Polynomial([1, 0, 1, 1]), b_std=0.5)
    values, counts = rf.ntk_spectrum(model, 4)
    assert values[4] == 0
    assert values @ counts == pytest.approx(rf.ntk(model, np.ones((1, dim)))[0, 0], rel=1e-8)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_the_spectrum_is_the_limit_of_a_sample_s(activation, rng):
    model = rf.InfiniteNetwork(3, activation, b_std=1.0)
    values, counts = rf.ntk_spectrum(model, 3)
    found = np.linalg.eigvalsh(rf.ntk(model, sphere(rng, 1000, 3)) / 1000)[::-1]
    groups = np.split(found, np.cumsum(counts).astype(int))[:4]
    np.testing.assert_allclose([group.mean() for group in groups], values, rtol=0.05)


def test_alignment_is_the_cosine_with_the_label_kernel():
    net, data = problem(loss="softmax", outputs=3)
    H = np.einsum("ncmc->nm", rf.ntk(net, data.X))
    Y = 1.0 * (data.y == data.y[:, None])
    C = np.eye(21) - 1 / 21
    for centered, (A, B) in ((False, (H, Y)), (True, (C @ H @ C, C @ Y @ C))):
        expected = (A * B).sum() / np.linalg.norm(A) / np.linalg.norm(B)
        assert rf.kernel_alignment(data, centered=centered)(net) == pytest.approx(expected)


def test_a_law_of_a_enters_by_its_mean_square(rng):
    X = rng.normal(size=(4, 2))
    for law, std in (
        (2.0, 2.0),
        (stats.uniform(-1, 2), 3**-0.5),
        (stats.Normal(mu=3, sigma=4), 5.0),
    ):
        assert_close(
            rf.ntk(rf.InfiniteNetwork(2, law={"a": law}), X),
            rf.ntk(rf.InfiniteNetwork(2, a_std=std), X),
        )


ROWS = rf.Dataset([[1.0, 2.0]], [1.0], loss="logistic")
LIMIT = rf.InfiniteNetwork(2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: rf.ntk(LIMIT, np.ones((10**6, 2))),
            MemoryError,
            r"1,000,000 by 1,000,000 needs 8,\d+.* GB.*ntk_operator",
        ),
        (lambda: rf.ntk(LIMIT, np.ones((2, 2)), [[1, np.nan]]), ValueError, "Z must be finite"),
        (lambda: rf.ntk(LIMIT, np.ones((2, 3))), ValueError, "X has 3 columns"),
        (lambda: rf.ntk(LIMIT, np.full((2, 2), 1e30, np.float32)), ValueError, "overflows float32"),
        (lambda: rf.ntk(ROWS, ROWS.X), TypeError, "model must be a Network or an Inf"),
        (lambda: rf.ntk(LIMIT, ROWS.X, parts=["outer"]), ValueError, "each of parts"),
        (lambda: rf.ntk(rf.InfiniteNetwork(2, law={"w": 1.0}), ROWS.X), ValueError, "quadrature"),
        (
            lambda: rf.ntk(rf.InfiniteNetwork(2, np.exp), 10 * ROWS.X),
            ValueError,
            "grows too fast|cannot be fitted",
        ),
        (lambda: rf.ntk_spectrum(rf.InfiniteNetwork(784), 20), ValueError, "at most 6 at dim=784"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_kernel_with_over_two_to_the_31_entries():
    if os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 11e9:
        pytest.skip("this needs 9 GB of free memory")
    X = np.random.default_rng(0).normal(size=(46_341, 2)).astype(np.float32)
    H = rf.ntk(LIMIT, X)
    assert_close(H[-2:], rf.ntk(LIMIT, X[-2:], X), np.float32)
    assert (H[:, -1] == H[-1]).all()

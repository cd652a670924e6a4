import numpy as np
import pandas as pd
import pytest
import rhoflow as rf
from reference import problem

NET = rf.Network.random(5, 3, "tanh", bias=True, seed=0)
X = np.random.default_rng(0).integers(0, 2, (8, 3)).astype(float)
Y = np.arange(8.0) % 2


def read_only(array):
    copy = array.copy()
    copy.flags.writeable = False
    return copy


FORMS = [
    np.asfortranarray,
    lambda array: array[::-1].copy()[::-1],
    lambda array: array.repeat(2, axis=0)[::2],
    read_only,
    lambda array: array.astype(int),
    lambda array: array.astype(bool),
    lambda array: array.astype(">f8"),
    lambda array: array.astype(object),
    lambda array: array.tolist(),
    pd.DataFrame,
    lambda array: pd.DataFrame(array).astype("Float64"),
]


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_array_is_as_a_clean_copy(form):
    expected = rf.velocity(NET, rf.Dataset(X, Y))
    assert np.array_equal(rf.velocity(NET, rf.Dataset(form(X), form(Y))), expected)
    assert np.array_equal(NET(form(X)), NET(X))
    assert np.array_equal(rf.Network(Y, form(X))(X), rf.Network(Y, X)(X))


def test_models_and_data_are_immutable_copies():
    inputs, targets = X.copy(), Y.copy()
    data, net = rf.Dataset(inputs, targets), rf.Network(targets, inputs, mass=targets)
    moved = NET.replace(theta=(theta := NET.theta.copy()))
    inputs[:], targets[:], theta[:] = 9, 9, 9
    for kept, expected in [(data.X, X), (data.y, Y), (net.w, X), (net.mass, Y), (moved.w, NET.w)]:
        assert np.array_equal(kept, expected)
        assert not kept.flags.writeable
    with pytest.raises(AttributeError, match="cannot be changed"):
        net.alpha = 2


def test_the_initial_law():
    net = rf.Network.random(20_000, 4, outputs=2, bias=True, a_std=3, seed=0)
    assert net.theta.std(axis=0) == pytest.approx([3, 3, 0.5, 0.5, 0.5, 0.5, 1], rel=0.02)
    assert np.abs(np.corrcoef(net.theta.T) - np.eye(7)).max() < 0.03
    assert np.array_equal(np.column_stack([net.a, net.w, net.b]), net.theta)
    narrow = rf.Network.random(9, 4, outputs=2, bias=True, a_std=3, seed=0)
    assert np.array_equal(narrow.theta, net.theta[:9])


def test_a_centered_network_is_zero(dtype):
    net = rf.Network.random(202, 3, outputs=2, bias=True, centered=True, seed=0, dtype=dtype)
    assert np.abs(net(X)).max() < np.finfo(dtype).eps


def test_replace():
    changed = NET.replace(alpha=3.0, b=None, activation="relu")
    assert changed(X) == pytest.approx(3 * np.maximum(X @ NET.w.T, 0) @ NET.a / 5)
    assert repr(changed) == "Network(width=5, dim=3, 'relu', alpha=3.0, float64)"


def test_zero_one_labels_are_signs_for_the_logistic_loss():
    zero_one, signs = (rf.Dataset(X, y, loss="logistic") for y in (Y, 2 * Y - 1))
    assert rf.loss(NET, zero_one) == rf.loss(NET, signs)


@pytest.mark.parametrize("labels", [["a", "b", "c"], [1, 2, 3], [-1.0, 0.0, 1.0], [10, 200, 3000]])
def test_class_labels_go_in_sorted_order_even_when_the_test_rows_lack_one(labels):
    net, coded = problem(loss="softmax", outputs=3)
    y, rest = np.array(labels)[coded.y], coded.y > 0
    data, test = (
        rf.Dataset(coded.X[rows], y[rows], loss="softmax") for rows in (slice(None), rest)
    )
    expected = rf.loss(net, rf.Dataset(coded.X[rest], coded.y[rest], loss="softmax"))
    assert rf.loss(net, data) == rf.loss(net, coded)
    assert rf.sgd(net, data, 0, test=test)["test_loss"] == expected
    assert rf.loss(net, rf.Dataset(test.X, test.y, loss="softmax", classes=labels)) == expected


def test_penguins(penguins):
    whole, (train, test) = rf.datasets.penguins(), penguins
    assert (len(whole), len(train), len(test)) == (342, 240, 102)
    assert np.bincount(whole.y).tolist() == [151, 68, 123]
    assert train.X.mean(axis=0) == pytest.approx(0, abs=1e-12)
    assert train.X.std(axis=0) == pytest.approx(1)
    mean, std = test.scaling
    raw = np.column_stack([mean + std * np.vstack([train.X, test.X]), np.r_[train.y, test.y]])
    assert sorted(raw.round(6).tolist()) == sorted(np.column_stack([whole.X, whole.y]).tolist())


def test_a_constant_column_scales_to_zero(rng):
    data = rf.Dataset(np.c_[np.full(30, 0.1), rng.normal(size=30)], np.arange(30))
    train, test = data.split(test=7, seed=0, scale=True)
    assert len(test) == 7
    assert not train.X[:, 0].any()
    assert not test.X[:, 0].any()


def test_scaling_does_not_overflow(rng):
    train = rf.Dataset(1e200 * rng.normal(size=(30, 1)), np.arange(30)).split(seed=0, scale=True)[0]
    assert train.X.std() == pytest.approx(1)


def spoiled(array, value):
    copy = array.astype(type(value))
    copy[2:] = value
    return copy


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rf.Dataset(spoiled(X, np.nan), Y), ValueError, "X must be finite.*nan at row 2"),
        (lambda: rf.Dataset(X, spoiled(Y, np.inf)), ValueError, "y must be finite.*inf at row 2"),
        (lambda: rf.Dataset(X[:0], Y[:0]), ValueError, "X has no rows"),
        (lambda: rf.Dataset(X, Y[1:]), ValueError, "X has 8 rows, but y has 7"),
        (lambda: rf.Dataset(X + 0j, Y), TypeError, "X must hold real numbers, not complex"),
        (lambda: rf.Dataset([[1, 2], [3]], [1, 2]), ValueError, "rows of one length"),
        (lambda: rf.Dataset(np.ma.masked_equal(X, 1), Y), ValueError, "masked"),
        (lambda: rf.Dataset(Y, Y), ValueError, r"X\[:, None\]"),
        (lambda: rf.Dataset(X, Y, loss="cubic"), ValueError, "'softmax'"),
        (lambda: rf.Dataset(X, spoiled(Y, 2.0), loss="logistic"), ValueError, "has 2.0 at row 2"),
        (lambda: rf.Dataset(X, spoiled(Y, 0.5), loss="softmax"), ValueError, "has 0.5 at row 2"),
        (lambda: rf.Dataset(X[:2], ["a", None], loss="softmax"), ValueError, "None at row 1"),
        (lambda: rf.Dataset(X, Y).split(test=0.01), ValueError, "holds out 0 of 8"),
        (lambda: rf.loss(NET, rf.Dataset(X, X)), ValueError, "outputs=3, not None"),
        (lambda: rf.loss(NET, rf.Dataset(X, Y, loss="softmax")), ValueError, "has 2 classes"),
        (lambda: rf.loss(NET, (X, Y)), TypeError, "data must be a Dataset"),
        (lambda: NET(X[:, :2]), ValueError, "X has 2 columns, but the network takes 3"),
        (lambda: NET(spoiled(X, np.nan)), ValueError, "row 2"),
        (lambda: rf.Network(Y[1:], X), ValueError, r"a must have shape \(8,\)"),
        (lambda: rf.Network(Y, X, mass=-Y), ValueError, "mass must be 0 or more.*row 1"),
        (lambda: rf.Network(Y, X, trainable=["c"]), ValueError, "trainable"),
        (lambda: rf.Network(Y, X, alpha=0), ValueError, "alpha must be positive"),
        (lambda: rf.Network.random(7, 2, centered=True), ValueError, "even width"),
        (lambda: rf.Network.random(8, 2, dtype=np.float16), ValueError, "float32 or float64"),
        (lambda: rf.Network.random(10**12, 2), MemoryError, "needs [0-9,.]+ GB"),
        (lambda: rf.PiecewiseLinear([1, 0], [0, 1]), ValueError, "knots must increase"),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call()

"""Random combinations of the options of `sgd`, against a NumPy loop and against torch."""

import numpy as np
import pytest
import rhoflow as rf
from every_dynamic import assert_same
from reference import ACTIVATIONS, problem
from sgd_loop import Loop


def rms_prop(v, theta, state, t):
    state["square"] = 0.9 * state.get("square", 0) + 0.1 * v**2
    state["length"] = state.get("length", 0) + np.abs(theta).mean()
    state["count"] = state.get("count", 0) + 1
    return v / (np.sqrt(state["square"]) + 0.1) * (1 + t) - theta * state["length"] / state["count"]


def slowing(t):
    return 1 / (1 + 10 * t)


RULES = [
    None,
    rf.Sign(),
    rf.Momentum(0.8),
    rf.Momentum(0.7, nesterov=True),
    rf.Adam(0.7, 0.9, 1e-2),
    rf.AdamW({"a": 0.5, "w": 2.0}, 0.6, 0.8, 1e-2),
    rf.Muon(0.6),
    rf.Kinetic(3.0),
    rf.Optimizer(rms_prop),
]
CHOICES = {
    "batch": [1, 5, 33, None],
    "reuse": [2, 3],
    "clip": [0.1, 1e3],
    "dropout": [0.5, 0.3, 0.01],
    "label_noise": [0.4],
    "weight_noise": [0.2],
    "temperature": [0.05],
    "weight_decay": [0.3, {"w": 0.5}],
    "rates": [{"a": 2.0, "b": 0.5}],
    "schedule": [slowing],
    "sphere": [True],
}


def drawn(seed, dtype=np.float64, shapes=((3, 21, 7), (7, 21, 3), (37, 70, 19), (70, 230, 2))):
    """A network, its data and the options of a run. Each option is used about half the time."""
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    loss, outputs = pick([("square", None), ("square", 5), ("logistic", None), ("softmax", 3)])
    trainable = pick([("a", "w", "b"), ("a", "w", "b"), ("w",), ("a",)])
    model = {"outputs": outputs, "trainable": trainable, "alpha": pick([1.0, 2.5]), "dtype": dtype}
    net, data = problem(*pick(shapes), pick(list(ACTIVATIONS)), loss=loss, seed=seed, **model)
    options = {name: pick(values) for name, values in CHOICES.items() if rng.random() < 0.5}
    rule = RULES[seed % len(RULES)]
    if loss != "square":
        options.pop("label_noise", None)
    if isinstance(rule, rf.Kinetic) or "w" not in trainable:
        options.pop("sphere", None)
    rule = pick([rule, rule, rf.SAM(0.3, rule), rf.SAM(-0.05, rule, normalize=False)])
    fixed = {"optimizer": rule, "steps": 5, "step": 0.02, "order": "cyclic", "seed": seed}
    return net, data, {"batch": None, **fixed, **options}


@pytest.mark.parametrize("seed", range(135))
def test_a_run_follows_the_numpy_loop(seed):
    net, data, options = drawn(seed)
    found = rf.sgd(net, data, record=2, **options).final.theta
    # A polar factor magnifies rounding by the condition number, which may be up to 1e6.
    tolerance = 1e-10 if isinstance(RULES[seed % len(RULES)], rf.Muon) else 1e-12
    np.testing.assert_allclose(found, Loop(net, data, **options).run(), rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", range(200, 227))
def test_float32_follows_the_numpy_loop(seed):
    net, data, options = drawn(seed, np.float32)
    found = rf.sgd(net, data, record=2, **options).final.theta
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, Loop(net, data, **options).run(), rtol=0, atol=2e-5)


@pytest.mark.parametrize("seed", range(300, 318))
def test_a_saved_run_goes_on_with_the_same_bits(seed, dtype, path):
    net, data, options = drawn(seed, dtype)
    options |= {"order": "random", "steps": 11, "record": [0, 0.06, 0.1, 0.22]}
    whole = rf.sgd(net, data, **options)
    rf.sgd(net, data, **options | {"steps": 5, "record": [0, 0.06, 0.1]}).save(path)
    code = {name: options[name] for name in ("optimizer", "schedule") if name in options}
    assert_same(rf.load(path).resume(11, **code), whole)


@pytest.mark.parametrize("seed", range(400, 409))
def test_threads_do_not_change_the_bits(seed):
    net, data, options = drawn(seed, shapes=((3001, 200, 33), (40, 9001, 5)))
    options |= {"batch": None, "steps": 2, "dropout": 0.3, "record": 2}
    ends = []
    for count in (1, 3):
        with rf.threads(count):
            ends.append(rf.sgd(net, data, **options).final.theta)
    np.testing.assert_array_equal(*ends)


@pytest.mark.parametrize("shape", [(20, 1000, 3), (9000, 40, 2)])
def test_the_noise_does_not_depend_on_how_the_work_is_cut(shape):
    """The first shape is cut into chunks of samples, and the second into groups of particles."""
    net, data = problem(*shape, "relu")
    options = {"steps": 1, "step": 0.1, "batch": None, "seed": 1, "dropout": 0.2, "label_noise": 1}
    found = rf.sgd(net, data, record=2, **options).final.theta
    np.testing.assert_allclose(found, Loop(net, data, **options).run(), rtol=0, atol=1e-13)


@pytest.mark.parametrize("clip", [None, 0.5])
@pytest.mark.parametrize(
    ("ours", "name", "theirs"),
    [
        (rf.Momentum(0.8), "SGD", {"momentum": 0.8}),
        (rf.Momentum(0.8, nesterov=True), "SGD", {"momentum": 0.8, "nesterov": True}),
        (rf.Adam(0.8, 0.9, 1e-3), "Adam", {"betas": (0.8, 0.9), "eps": 1e-3}),
        (rf.AdamW(0.3), "AdamW", {}),
    ],
)
def test_a_run_follows_torch(ours, name, theirs, clip):
    torch = pytest.importorskip("torch")
    net, data = problem(9, 12, 4, outputs=2)
    theta, X, y = (torch.tensor(array) for array in (net.theta, data.X, data.y))
    optimizer = getattr(torch.optim, name)(
        [theta.requires_grad_()], 0.03, weight_decay=0.3, **theirs
    )
    for number in range(30):
        rows = slice(number % 3 * 4, number % 3 * 4 + 4)
        f = torch.tanh(X[rows] @ theta[:, 2:6].T + theta[:, 6]) @ theta[:, :2] / 9
        optimizer.zero_grad()
        (9 * (y[rows] - f).square().sum(1).mean() / 2).backward()
        if clip:  # torch adds 1e-6 to the norm, which would tie the result to the user's units
            norm = float(theta.grad.norm())
            torch.nn.utils.clip_grad_norm_([theta], clip * (1 + 1e-6 / norm))
        optimizer.step()
    options = {"batch": 4, "order": "cyclic", "weight_decay": 0 if name == "AdamW" else 0.3}
    run = rf.sgd(net, data, steps=30, step=0.03, optimizer=ours, clip=clip, **options)
    np.testing.assert_allclose(run.final.theta, theta.detach(), rtol=0, atol=1e-12)

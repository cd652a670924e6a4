import subprocess
import sys

import numpy as np
import pytest
import rhoflow as rf
import torch
from numpy.testing import assert_allclose
from reference import problem
from rhoflow.models.activations import NAMED
from torch import nn


def outputs(module, X):
    return module(torch.tensor(X)).detach().numpy()


@pytest.mark.parametrize("activation", NAMED)
@pytest.mark.parametrize("options", [{"outputs": 3}, {"bias": False, "trainable": ("a",)}])
def test_a_network_goes_to_torch_and_back(activation, options, dtype, rng):
    net = rf.Network.random(
        9, 4, activation, alpha=2.5, seed=0, dtype=dtype, **{"bias": True, **options}
    )
    X, tol = rng.normal(size=(20, 4)).astype(dtype), 100 * np.finfo(dtype).eps
    back = rf.Network.from_torch(net.to_torch(), alpha=2.5)
    assert_allclose(back.theta, net.theta, tol)
    assert (back.activation, back.trainable, back.dtype) == (activation, net.trainable, dtype)
    weighted = net.replace(mass=rng.random(9))
    assert_allclose(outputs(weighted.to_torch(), X), weighted(X).reshape(20, -1), tol, tol)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    "middle", [nn.ReLU(True), nn.Tanh(), nn.LeakyReLU(0.2), nn.ELU(), nn.GELU("tanh"), nn.PReLU()]
)
def test_any_two_layer_module_keeps_its_outputs(middle, bias, rng):
    torch.manual_seed(0)
    module, X = (
        nn.Sequential(nn.Linear(4, 9, bias), middle, nn.Linear(9, 2)).double(),
        rng.normal(size=(20, 4)),
    )
    net = rf.Network.from_torch(module)
    assert_allclose(net(X), outputs(module, X), atol=1e-11)
    assert_allclose(outputs(net.to_torch(), X), outputs(module, X), atol=1e-11)


@pytest.mark.parametrize("loss", ["square", "softmax"])
@pytest.mark.parametrize("alpha", [1.0, 12.0])
def test_torchs_sgd_follows_our_path_at_the_documented_rates(loss, alpha):
    net, data = problem(12, 40, 5, loss=loss, outputs=3, alpha=alpha)
    module, step, X, y = net.to_torch(), 0.05, torch.tensor(data.X), torch.tensor(data.y)
    rates = step * net.width / alpha**2, step / net.width
    optimiser = torch.optim.SGD(
        [
            {"params": layer.parameters(), "lr": lr}
            for layer, lr in zip(module[::2], rates, strict=True)
        ]
    )
    for rows in np.arange(200).reshape(50, 4) % 40:
        optimiser.zero_grad()
        f = module(X[rows])
        value = (
            (f - y[rows]).square().sum(1).mean() / 2
            if loss == "square"
            else nn.functional.cross_entropy(f, y[rows])
        )
        value.backward()
        optimiser.step()
    ours = rf.sgd(net, data, 50 * step, step=step, batch=4, order="cyclic").final
    assert np.abs(ours.theta - net.theta).max() > 0.01
    assert_allclose(rf.Network.from_torch(module, alpha=alpha).theta, ours.theta, atol=1e-12)


def test_a_saved_module_can_be_given_again(tmp_path):
    net, data = problem(5, activation=nn.ELU())
    rf.sgd(net, data, 0).save(tmp_path / "run.npz")
    loaded = rf.load(tmp_path / "run.npz").final
    with pytest.raises(TypeError, match=r"net\.replace\(activation="):
        loaded.to_torch()
    assert_allclose(
        outputs(loaded.replace(activation=nn.ELU()).to_torch(), data.X)[:, 0], net(data.X)
    )


def test_what_has_no_counterpart_is_refused():
    with pytest.raises(TypeError, match="no module for Radial"):
        rf.Network.random(2, 2, rf.Radial()).to_torch()
    with pytest.raises(TypeError, match=r"Sequential\(Linear"):
        rf.Network.from_torch(nn.Linear(2, 2))
    with pytest.raises(TypeError, match="one function for all units"):
        rf.Network.from_torch(nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2), nn.Linear(2, 2)))


ARRAYS = """
import numpy as np, rhoflow as rf, sys
assert not {"torch", "jax", "sklearn"} & set(sys.modules)
import jax.numpy as jnp, torch
X = np.random.default_rng(0).normal(size=(9, 3)).astype(np.float32)
def results(as_array):
    x = as_array(X)
    net, data = rf.Network(x[:, 0], x, activation="tanh"), rf.Dataset(x, x[:, 1])
    run = rf.sgd(net, data, abs(x[0, 0]), step=0.01, seed=0, observe={"x": lambda _: x[0]})
    run.save("run.npz")
    well = rf.diffusion.Energy(rf.diffusion.DoubleWell())
    walk = rf.diffusion.simulate(well, x, 0.1, step=0.01, seed=0)
    return run.predict(x), rf.ntk(net, x), walk.final, run["x"]
for as_array in jnp.asarray, torch.tensor, lambda x: torch.tensor(x, requires_grad=True):
    for found, expected in zip(results(as_array), results(np.array)):
        np.testing.assert_array_equal(found, expected, strict=True)
"""


def test_tensors_and_jax_arrays_are_inputs(tmp_path):
    """In a process of its own, since JAX's threads would be in the way of later forks."""
    result = subprocess.run(
        [sys.executable, "-c", ARRAYS], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "middle",
    [
        nn.Softmax(-1),
        nn.Softmax(0),
        nn.LogSoftmax(1),
        nn.GLU(),
        nn.LayerNorm(4, elementwise_affine=False),
        nn.Sequential(nn.ReLU(), nn.Softmin(-1)),
    ],
)
def test_an_activation_that_couples_units_is_refused(middle):
    with pytest.raises(TypeError, match="applied to each on its own"):
        rf.Network.from_torch(nn.Sequential(nn.Linear(2, 4), middle, nn.Linear(4, 1)))


@pytest.mark.parametrize(
    "middle", [nn.Hardshrink(3), nn.Hardshrink(2), nn.Softshrink(2), nn.Threshold(20, 0)]
)
def test_a_last_bias_finds_a_unit_that_is_not_zero(middle, dtype, rng):
    torch.manual_seed(0)
    X = 30 * rng.normal(size=(20, 4)).astype(dtype)
    module = nn.Sequential(nn.Linear(4, 9), middle, nn.Linear(9, 2)).to(torch.tensor(X).dtype)
    net = rf.Network.from_torch(module)
    assert_allclose(net(X), outputs(module, X), atol=1e4 * np.finfo(dtype).eps)


def test_a_forward_pass_of_its_own_is_refused_and_the_mode_is_kept():
    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    hooked = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 2))
    hooked[0].register_forward_hook(lambda _, __, z: z / 2)
    for module in (hooked, Residual(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 2))):
        with pytest.raises(TypeError, match="outputs of its three layers"):
            rf.Network.from_torch(module)
        assert module.training


def test_the_manuals_rates_for_adam_take_torchs_path():
    net, step, eps = rf.Network.random(7, 3, "tanh", bias=True, alpha=2.5, seed=0), 0.05, 1e-2
    inputs = torch.linspace(-1, 1, 60, dtype=torch.float64).reshape(20, 3)
    targets, module = inputs[:, :1] ** 2, net.to_torch()
    first = {"params": module[0].parameters(), "lr": step, "eps": 2 * eps * 2.5**2 / 7}
    last = {"params": module[2].parameters(), "lr": step * 2.5 / 7, "eps": 2 * eps * 2.5}
    optimizer = torch.optim.Adam([first, last])
    for _ in range(20):
        optimizer.zero_grad()
        nn.MSELoss()(module(inputs), targets).backward()
        optimizer.step()
    data = rf.Dataset(inputs, targets)
    ours = rf.sgd(net, data, steps=20, step=step, batch=None, optimizer=rf.Adam(eps=eps)).final
    theirs = rf.Network.from_torch(module, alpha=2.5)
    np.testing.assert_allclose(theirs.theta, ours.theta, rtol=0, atol=1e-12)

"""What a network and its data determine: the loss and the velocity."""

from . import _checks as check
from . import _core
from ._checks import Floats
from .dataset import Dataset
from .network import Network


def loss(net: Network, data: Dataset) -> float:
    """L = E ℓ(f(x), y) over all the data, with no penalty."""
    return score(net, data)[0]


def velocity(net: Network, data: Dataset) -> Floats:
    """v(θᵢ) = −∇L / (α² mᵢ) for each particle, laid out as `net.theta`; zero for frozen parts."""
    native = native_data(net, data)
    inner = "w" in net.trainable or "b" in net.trainable
    velocities = net._apply(lambda sigma: net._cloud.velocity(sigma, native, inner))
    for part, columns in net._columns.items():
        if part not in net.trainable:
            velocities[:, columns] = 0
    return velocities


def score(net: Network, data: Dataset) -> tuple[float, float]:
    """The loss, and the accuracy if the data has classes."""
    native = native_data(net, data)
    return net._apply(lambda sigma: net._cloud.score(sigma, native))


def native_data(net: Network, data: Dataset, name: str = "data") -> _core.Data:
    return check.instance(name, data, Dataset)._native(check.instance("net", net, Network), name)

"""Bridges to torch and scikit-learn. Neither library is imported until it is used.

Importing this package fills the hooks through which `rhoflow.models` converts to and from torch.
"""

from typing import Any

from ..models.activations import TORCH_ACTIVATION, ActivationLike
from ..models.network import FROM_TORCH, TO_TORCH, Network


def _to_torch(net: Network) -> Any:
    from .torch_networks import to_torch

    return to_torch(net)


def _from_torch(module: Any, alpha: float | None) -> Network:
    from .torch_networks import from_torch

    return from_torch(module, alpha)


def _torch_activation(module: Any) -> ActivationLike:
    from .torch_activations import as_activation

    return as_activation(module)


TO_TORCH.function = _to_torch
FROM_TORCH.function = _from_torch
TORCH_ACTIVATION.function = _torch_activation

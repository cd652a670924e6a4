"""What a policy needs to know of Gymnasium's spaces, as plain data that a saved run can hold."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base import checks as check
from .._base.checks import Floats

# For each part of an observation: the keys that lead to it, and for a part that is categorical, the
# least value and the number of values of each of its entries.
Layout: TypeAlias = tuple[tuple[tuple[Any, ...], tuple[tuple[int, int], ...] | None], ...]

_NO_BOUND = 1e18  # environments write the largest float32 or int64 for "no bound"
_OPEN_WIDTH = 4.0  # taken for an action that lacks a bound


class ActionRange(NamedTuple):
    """A box of actions: its centre, its mean width, and each number's width over that mean."""

    centre: Floats
    width: float
    scales: Floats

    @classmethod
    def of(cls, box: Any) -> "ActionRange":
        low, high = box.low.astype(float).ravel(), box.high.astype(float).ravel()
        open_below, open_above = low <= -_NO_BOUND, high >= _NO_BOUND
        low = np.where(open_below, np.where(open_above, _OPEN_WIDTH / 2, high) - _OPEN_WIDTH, low)
        high = np.where(open_above, low + _OPEN_WIDTH, high)
        width = float((high - low).mean()) or _OPEN_WIDTH
        return cls((low + high) / 2, width, (high - low) / width)


def layout_of(space: Any, keys: tuple[Any, ...] = ()) -> Layout | None:
    """None for a space with parts other than numbers and categories, such as text."""
    from gymnasium import spaces

    if isinstance(space, (spaces.Box, spaces.MultiBinary)):
        return ((keys, None),)
    if isinstance(space, (spaces.Discrete, spaces.MultiDiscrete)):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        ranges = zip(np.ravel(space.start).tolist(), np.ravel(counts).tolist(), strict=True)
        return ((keys, tuple(ranges)),)
    if not isinstance(space, (spaces.Tuple, spaces.Dict)):
        return None
    inner = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    whole: Layout = ()
    for key, part in inner:
        layout = layout_of(part, (*keys, key))
        if layout is None:
            return None
        whole += layout
    return whole


def flattened(observation: Any, layout: Layout | None, dim: int) -> Floats:
    """As `gymnasium.spaces.flatten` gives it, with categories one-hot. It may be flat already."""
    if layout is None or _is_flat(observation, dim):
        return check.floats("observation", observation).ravel()
    parts = []
    for keys, ranges in layout:
        name, part = "observation", observation
        for key in keys:
            try:
                name, part = f"{name}[{key!r}]", part[key]
            except (LookupError, TypeError):
                raise ValueError(f"{name} has no part {key!r}, as the environment's have") from None
        values = check.floats(name, part, np.float64).ravel()
        parts.append(values if ranges is None else _one_hot(name, values, ranges))
    return np.concatenate(parts)


def _is_flat(observation: Any, dim: int) -> bool:
    if isinstance(observation, (list, tuple)):
        return len(observation) == dim and all(np.isscalar(entry) for entry in observation)
    return dim > 1 and np.size(observation) == dim


def _one_hot(name: str, values: Floats, ranges: tuple[tuple[int, int], ...]) -> Floats:
    if len(values) != len(ranges):
        raise ValueError(f"{name} must have {len(ranges)} entries, not {len(values)}")
    parts = []
    for value, (least, count) in zip(values, ranges, strict=True):
        parts.append(np.arange(least, least + count) == value)
        if not parts[-1].any():
            raise ValueError(
                f"{name} must be an integer from {least} to {least + count - 1}, not {value:g}"
            )
    return np.concatenate(parts, dtype=float)

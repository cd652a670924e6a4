"""What a policy needs to know of Gymnasium's spaces, as plain data that a saved run can hold."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base import checks as check
from .._base.checks import Floats

# For each part of an observation: the keys that lead to it, and for a part that is categorical, the
# least value and the number of values of each of its entries.
ObservationLayout: TypeAlias = tuple[
    tuple[tuple[Any, ...], tuple[tuple[int, int], ...] | None], ...
]

_NO_BOUND = 1e18  # environments write the largest float32 or int64 for "no bound"
_OPEN_WIDTH = 4.0  # the width that is assumed for an action that lacks a bound


class ActionRange(NamedTuple):
    """The extent of a `Box` of actions.

    Attributes:
        centre: The midpoint of each number in an action.
        width: The mean of their widths.
        scales: Each number's width over that mean.
    """

    centre: Floats
    width: float
    scales: Floats

    @classmethod
    def of(cls, box: Any) -> "ActionRange":
        """The extent of this `Box`. A number that lacks a bound gets the width `_OPEN_WIDTH`."""
        low, high = box.low.astype(float).ravel(), box.high.astype(float).ravel()
        open_below, open_above = low <= -_NO_BOUND, high >= _NO_BOUND
        low = np.where(open_below, np.where(open_above, _OPEN_WIDTH / 2, high) - _OPEN_WIDTH, low)
        high = np.where(open_above, low + _OPEN_WIDTH, high)
        width = float((high - low).mean()) or _OPEN_WIDTH
        return cls((low + high) / 2, width, (high - low) / width)


def layout_of(space: Any, keys: tuple[Any, ...] = ()) -> ObservationLayout | None:
    """Describe how to flatten the observations of a space that `keys` lead to.

    It returns None for a space with parts other than numbers and categories, such as text.
    """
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
    combined: ObservationLayout = ()
    for key, part in inner:
        layout = layout_of(part, (*keys, key))
        if layout is None:
            return None
        combined += layout
    return combined


def flattened(observation: Any, layout: ObservationLayout | None, dim: int) -> Floats:
    """The observation as a vector with one-hot categories, as Gymnasium's `flatten` gives it.

    An observation that is flat already, with `dim` numbers, is taken as it is.
    """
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
    """Join the one-hot vectors of these categories. `ranges` has each least value and count."""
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

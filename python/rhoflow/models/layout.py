"""The layout of theta: which of its columns belong to the parts a, w and b of a particle."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base import checks as check
from .._base.checks import Floats

PARTS = ("a", "w", "b")
PerPart: TypeAlias = float | Mapping[str, float]  # one number for all parts, or {part: number}


@dataclass(frozen=True)
class Layout:
    """theta has a row for each particle, and D columns: those of a, then of w, then of b.

    Attributes:
        sizes: The numbers of columns of a, w and b. That of b is 1, or 0 without a bias.
        trainable: The parts that move.
        dtype: The precision of theta.
    """

    sizes: tuple[int, int, int]
    trainable: tuple[str, ...]
    dtype: np.dtype[Any]

    @cached_property
    def columns(self) -> dict[str, slice]:
        """The columns of each part that the particles have."""
        columns, start = {}, 0
        for part, size in zip(PARTS, self.sizes, strict=True):
            if size > 0:
                columns[part] = slice(start, start + size)
            start += size
        return columns

    @property
    def trainable_columns(self) -> NDArray[np.bool_]:
        """For each of the D columns, whether its part is trainable."""
        return self.by_column(self.rates()) > 0

    def by_column(self, values: tuple[float, ...]) -> Floats:
        """Spread a number for each of a, w and b over the D columns, in theta's precision."""
        return np.repeat(values, self.sizes).astype(self.dtype)

    def rates(self, rates: PerPart = 1.0) -> tuple[float, ...]:
        """A user's `rates` as a number for each of a, w and b: 0 for a frozen or absent part."""
        wanted = zip(PARTS, per_part("rates", rates, 1.0), strict=True)
        return tuple(
            rate if part in self.trainable and part in self.columns else 0.0
            for part, rate in wanted
        )


def per_part(name: str, value: PerPart, default: float) -> tuple[float, ...]:
    """The argument `name` as a number for each of a, w and b. Unnamed parts get `default`."""
    if isinstance(value, float) or not isinstance(value, Mapping):
        return (check.non_negative(name, value),) * len(PARTS)
    for part in value:
        check.one_of(f"each key of {name}", part, PARTS)
    return tuple(check.non_negative(f"{name}[{p!r}]", value.get(p, default)) for p in PARTS)


def listed_parts(name: str, parts: Iterable[str]) -> tuple[str, ...]:
    """The parts that the argument `name` lists, once each and in the order a, w, b."""
    if not np.iterable(parts):
        raise TypeError(f"{name} must list parts, such as ('a', 'w'), not be {parts!r}")
    chosen = {check.one_of(f"each of {name}", part, PARTS) for part in parts}
    return tuple(part for part in PARTS if part in chosen)

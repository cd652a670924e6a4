"""Arguments that name the parts a, w and b of a particle, or give a number for each."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from . import _checks as check

PARTS = ("a", "w", "b")
PerPart: TypeAlias = float | Mapping[str, float]


def per_part(name: str, value: PerPart, default: float) -> tuple[float, ...]:
    if isinstance(value, float) or not isinstance(value, Mapping):
        return (check.non_negative(name, value),) * len(PARTS)
    for part in value:
        check.one_of(f"each key of {name}", part, PARTS)
    return tuple(check.non_negative(f"{name}[{p!r}]", value.get(p, default)) for p in PARTS)


def listed_parts(name: str, parts: Iterable[str]) -> tuple[str, ...]:
    if not np.iterable(parts):
        raise TypeError(f"{name} must list parts, such as ('a', 'w'), not be {parts!r}")
    chosen = {check.one_of(f"each of {name}", part, PARTS) for part in parts}
    return tuple(part for part in PARTS if part in chosen)

"""Finds the Python code in a call's arguments, and compares their other values with a file's."""

from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

import numpy as np

from ..._base.immutable import Immutable, attributes_of
from ..._base.mapped_arrays import checksum, mapping_of
from ...models.activations.fitted import Fitted
from .codec import Absent, Unread, is_model, plain

# Values of these types hold no Python code.
_DATA = (type(None), int, float, str, np.ndarray, np.generic, complex, range, PathLike, Absent)


def python_parts(value: Any) -> dict[str, Any]:
    """The functions and objects in a value that a file would leave out, by their places in it.

    A place is a path of keys such as "/activation/function", or "" for the value itself. A model
    never changes, so its result is cached on it.
    """
    if isinstance(value, _DATA):
        return {}
    if is_model(value):
        if "_python_parts" not in vars(value):
            vars(value)["_python_parts"] = python_parts(attributes_of(value))
        found: dict[str, Any] = vars(value)["_python_parts"]
        return found
    # SciPy's LowLevelCallable is a kind of tuple, and has to be read as a whole.
    is_container = isinstance(value, (Mapping, list)) or type(value) is tuple
    if callable(value):
        return {"": value}
    if not is_container:
        return {} if hasattr(value, "__array__") else {"": value}
    parts = value.items() if isinstance(value, Mapping) else enumerate(value)
    within = {f"/{key}{at}": each for key, part in parts for at, each in python_parts(part).items()}
    return dict(sorted(within.items()))


def absent_parts(value: Any) -> Iterator[Absent]:
    """The `Absent` placeholders in a loaded value, for which the user must pass it again.

    Those in a fitted activation do not count, since its fit can stand in for its function.
    """
    if isinstance(value, Absent):
        yield value
    elif isinstance(value, Immutable):
        if not isinstance(value, Fitted):
            yield from absent_parts(attributes_of(value))
    elif isinstance(value, (Mapping, list, tuple)):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from absent_parts(part)


def same_values(saved: Any, given: Any) -> bool:
    """Whether a saved argument and a given one agree in everything that a file holds.

    Any two Python functions or objects agree here, since their fingerprints are compared instead.
    """
    saved, given = plain(saved), plain(given)
    if saved is given:
        return True
    if isinstance(saved, Unread):
        layout = tuple(saved.mapped.shape), saved.mapped.dtype
        is_alike = isinstance(given, np.ndarray) and (given.shape, given.dtype.str) == layout
        return is_alike and saved.mapped.checksum in (None, checksum(given))
    if isinstance(saved, Absent) or isinstance(given, Absent):
        return isinstance(saved, Absent) and isinstance(given, Absent)
    if isinstance(saved, Fitted) and isinstance(given, Fitted):
        return saved.matches(given) and given.matches(saved)
    if not isinstance(saved, str) and (is_model(saved) or is_model(given)):
        return type(saved) is type(given) and same_values(
            attributes_of(saved), attributes_of(given)
        )
    if isinstance(saved, Mapping) and isinstance(given, Mapping):
        return saved.keys() == given.keys() and all(same_values(saved[k], given[k]) for k in saved)
    if isinstance(saved, np.ndarray) and isinstance(given, np.ndarray):
        return _same_arrays(saved, given)
    sequences = [
        isinstance(value, (list, tuple, np.ndarray)) and np.iterable(value)
        for value in (saved, given)
    ]
    if any(sequences):
        return all(sequences) and len(saved) == len(given) and all(map(same_values, saved, given))
    return bool(saved == given)


def _same_arrays(saved: Any, given: Any) -> bool:
    """Whether two arrays are equal. Floats of different precisions never are."""
    if "f" == saved.dtype.kind == given.dtype.kind and saved.dtype != given.dtype:
        return False
    if mapping_of(saved) is None and mapping_of(given) is None:
        return np.array_equal(saved, given)
    # Mapped data may be larger than memory, and its checksum is often known already.
    return bool(saved.shape == given.shape) and checksum(saved) == checksum(given)

"""Checks of users' arguments, which other modules call as `check.positive("step", step)`.

A check takes the argument's name and its value, and returns the value in a standard form, such as a
Python float or a C-ordered array. Otherwise it raises `TypeError` or `ValueError`, with a message
that names the argument, says what it was, and says what would be accepted.
"""

import contextlib
import math
import numbers
import os
import secrets
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import job as _job

Floats: TypeAlias = NDArray[np.floating[Any]]
T = TypeVar("T")

_ENTRIES_AT_ONCE = 2**20  # `finite` works in pieces, so that a huge array needs no huge mask
_MEMORY = _job.memory()  # the bytes that this process may use


def real(name: str, value: object) -> float:
    """A finite float. A subnormal number becomes 0, since its inverse could overflow."""
    if getattr(value, "shape", None) == ():  # a scalar array of NumPy, torch or JAX
        value = value.item()  # type: ignore[attr-defined]
    if isinstance(value, bool) or not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    number = float(value)
    return number if abs(number) >= sys.float_info.min else 0.0


def positive(name: str, value: object) -> float:
    number = real(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be positive, not {value}")
    return number


def non_negative(name: str, value: object) -> float:
    number = real(name, value)
    if number < 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return number


def non_negative_or_infinite(name: str, value: Any) -> float:
    if hasattr(value, "__float__") and getattr(value, "size", 1) == 1 and value == math.inf:
        return math.inf
    return non_negative(name, value)


def integer(name: str, value: object, least: int = 1, most: int = 2**62) -> int:
    """An int from `least` to `most`, both included. Floats and booleans are refused."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if value > most:
        raise ValueError(f"{name} must be at most {most}, not {value}")
    return int(value)


def power_of_two(name: str, value: object) -> int:
    number = integer(name, value, 2)
    if number.bit_count() > 1:
        raise ValueError(f"{name} must be a power of two, not {number}")
    return number


def tolerance(value: object, least: float, where: str = "") -> float:
    """The argument `tol`, from `least` to below 1. `where` tells when that limit applies."""
    tol = positive("tol", value)
    if not least <= tol < 1:
        raise ValueError(f"tol must be from {least:g} to below 1{where}, not {tol:g}")
    return tol


def flag(name: str, value: object) -> bool:
    """True or False. Other values that Python would take for true or false are refused."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        article = "an" if kind.__name__[0] in "AEIO" else "a"
        raise TypeError(f"{name} must be {article} {kind.__name__}, not {type(value).__name__}")
    return value


def function(name: str, value: T) -> T:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {value!r}")
    return value


def seed(value: object) -> int:
    """The user's seed as an integer of 64 bits, or a fresh random seed for None."""
    return secrets.randbits(63) if value is None else integer("seed", value, 0, 2**64 - 1)


def float_type(value: DTypeLike) -> np.dtype[Any]:
    with contextlib.suppress(TypeError, ValueError):
        if np.dtype(value) in (np.float32, np.float64):
            return np.dtype(value)
    raise ValueError(f"dtype must be float32 or float64, not {value!r}")


def path(name: str, value: object) -> Path:
    """A `Path`, with a leading ~ expanded. The file need not exist."""
    if not isinstance(value, (str, os.PathLike)):
        raise TypeError(f"{name} must be a path, not {value!r}")
    return Path(value).expanduser()


def fits_in_memory(what: str, size: float, advice: str) -> None:
    """Raise `MemoryError`, with the `advice`, if `what` needs more than the job's memory.

    Args:
        what: The thing to be allocated, as the subject of the message.
        size: The bytes that it needs.
        advice: What the user could do instead.
    """
    if size > _MEMORY:
        sizes = f"{size / 1e9:,.2f} GB, and this job may use {_MEMORY / 1e9:,.2f} GB"
        raise MemoryError(f"{what} needs {sizes}; {advice}")


def rectangular(name: str, value: ArrayLike) -> NDArray[Any]:
    """A NumPy array of any dtype. Sparse, masked and ragged input is refused."""
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise ValueError(f"{name} has masked entries; drop or fill them")
    try:
        return np.asarray(value.detach() if hasattr(value, "detach") else value)
    except ValueError as error:
        raise ValueError(f"{name} must be an array with rows of one length: {error}") from None


def floats(name: str, value: ArrayLike, dtype: DTypeLike | None = None) -> Floats:
    """An aligned array of floats in C order, which may share memory with the user's array.

    Unless a `dtype` is given, float32 stays float32 and everything else becomes float64.
    """
    array = rectangular(name, value)
    if array.dtype.kind not in "biufO":
        kind = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind, array.dtype)
        raise TypeError(f"{name} must hold real numbers, not {kind}")
    if dtype is None:
        dtype = np.float32 if array.dtype.type is np.float32 else np.float64
    try:
        converted = np.asarray(array, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
    return converted if converted.flags.aligned else converted.copy()


def finite(name: str, array: Floats) -> Floats:
    """The same array, if it has no NaN or infinity. The error says where the first one is."""
    entries = array.reshape(-1)
    for first in range(0, entries.size, _ENTRIES_AT_ONCE):
        good = np.isfinite(entries[first : first + _ENTRIES_AT_ONCE])
        if good.all():
            continue
        where = np.unravel_index(first + good.argmin(), array.shape)
        place = "".join(
            f", {word} {at}" for word, at in zip(("row", "column"), where, strict=False)
        )
        raise ValueError(f"{name} must be finite, but has {array[where]} at{place[1:]}")
    return array


def is_sparse(value: object) -> bool:
    """Whether the value is a SciPy sparse array or matrix. None exists until SciPy is imported."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def _dense_form(name: str, sparse: Any) -> ArrayLike:
    """A new array with the entries of a SciPy sparse one, in which duplicates are summed."""
    entry_bytes = sparse.dtype.itemsize
    if sparse.dtype not in (np.float32, np.float64):
        entry_bytes += 8  # for the copy in float64
    fits_in_memory(
        f"the dense form of {name}, of shape {sparse.shape},",
        entry_bytes * math.prod(sparse.shape),
        "use fewer rows or columns",
    )
    return np.asarray(sparse.toarray(order="C"))


def matrix(name: str, value: ArrayLike, shape: str) -> Floats:
    """A finite matrix with at least one row and one column. `shape` describes it in errors.

    A SciPy sparse array or matrix gives its dense form.
    """
    array = floats(name, _dense_form(name, value) if is_sparse(value) else value)
    if array.ndim != 2:
        hint = f"; for one column use {name}[:, None], for one row {name}[None]"
        raise ValueError(
            f"{name} must have shape {shape}, not {array.shape}{hint if array.ndim == 1 else ''}"
        )
    if array.size == 0:
        raise ValueError(f"{name} has no {'columns' if len(array) else 'rows'}")
    return finite(name, array)


def rows(name: str, value: ArrayLike, dim: int, taker: str, unit: str = "columns") -> Floats:
    """A finite matrix with `dim` columns, and a sample in each row.

    Args:
        name: The argument's name.
        value: The argument.
        dim: The number of columns that it must have.
        taker: What needs that many, for the message, such as "the network".
        unit: What the message calls the columns.
    """
    array = matrix(name, value, f"(samples, {dim})")
    if array.shape[1] != dim:
        raise ValueError(f"{name} has {array.shape[1]} {unit}, but {taker} takes {dim}")
    return array


def result(
    name: str, value: ArrayLike, shape: tuple[int, ...], dtype: DTypeLike | None = None
) -> Floats:
    """What the user's function `name` returned, as an array of floats with this shape.

    The function may have added or left out axes of length 1.
    """
    array = floats(f"what {name} gives", value, dtype)
    if array.shape != shape and array.squeeze().shape != tuple(n for n in shape if n != 1):
        raise ValueError(f"the result of {name} must have shape {shape} here, not {array.shape}")
    return array.reshape(shape)


def acts_on_each_entry(function: Callable[[Floats], Any], z: Floats) -> bool:
    """Whether the function gives the same for the array z as for each of its entries alone."""
    together = np.asarray(function(z))
    alone = [function(np.full((1,) * z.ndim, entry)) for entry in z.flat]
    return together.shape == z.shape and np.allclose(
        together.ravel(), np.ravel(alone), 1e-5, 1e-6 * np.abs(together).max(), equal_nan=True
    )


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Make the array read-only, in place, and return it."""
    array.flags.writeable = False
    return array

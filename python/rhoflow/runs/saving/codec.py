"""Turns values into JSON and named arrays, and back.

A value that JSON lacks becomes an object with a key that begins with "$", such as {"$array": name}.
Decoding builds only data and rhoflow's own models, so a file cannot run code.
"""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..._base import checks as check
from ..._base.immutable import Immutable, attributes_of, from_attributes, saved_attributes
from ..._base.mapped_arrays import Mapped
from ..._base.stored import STORED_NAME, class_named, stored_as
from ..._base.stored.migrations import migrated
from ..._base.stored.names import TYPES
from ...models.activations.named import NAMED, Named

Arrays = dict[str, NDArray[Any]]


@stored_as("Absent")
@dataclass(frozen=True)
class Absent:
    """Stands for a Python function or object, which a file does not hold."""

    name: str

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(f"{self.name} was Python code, which a saved run does not hold")

    def __repr__(self) -> str:
        return self.name


@stored_as("Unread")
@dataclass(frozen=True, repr=False)
class Unread(Absent):
    """Stands for a memory-mapped array whose file has gone or has changed.

    Attributes:
        mapped: Where the array was, and what it was like.
        changed: True if the file has changed, and False if it cannot be opened.
    """

    mapped: Mapped
    changed: bool


def is_model(value: Any) -> bool:
    """Whether it is a model or data of rhoflow's own, and not of a user's subclass."""
    return isinstance(value, Immutable) and type(value) in STORED_NAME


def plain(value: Any) -> Any:
    """The value as one of the types that a file can hold, or else an `Absent` with its name.

    Only the outermost value is converted: the entries of a container are left as they are.
    """
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return value.item()
    if value is None or isinstance(value, (bool, int, float, str, list, tuple, Mapping, Absent)):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if is_model(value):
        return value
    if isinstance(value, (range, complex)) or hasattr(value, "__array__"):
        array = check.rectangular("an array", value)
        if not array.dtype.hasobject:
            return array
        return array.tolist() if array.ndim else Absent(type(value).__name__)
    return Absent(str(getattr(value, "__name__", type(value).__name__)))


def leaves(value: Any) -> Iterator[Any]:
    """The numbers, texts, arrays and Python objects within a value."""
    shown = plain(value)
    if isinstance(shown, Immutable) and not isinstance(shown, Named):
        shown = attributes_of(shown)
    if isinstance(shown, (Mapping, list, tuple)):
        for part in shown.values() if isinstance(shown, Mapping) else shown:
            yield from leaves(part)
    else:
        yield value


class Encoder:
    """Turns values into JSON, and collects their arrays.

    Attributes:
        arrays: Each array once, under a name that says where it was first met.
        names: Those names, by the ids of the arrays.
    """

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self.names: dict[int, str] = {}

    def __call__(self, value: Any, place: str, *, link_files: bool = False) -> Any:
        """The value as something that `json.dumps` takes.

        Args:
            value: Any value. Python code in it is saved only by its name.
            place: The path of keys that leads to the value, from which its arrays are named.
            link_files: Whether a memory-mapped array is saved as a link to its file.
        """
        value = plain(value)

        def inner(part: Any, key: Any) -> Any:
            return self(part, f"{place}/{key}", link_files=link_files)

        if isinstance(value, Named):
            return {"$activation": str(value)}
        if isinstance(value, Immutable):
            return {"$type": STORED_NAME[type(value)]} | {
                k: inner(v, k) for k, v in saved_attributes(value).items()
            }
        if isinstance(value, np.ndarray):
            mapped = Mapped.of(value) if link_files else None
            return {"$file": mapped._asdict()} if mapped else {"$array": self._name(value, place)}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and not key.startswith("$") for key in value):
                return {key: inner(part, key) for key, part in value.items()}
            return {"$pairs": [inner(list(pair), k) for k, pair in enumerate(value.items())]}
        if isinstance(value, (list, tuple)):
            parts = [inner(part, k) for k, part in enumerate(value)]
            return parts if isinstance(value, list) else {"$tuple": parts}
        if isinstance(value, Unread):
            return {"$file": value.mapped._asdict()}
        if isinstance(value, Absent):
            return {"$python": value.name}
        finite = not isinstance(value, float) or math.isfinite(value)
        return value if finite else {"$float": str(value)}

    def _name(self, array: NDArray[Any], place: str) -> str:
        """Add the array if it is new, and return its name."""
        if id(array) not in self.names:
            name = re.sub(r"[^\w/]", "_", place)
            while name in self.arrays:
                name += "_"
            self.arrays[name], self.names[id(array)] = array, name
        return self.names[id(array)]


def decode(node: Any, arrays: Arrays) -> Any:
    """The value for a piece of JSON that an `Encoder` made, given that encoder's arrays."""
    if isinstance(node, list):
        return [decode(part, arrays) for part in node]
    if not isinstance(node, dict):
        return node
    parts = {key: decode(part, arrays) for key, part in node.items()}
    match parts:
        case {"$array": name}:
            return arrays[name]
        case {"$float": text}:
            return float(text)
        case {"$tuple": entries}:
            return tuple(entries)
        case {"$pairs": pairs}:
            return dict(pairs)
        case {"$activation": name}:
            return NAMED[name]
        case {"$python": name}:
            return Absent(name)
        case {"$file": where}:
            mapped = Mapped(**where)
            try:
                return mapped.opened()
            except (OSError, ValueError) as error:
                return Unread(f"the file {mapped.path}", mapped, isinstance(error, ValueError))
        case {"$type": name, **attributes}:
            return _model(name, migrated(name, attributes))
    return parts


def _model(name: str, attributes: dict[str, Any]) -> Immutable:
    """The model or data with this stored name. A file can make no other kind of object."""
    cls = class_named(name)
    if not issubclass(cls, Immutable):
        raise ValueError(f"a {name} is no model")
    if unknown := attributes.keys() - TYPES[name]:
        raise ValueError(f"a {name} has no {min(unknown)}")
    return from_attributes(cls, attributes)


def without_python(value: Any) -> Any:
    """The value as it would come back from a file, with `Absent` in place of Python code."""
    encoder = Encoder()
    return decode(encoder(value, "", link_files=True), encoder.arrays)


def digest(value: Any) -> bytes:
    """The SHA-256 of what a file would hold of the value. Of a function that is only its name."""
    encoder = Encoder()
    total = hashlib.sha256(json.dumps(encoder(value, ""), sort_keys=True).encode())
    for _, array in sorted(encoder.arrays.items()):
        total.update(f"{array.dtype.str}{array.shape}".encode())
        total.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return total.digest()

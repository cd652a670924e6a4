"""One pass over a value and all that it refers to, which digests each part once.

A pickle's bytes would not do. They hold file names, line numbers and the order of sets, which
differ between runs of one script, and they hold only the name of a function that can be imported.
"""

import hashlib
import marshal
import os
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...._base.mapped_arrays import checksum
from ....data.dataset import Dataset
from . import bytecode, definitions
from .contents import attributes, contents
from .libraries import is_library, library_name

_SCALARS = {type(None), bool, int, float, complex, str, bytes, type(...)}
_MARSHAL_VERSION = 2  # the last in which equal values give equal bytes
# The digests of data sets are cached, since data sets are large and never change.
_DATASETS = WeakKeyDictionary[Dataset, bytes]()


class _Seen(NamedTuple):
    value: Any  # held so that no other object gets its id
    digest: bytes


class Walk:
    """The digests of a value and of its parts, as they are when the walk is made.

    Attributes:
        digest: The digest of the whole value, in hexadecimal.
        unreadable: A description of the first part that could not be read, or None. Only that
            part's type enters the digest.
        seen: Each object that was met, with its digest, by its id.
        variables: A short digest of each variable that the code reads, by its name. Functions,
            classes and modules are left out.
        globals: The entries of `variables` that are global variables.
    """

    def __init__(self, value: Any) -> None:
        self.unreadable: str | None = None
        self.seen: dict[int, _Seen] = {}
        self.variables: dict[str, str] = {}
        self.globals: dict[str, str] = {}
        self._reading = ""  # the variable that is being read, for `unreadable`
        self.digest = _hashed(self._digest(value)).hex()

    def _digest(self, value: Any) -> bytes:
        """The bytes that stand for a value: a scalar's own, or a hash of any other's parts."""
        if type(value) in _SCALARS:
            return marshal.dumps(_normalised_path(value), _MARSHAL_VERSION)
        if id(value) not in self.seen:
            # This ends cycles: a part that refers back to the object gets its number in the walk.
            self.seen[id(value)] = _Seen(value, b"@%d;" % len(self.seen))
            try:
                digest = b"#" + _hashed(self._parts(value))
            except MemoryError:
                raise
            except Exception:
                self._cannot_read(f"an object of type {type(value).__name__}")
                digest = b"?" + self._digest(type(value).__name__)
            self.seen[id(value)] = _Seen(value, digest)
        return self.seen[id(value)].digest

    def _parts(self, value: Any) -> bytes:
        """The kind of a value that is not a scalar, joined to the digests of its parts."""
        kind = type(value)
        if kind in (list, tuple):
            if set(map(type, value)) <= {int, float}:  # at once, since it may be long
                return marshal.dumps(value, _MARSHAL_VERSION)
            return self._joined(kind.__name__, *value)
        if kind is dict:
            return self._joined("dict", list(value), list(value.values()))
        if isinstance(value, (set, frozenset)):
            members = sorted(map(self._digest_apart, value))
            return self._joined("set", kind, attributes(value), members)
        if kind in (np.ndarray, np.memmap):
            entries = value.tolist() if value.dtype.hasobject else checksum(value)
            return self._joined("array", str(value.dtype), value.shape, entries)
        if kind is Dataset:
            if value not in _DATASETS:
                _DATASETS[value] = Walk(contents(value)).digest.encode()
            return _DATASETS[value]
        if isinstance(value, PurePath):
            return self._joined("path", str(value))
        if isinstance(value, ModuleType):
            if is_library(value.__name__):
                return self._joined("library", value.__name__)
            return self._joined("module", definitions.of_module(value))
        if callable(value) and (name := library_name(value)):
            return self._joined("library", name)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._joined("class", definitions.of_class(value))
        return self._joined("object", contents(value))

    def _function(self, function: FunctionType) -> bytes:
        """The digest of a function's code, joined to those of all that the code refers to."""
        code = bytecode.read(function.__code__, frozenset(function.__code__.co_freevars))
        parts = [self._joined("function", code.digest, *definitions.of_function(function))]
        for operand in code.operands:
            if isinstance(operand, bytecode.Variable):
                parts.append(self._variable(function, operand))
            elif isinstance(operand, bytecode.Import):
                parts.append(self._digest(definitions.imported(function, operand)))
            else:
                parts.append(self._digest(operand))
        return b"".join(parts)

    def _variable(self, function: FunctionType, variable: bytecode.Variable) -> bytes:
        """The digest of a variable that the function reads, which is also noted by its name."""
        name, value = definitions.looked_up(function, variable)
        if value is eval or value is exec or value is globals:
            self._cannot_read(f"{name}()")
        outer, self._reading = self._reading, f" in {name}"
        digest = self._digest(value)
        self._reading = outer
        if not isinstance(value, (FunctionType, type, ModuleType)):
            self.variables[name] = _hashed(digest).hex()[:8]
            if variable.is_global:
                self.globals[name] = self.variables[name]
        # Two lists may be equal, and yet it matters which of them the code changes.
        return digest if type(value) in _SCALARS else self._digest(name) + digest

    def _digest_apart(self, value: Any) -> bytes:
        """The digest of a set's member. It restores `seen`, so that their order has no effect."""
        if type(value) in _SCALARS:
            return self._digest(value)
        before = self.seen.copy()
        digest = self._digest(value)
        self.seen = before
        return digest

    def _joined(self, *parts: Any) -> bytes:
        return b"".join(map(self._digest, parts))

    def _cannot_read(self, what: str) -> None:
        self.unreadable = self.unreadable or what + self._reading


def _hashed(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _normalised_path(value: Any) -> Any:
    """An absolute path without its "/../" and "/./", and any other value as it is.

    A script's `__file__` holds those when the script is started from another folder.
    """
    if isinstance(value, str) and value.startswith("/") and "/." in value:
        return os.path.normpath(value)
    return value

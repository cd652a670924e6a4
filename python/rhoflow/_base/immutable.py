"""The base class of models and data, which cannot be changed once they are made."""

from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from .checks import frozen
from .mapped_arrays import Mapped, note_unpickled


class Immutable:
    """A value whose `__init__` gives it its attributes once, by calling `self._set`.

    The public attributes are the value itself, and are what a file or a pickle holds. Private
    attributes and cached properties are caches.
    """

    _cached: ClassVar[frozenset[str]] = frozenset()  # the names of the cached properties

    def __init_subclass__(cls) -> None:
        members = (item for base in cls.__mro__ for item in vars(base).items())
        cls._cached = frozenset(
            name for name, member in members if isinstance(member, cached_property)
        )

    def _set(self, **attributes: Any) -> None:
        """Set these attributes. Any arrays among them are made read-only, in place."""
        for value in attributes.values():
            if isinstance(value, np.ndarray):
                frozen(value)
        self.__dict__.update(attributes)

    def _saved_attributes(self) -> dict[str, Any]:
        """The attributes that go into a saved run. A subclass may put data in place of code."""
        return attributes_of(self)

    def _process_links(self) -> dict[str, Any]:
        """The private attributes that tie this object to its process, such as a communicator."""
        return {}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; make a new one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle. A memory-mapped array is stored as its place in its file."""
        return {name: Mapped.of(value) or value for name, value in attributes_of(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            note_unpickled(value)
        self._set(**{k: v.opened() if isinstance(v, Mapped) else v for k, v in state.items()})


Value = TypeVar("Value", bound=Immutable)


def attributes_of(value: Immutable) -> dict[str, Any]:
    """The object's public attributes by name, without its caches."""
    cached = value._cached
    return {
        name: attribute
        for name, attribute in vars(value).items()
        if not name.startswith("_") and name not in cached
    }


def from_attributes(cls: type[Value], attributes: dict[str, Any]) -> Value:
    """An object of this class with these attributes, which are neither checked nor copied."""
    made = object.__new__(cls)
    made._set(**attributes)
    return made


def changed(value: Value, **attributes: Any) -> Value:
    """A copy with some attributes changed. They are not checked, and the copy has no caches."""
    return from_attributes(type(value), attributes_of(value) | attributes)


def saved_attributes(value: Immutable) -> dict[str, Any]:
    """The attributes that go into a saved run; see `Immutable._saved_attributes`."""
    return value._saved_attributes()


def process_links(value: Immutable) -> dict[str, Any]:
    """The attributes that tie the object to its process; see `Immutable._process_links`."""
    return value._process_links()

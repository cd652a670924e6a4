"""Ties each stored name of a type to its class, and makes pickles go by that name."""

import copyreg
import importlib
import inspect
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, TypeVar

from . import names
from .migrations import MIGRATIONS, migrated

Class = TypeVar("Class", bound=type)
Function = TypeVar("Function", bound=Callable[..., Any])

# A user's subclass is in neither dict. A pickle names it as it would name any class.
STORED_NAME: dict[type, str] = {}
_CLASSES: dict[str, type] = {}
FUNCTIONS = SimpleNamespace()  # pickles find it as `rhoflow._stored_functions`


def stored_as(name: str) -> Callable[[Class], Class]:
    """Decorates the class that files and pickles know by this name, a key of `names.TYPES`."""

    def register(cls: Class) -> Class:
        _check_declared(name, cls)
        STORED_NAME[cls], _CLASSES[name] = name, cls
        copyreg.pickle(cls, _reduce)
        if any(migration.owner == name for migration in MIGRATIONS):
            _migrate_when_unpickled(name, cls)
        return cls

    return register


def stored_function(name: str) -> Callable[[Function], Function]:
    """Decorates the function that pickles know by this name, which is in `names.FUNCTIONS`."""

    def register(function: Function) -> Function:
        if name not in names.FUNCTIONS:
            raise TypeError(f"the stored name {name!r} is not declared in {names.__name__}")
        function.__module__, function.__qualname__ = "rhoflow", f"_stored_functions.{name}"
        setattr(FUNCTIONS, name, function)
        return function

    return register


def class_named(name: str) -> type:
    """The class with this stored name."""
    prefix = name.partition(".")[0]
    if prefix in names.IMPORTED_ON_DEMAND:
        importlib.import_module(names.IMPORTED_ON_DEMAND[prefix])
    if name not in _CLASSES:
        raise ValueError(f"this version of rhoflow has no type {name!r}; a later one may")
    return _CLASSES[name]


def revive(name: str, calls_init: bool, *arguments: Any) -> Any:
    """Make an object of a stored type for `pickle.load`, which then gives it its attributes."""
    cls: Any = class_named(name)
    return cls(*arguments) if calls_init else cls.__new__(cls, *arguments)


# Every pickle names this one function, so it has a home that never moves.
revive.__module__ = "rhoflow"
revive.__qualname__ = revive.__name__ = "_revive"


def pickle_functions_by_public_name(namespace: ModuleType) -> None:
    """Let pickles and fingerprints know `rhoflow.sgd` by that name, whichever file defines it."""
    for name in namespace.__all__:
        member = getattr(namespace, name)
        if inspect.isfunction(member) and member.__name__ == name:
            member.__module__ = namespace.__name__
        elif inspect.ismodule(member) and hasattr(member, "__all__"):
            pickle_functions_by_public_name(member)


def declared_attributes(cls: type) -> set[str]:
    """The public attributes that rhoflow's classes annotate, in this one and in its bases."""
    found = set()
    for base in cls.__mro__:
        if base.__module__.startswith("rhoflow."):
            for name, annotation in inspect.get_annotations(base).items():
                if not name.startswith("_") and "ClassVar" not in str(annotation):
                    found.add(name)
    return found


def _check_declared(name: str, cls: type) -> None:
    if name not in names.TYPES:
        raise TypeError(f"the stored name {name!r} is not declared in {names.__name__}")
    other = _CLASSES.get(name, cls)
    # A module that is loaded again defines the same class anew.
    if (other.__module__, other.__qualname__) != (cls.__module__, cls.__qualname__):
        raise TypeError(f"the stored name {name!r} belongs to {other.__qualname__} already")
    if undeclared := declared_attributes(cls) - set(names.TYPES[name]):
        raise TypeError(
            f"{name} has the attribute {min(undeclared)!r}, which {names.__name__} does not "
            "declare; add it there, with a migration for the files that lack it"
        )


def _reduce(value: Any) -> tuple[Any, ...]:
    """The object's usual recipe for `pickle`, with its stored name in place of its class."""
    maker, arguments, *rest = value.__reduce_ex__(2)
    name = STORED_NAME[type(value)]
    if maker is revive:
        return maker, arguments, *rest
    if maker is type(value):
        return revive, (name, True, *arguments), *rest
    return revive, (name, False, *arguments[1:]), *rest  # the first argument is the class


def _migrate_when_unpickled(name: str, cls: Any) -> None:
    set_state = getattr(cls, "__setstate__", _set_attributes)
    cls.__setstate__ = lambda self, state: set_state(self, migrated(name, state))


def _set_attributes(value: object, state: dict[str, Any]) -> None:
    vars(value).update(state)

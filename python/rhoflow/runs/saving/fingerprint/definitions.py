"""What the user's own functions, classes and modules consist of, for their fingerprints."""

import builtins
import importlib.util
from collections import defaultdict, deque
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from ....data.dataset import Dataset
from .bytecode import Import, Variable
from .contents import attributes, compiled_file
from .libraries import is_library

# What Python notes in a class or a module about where and how it was defined.
_NOTES = (
    *("__doc__", "__module__", "__firstlineno__", "__static_attributes__", "__slotnames__"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "_abc_impl"),
    *("__dataclass_fields__", "__dataclass_params__", "__warningregistry__", "__builtins__"),
    *("__file__", "__cached__", "__path__", "__spec__", "__loader__", "__package__", "__name__"),
)
_HEAP_TYPE = 1 << 9  # the flag of a class that was made at run time
# The containers that a function may add to, and those in which it may set an item.
_LOGS, _TABLES = (list, deque, set), (dict, defaultdict, list, np.ndarray)


def of_function(function: FunctionType) -> tuple[Any, ...]:
    """What a function has besides its code and variables: its name, defaults and attributes."""
    defaults = function.__defaults__, function.__kwdefaults__
    return function.__name__, *defaults, attributes(function) or None


def of_class(kind: type) -> tuple[Any, ...]:
    """A class's name, bases and members. A built-in class counts by its module and name alone."""
    if not kind.__flags__ & _HEAP_TYPE:
        return kind.__module__, kind.__name__
    members = {
        name: member
        for name, member in attributes(kind, *_NOTES).items()
        if not isinstance(member, (GetSetDescriptorType, MemberDescriptorType))
    }
    return kind.__name__, kind.__bases__, members


def of_module(module: ModuleType) -> Any:
    """A module's machine code if it is compiled, and otherwise its attributes."""
    return compiled_file(module) or attributes(module, *_NOTES)


def looked_up(function: FunctionType, variable: Variable) -> tuple[str, Any]:
    """The name and the value of what the function reads at one place in its code.

    From a module or a plain object, the function reads only the attribute that it names, as in
    `args.step`. From a container that it only writes to at this place, it reads nothing. Where
    there is no value to read, a fixed text stands in, on which saved digests depend.
    """
    name = variable.name
    if variable.is_global and is_library(function.__globals__.get("__name__")):
        return name, ("a library's global", name)
    try:
        value = _value(function, variable)
    except (KeyError, ValueError):
        return name, ("not yet defined", name)
    for index, attribute in enumerate(variable.accesses):
        if _only_writes(value, variable.accesses[index:]):
            return name, "a log"
        if not _is_plain_attribute(value, attribute):
            break
        name, value = f"{name}.{attribute}", vars(value)[attribute]
    return name, value


def imported(function: FunctionType, statement: Import) -> Any:
    """What an import statement in the function brings in.

    A library counts by its name. For the user's own module, the result is the module, or the values
    that the statement takes from it.
    """
    relative, package = "." * statement.level, function.__globals__.get("__package__")
    name = importlib.util.resolve_name(relative + statement.module, package)
    if is_library(name) or is_library(function.__globals__.get("__name__")):
        return name
    try:
        module = __import__(name, fromlist=statement.names or ())
    except ImportError:
        return name
    return [getattr(module, each, None) for each in statement.names] if statement.names else module


def _value(function: FunctionType, variable: Variable) -> Any:
    """The variable's present value, from the function's closure, its globals or the builtins."""
    if not variable.is_global:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        return cells[variable.name].cell_contents
    if variable.name in function.__globals__:
        return function.__globals__[variable.name]
    return vars(builtins)[variable.name]


def _only_writes(value: Any, accesses: tuple[str, ...]) -> bool:
    """Whether the accesses are as in `log.append(x)`, `logs[key].append(x)` or `table[key] = x`."""
    match accesses:
        case ["append" | "extend" | "add"]:
            return type(value) in _LOGS
        case ["[]", "append" | "extend" | "add"] if type(value) in (dict, defaultdict):
            return all(type(each) in _LOGS for each in value.values())
        case ["[]="]:
            return type(value) in _TABLES
    return False


def _is_plain_attribute(value: Any, attribute: str) -> bool:
    """Whether `value.attribute` is a plain look-up, which depends on nothing else in the value."""
    if isinstance(value, (type, Dataset)):  # a data set is read whole, but only once
        return False
    if isinstance(value, ModuleType) and is_library(value.__name__):
        return False
    is_property = hasattr(getattr(type(value), attribute, None), "__get__")
    return not is_property and attribute in getattr(value, "__dict__", ())

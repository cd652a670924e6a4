"""Declares a dynamic: a public function that returns a `Run`, which a saved run can call again.

    @dynamic("policy.policy_gradient")
    def policy_gradient(mdp, logits, t, *, record=101, observe=None, ...):
        call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
        ...
        return drive(call, stepper, measure, start, t)

The decorator leaves the function's signature as it is written. It notes each call's arguments in an
`Invocation`, which `Call` takes up, so that a run knows them without the function listing them.
"""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, ParamSpec, TypeVar

from .._base.stored import names

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class Invocation(NamedTuple):
    """How a dynamic was called.

    Attributes:
        dynamic: Its stored name.
        arguments: All of them by name, defaults included.
        resumed: The `Run` whose `resume` made the call, or None if the user made it.
        trust: The arguments that `resume` was told to trust.
    """

    dynamic: str
    arguments: dict[str, Any]
    resumed: Any = None
    trust: tuple[str, ...] = ()


# Each thread has its own, and a dynamic that an observer calls puts the outer one back as it ends.
CURRENT_INVOCATION: ContextVar[Invocation] = ContextVar("invocation")


class Dynamic:
    """A declared dynamic.

    Attributes:
        name: The name under which runs store it, which is its public name under `rhoflow`.
        function: Its body.
        defaults: Each parameter's default, in the order of the signature; None if it has none.
    """

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
        parameters = inspect.signature(function).parameters.values()
        self.defaults = {p.name: None if p.default is p.empty else p.default for p in parameters}

    def call(
        self,
        positional: tuple[Any, ...],
        named: dict[str, Any],
        resumed: Any = None,
        trust: tuple[str, ...] = (),
    ) -> Any:
        """Run it. Python itself refuses arguments that do not fit its signature."""
        arguments = self.defaults | dict(zip(self.defaults, positional, strict=False)) | named
        token = CURRENT_INVOCATION.set(Invocation(self.name, arguments, resumed, trust))
        try:
            return self.function(*positional, **named)
        finally:
            CURRENT_INVOCATION.reset(token)


_DYNAMICS: dict[str, Dynamic] = {}


def dynamic(name: str) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Decorates the function that saved runs know by this name, a key of `names.DYNAMICS`."""

    def declare(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        declared = Dynamic(name, function)
        _check_declared(declared)
        _DYNAMICS[name] = declared

        @functools.wraps(function)
        def public(*positional: Parameters.args, **named: Parameters.kwargs) -> Result:
            result: Result = declared.call(positional, named)
            return result

        return public

    return declare


def dynamic_named(name: str) -> Dynamic:
    """The dynamic with this stored name. A file can make rhoflow call no other function."""
    if name not in _DYNAMICS:
        raise ValueError(f"this version of rhoflow has no dynamic {name!r}")
    return _DYNAMICS[name]


def _check_declared(declared: Dynamic) -> None:
    name, function = declared.name, declared.function
    if name not in names.DYNAMICS:
        raise TypeError(f"the dynamic {name!r} is not declared in {names.__name__}")
    other = _DYNAMICS.get(name, declared).function
    # A module that is loaded again defines the same function anew.
    if (other.__module__, other.__qualname__) != (function.__module__, function.__qualname__):
        raise TypeError(f"the stored name {name!r} belongs to {other.__qualname__} already")
    own = declared.defaults.keys() - names.OPTIONS
    if differing := own.symmetric_difference(names.DYNAMICS[name].arguments):
        raise TypeError(
            f"{name} and {names.__name__} differ in the argument {min(differing)!r}; declare it "
            "there, with a migration if it was renamed"
        )

"""The call that made a run, and where its stepper stood."""

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._checks import Floats
from .._immutable import Immutable
from .._mapped import mapping_of
from ..activations.fitted import Fitted
from .codec import Absent, leaves, plain, without_python
from .witness import WITNESSES, agree, outside, witness

FREE = ("until", "progress", "checkpoint")  # arguments that change neither the path nor a record


@dataclass(eq=False)
class Origin:
    """With the run's records, all that the rest of the run depends on.

    Attributes:
        dynamic: The function's name under `rhoflow`.
        arguments: Its arguments.
        end_name: The argument that sets the end time, if one does.
        end: That time.
        settled: What was drawn or chosen for arguments left out: the seed, and the step.
        stepper: Its committed state.
        goal: The time that it was making for, and so the earliest that it can still show.
        first_loss: By which a blow-up is judged.
        witnesses: For arguments that a file does not hold whole.
    """

    dynamic: str
    arguments: dict[str, Any]
    end_name: str | None = "t"
    end: float = 0.0
    settled: dict[str, Any] = field(default_factory=dict)
    stepper: dict[str, Any] = field(default_factory=dict)
    goal: float = 0.0
    first_loss: float = 0.0
    witnesses: dict[str, Floats] = field(default_factory=dict)

    @property
    def function(self) -> Callable[..., Any]:
        """A file can name only a public function that takes a checkpoint."""
        found: Any = importlib.import_module("rhoflow")
        for name in self.dynamic.split("."):
            found = getattr(found, name) if name in getattr(found, "__all__", ()) else None
        names = inspect.signature(found).parameters if inspect.isfunction(found) else {}
        if not {"checkpoint", "options"} & set(names):
            raise ValueError(f"this version of rhoflow has no dynamic {self.dynamic!r}")
        function: Callable[..., Any] = found
        return function

    def take_witnesses(self, kind: str) -> None:
        """Python functions may change, so theirs are taken at the call. Those of data can wait."""
        for name in WITNESSES.keys() & self.arguments.keys() - self.witnesses.keys():
            if kind in outside(self.arguments[name]):
                self.witnesses[name] = witness(name, self.arguments, self.end)

    def parts(self) -> dict[str, Any]:
        self.take_witnesses("mapped")
        return vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return self.parts() | {"arguments": without_python(self.arguments)}

    def completed(self, t: float | None, again: dict[str, Any]) -> dict[str, Any]:
        """The arguments for going on to t."""
        arguments = self.arguments | again
        lacking = {name: gap for name, value in arguments.items() if (gap := _lacks(value))}
        if lacking:
            raise TypeError(
                "a saved run holds no Python code and no mapped data; pass these again, as in "
                "run.resume(t, name=...): "
                + ", ".join(f"{name} ({gap.name})" for name, gap in lacking.items())
            )
        if t is None:
            return arguments
        if self.end_name is None:
            raise ValueError(f"{self.dynamic} ends with its samples, so resume takes no t")
        record: Any = arguments.get("record")
        if "record" not in again and np.ndim(record) and isinstance(t, (int, float, np.number)):
            arguments["record"] = np.append(np.extract(np.less(record, t), record), t)
        return arguments | {self.end_name: t}

    def difference(self, later: "Origin", *, free: tuple[str, ...]) -> str | None:
        """The first setting in which a later call is not this one."""
        if (self.dynamic, self.end_name) != (later.dynamic, later.end_name):
            return f"dynamic, {self.dynamic}"
        if any(
            later.arguments.get(name) is not self.arguments.get(name) for name in ("data", "test")
        ):
            self.take_witnesses("mapped")
        # A keyword that is newer than the file had its default there.
        ours = (later.function.__kwdefaults__ or {}) | self.arguments
        for name in dict.fromkeys([*later.arguments, *ours]):
            given = later.arguments.get(name)
            if name in (*FREE, *free, self.end_name):
                continue
            if given is not None and name in self.settled and _same(self.settled[name], given):
                continue
            if not _same(ours.get(name), given):
                return name
            seen = self.witnesses.get(name)
            if seen is not None and not agree(seen, witness(name, later.arguments, self.end)):
                return name
        return None


def _lacks(value: Any) -> Absent | None:
    """A fitted activation can do without its function."""
    if isinstance(value, Immutable):
        return None if isinstance(value, Fitted) else _lacks(value._attributes())
    if isinstance(value, (Mapping, list, tuple)):
        parts = value.values() if isinstance(value, Mapping) else value
        return next(filter(None, map(_lacks, parts)), None)
    return value if isinstance(value, Absent) else None


def _same(saved: Any, given: Any) -> bool:
    """Python objects and mapped data are left to their witnesses."""
    saved, given = plain(saved), plain(given)
    if saved is given or isinstance(saved, Absent):
        return saved is given or isinstance(given, (Absent, np.ndarray))
    if isinstance(saved, Fitted) and isinstance(given, Fitted):
        return saved._matches(given)
    if not isinstance(saved, str) and (
        isinstance(saved, Immutable) or isinstance(given, Immutable)
    ):
        return type(saved) is type(given) and _same(saved._attributes(), given._attributes())
    if isinstance(saved, Mapping) and isinstance(given, Mapping):
        return saved.keys() == given.keys() and all(_same(saved[k], given[k]) for k in saved)
    if isinstance(saved, np.ndarray) and isinstance(given, np.ndarray):
        if "f" == saved.dtype.kind == given.dtype.kind and saved.dtype != given.dtype:
            return False
        if mapping_of(saved) is not None:
            return bool(saved.shape == given.shape)
        return np.array_equal(saved, given)
    sequences = [
        isinstance(value, (list, tuple, np.ndarray)) and np.iterable(value)
        for value in (saved, given)
    ]
    if any(sequences):
        return all(sequences) and len(saved) == len(given) and all(map(_same, saved, given))
    return bool(saved == given)


def revived(state: Any, start: Any) -> Any:
    """A saved state, with the Python functions of the start that it came from."""
    if not isinstance(state, Immutable):
        return state
    live = {
        name: getattr(start, name)
        for name, value in state._attributes().items()
        if any(isinstance(leaf, Absent) for leaf in leaves(value))
    }
    return type(state)._of(vars(state) | live | start._links())

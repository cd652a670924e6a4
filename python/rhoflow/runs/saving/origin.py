"""The call that made a run, and where its stepper stood."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._base.checks import Floats
from ..._base.immutable import Immutable, attributes_of, changed, from_attributes, process_links
from ..._base.stored import stored_as
from ..._base.stored.migrations import migrated
from ..dynamic import dynamic_named
from .arguments import absent_parts, python_parts, same_values
from .codec import Absent, Unread, leaves, without_python
from .fingerprint import Fingerprint, mismatch
from .witness import agree, witness

# These arguments change neither the path nor a record.
FREE_ARGUMENTS = ("until", "progress", "checkpoint")


@stored_as("Origin")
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
        fingerprints: Of the Python functions and objects in each argument that has any.
        sampled_values: What a run that was saved by version 0.2.0 has in their place.
    """

    dynamic: str
    arguments: dict[str, Any]
    end_name: str | None = "t"
    end: float = 0.0
    settled: dict[str, Any] = field(default_factory=dict)
    stepper: dict[str, Any] = field(default_factory=dict)
    goal: float = 0.0
    first_loss: float = 0.0
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    sampled_values: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def from_stored(cls, attributes: dict[str, Any]) -> "Origin":
        """From the attributes that a file holds, whichever release wrote it."""
        origin = cls.__new__(cls)
        origin.__setstate__(attributes)
        return origin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"arguments": without_python(self.arguments)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.arguments = migrated(self.dynamic, self.arguments)
        self.stepper = migrated(self.dynamic, self.stepper)

    def completed(self, t: float | None, again: dict[str, Any]) -> dict[str, Any]:
        """The arguments for going on to t."""
        arguments = self.arguments | again
        lacking = {name: gap for name, value in arguments.items() for gap in absent_parts(value)}
        for name, gap in lacking.items():
            if isinstance(gap, Unread) and gap.changed:
                raise ValueError(
                    f"this run was made with another {name}: {gap.name} has changed since; pass "
                    f"the first rows, as in run.resume(t, {name}=...)"
                )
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

    def differing_argument(self, later: "Origin", may_differ: tuple[str, ...]) -> str | None:
        """The first setting in which a later call is not this one, Python code apart."""
        if (self.dynamic, self.end_name) != (later.dynamic, later.end_name):
            return f"dynamic, {self.dynamic}"
        # A keyword that is newer than the file had its default there.
        ours = dynamic_named(self.dynamic).defaults | self.arguments
        for name in dict.fromkeys([*later.arguments, *ours]):
            given = later.arguments.get(name)
            if name in (*FREE_ARGUMENTS, *may_differ, self.end_name):
                continue
            is_settled = given is not None and name in self.settled
            if is_settled and same_values(self.settled[name], given):
                continue
            if not same_values(ours.get(name), given):
                return name
            # Version 0.2.0 kept the checksum of mapped data as a witness.
            if name not in later.fingerprints and not self._witness_agrees(name, later):
                return name
        return None

    def code_difference(self, name: str, later: "Origin", *, vouched: bool) -> str | None:
        """Why the Python code in an argument cannot be taken for this run's; None if it can.

        `vouched` says that the user has passed it to `resume` as the first call's, which counts
        only where there is no fingerprint to compare it with.
        """
        stored, given = self.fingerprints.get(name), later.fingerprints[name]
        if stored is None:
            if not self._witness_agrees(name, later):
                return "it gives other values"
            if vouched:
                return None
            return "it may have changed, since the file has no fingerprint of it"
        ours, theirs = (python_parts(each.arguments.get(name)) for each in (self, later))
        # While a run is in memory, what cannot be read in its functions is the very same object.
        same_objects = list(map(id, ours.values())) == list(map(id, theirs.values()))
        if same_objects and stored["digest"] == given["digest"]:
            return None
        return mismatch(stored, given)

    def _witness_agrees(self, name: str, later: "Origin") -> bool:
        seen = self.sampled_values.get(name)
        return seen is None or agree(seen, witness(name, later.arguments, self.end))


def trusted_names(trust: str | Iterable[str]) -> tuple[str, ...]:
    """The names that the user gave for `trust`."""
    names = tuple(trust) if np.iterable(trust) and not isinstance(trust, str) else (trust,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f'trust must name arguments, as in trust="schedule", not be {trust!r}')
    return tuple(map(str, names))


def with_functions_of(start: Any, state: Any) -> Any:
    """A saved state, with the Python functions of the start that it came from."""
    if not isinstance(state, Immutable):
        return state
    live = {
        name: getattr(start, name)
        for name, value in attributes_of(state).items()
        if any(isinstance(leaf, Absent) for leaf in leaves(value))
    }
    if not live:
        return from_attributes(type(state), vars(state) | process_links(start))
    return changed(state, **live, **process_links(start))  # without its caches

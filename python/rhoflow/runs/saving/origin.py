"""`Origin`: the call that made a run, and where its stepper stood."""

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
from .sampled_values import agree, sample_argument

# These arguments change neither the path nor a record, so they may differ when a run goes on.
FREE_ARGUMENTS = ("until", "progress", "checkpoint")
JOINED = "join"  # stands for the dynamic of a run that was joined from several


@stored_as("Origin")
@dataclass(eq=False)
class Origin:
    """The call that made a run. With the run's records, it is all that is needed to go on.

    Attributes:
        dynamic: The function's name under `rhoflow`.
        arguments: The function's arguments, by name.
        end_name: The argument that sets the end time, or None if none does.
        end: The end time.
        settled: What was drawn or chosen once for the whole run, such as the seed and the step.
        stepper: The stepper's committed state, from `Stepper.state`.
        goal: The time that the stepper was advancing to. It may be past any earlier time, so this
            is the earliest at which a resumed run can take a record or end.
        first_loss: The loss at time 0, against which a blow-up is judged.
        fingerprints: For each argument that holds Python functions or objects, their fingerprint.
        sampled_values: What a file of format 1 has in place of fingerprints: the values of those
            functions at fixed points.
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

    def resume_arguments(self, t: float | None, again: dict[str, Any]) -> dict[str, Any]:
        """The arguments with which `Run.resume` calls the dynamic.

        Args:
            t: The new end time, or None to keep the first one. A list of record times is cut at t,
                and t is added to it.
            again: The arguments that the user passed again, which replace the stored ones.
        """
        arguments = self.arguments | again
        lacking = {
            name: absent for name, value in arguments.items() for absent in absent_parts(value)
        }
        for name, absent in lacking.items():
            if isinstance(absent, Unread) and absent.changed:
                raise ValueError(
                    f"this run was made with another {name}: {absent.name} has changed since; pass "
                    f"the first rows, as in run.resume(t, {name}=...)"
                )
        if lacking:
            raise TypeError(
                "a saved run holds no Python code and no mapped data; pass these again, as in "
                "run.resume(t, name=...): "
                + ", ".join(f"{name} ({absent.name})" for name, absent in lacking.items())
            )
        if t is None and self.end_name == "steps":
            t = again.get("steps")
        if t is None:
            return arguments
        if self.end_name is None:
            raise ValueError(f"{self.dynamic} ends with its samples, so resume takes no t")
        record: Any = arguments.get("record")
        if "record" not in again and np.ndim(record) and isinstance(t, (int, float, np.number)):
            end = t * self.settled["step"] if self.end_name == "steps" else t
            arguments["record"] = np.append(np.extract(np.less(record, end), record), end)
        return arguments | {self.end_name: t}

    def differing_argument(self, later: "Origin", may_differ: tuple[str, ...]) -> str | None:
        """The name of the first argument in which a later call differs from this one, or None.

        Python code is left to `code_difference`. The end time, `FREE_ARGUMENTS` and the arguments
        in `may_differ` are not compared.
        """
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
            # A file of format 1 has the checksum of mapped data among its sampled values.
            if name not in later.fingerprints and not self._sampled_values_agree(name, later):
                return name
        return None

    def code_difference(self, name: str, later: "Origin", *, assume_same: bool) -> str | None:
        """Why a later call's Python code in the argument `name` may differ from this run's.

        Args:
            name: An argument of which the later call has a fingerprint.
            later: The later call.
            assume_same: Whether the user passed the code to `resume` as the first call's. That
                counts only where this run has no fingerprint to compare it with.

        Returns:
            A clause for a message, or None if the code can be taken to be the same.
        """
        stored, given = self.fingerprints.get(name), later.fingerprints[name]
        if stored is None:
            if not self._sampled_values_agree(name, later):
                return "it gives other values"
            if assume_same:
                return None
            return "it may have changed, since the file has no fingerprint of it"
        ours, theirs = (python_parts(each.arguments.get(name)) for each in (self, later))
        # If these are the very same objects, as for a run that stayed in memory, it does not matter
        # that the fingerprint could not read some part of them.
        same_objects = list(map(id, ours.values())) == list(map(id, theirs.values()))
        if same_objects and stored["digest"] == given["digest"]:
            return None
        return mismatch(stored, given)

    def _sampled_values_agree(self, name: str, later: "Origin") -> bool:
        """Whether the later call's argument gives the stored sampled values, if there are any."""
        stored = self.sampled_values.get(name)
        return stored is None or agree(stored, sample_argument(name, later.arguments, self.end))


def trusted_names(trust: str | Iterable[str]) -> tuple[str, ...]:
    """The user's `trust`, which is one argument's name or several, as a tuple of names."""
    names = tuple(trust) if np.iterable(trust) and not isinstance(trust, str) else (trust,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f'trust must name arguments, as in trust="schedule", not be {trust!r}')
    return tuple(map(str, names))


def with_functions_of(start: Any, state: Any) -> Any:
    """A saved state, with the Python functions that it lost taken from the run's start.

    It also gets the start's links to this process, such as the ranks of a `Share`.
    """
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

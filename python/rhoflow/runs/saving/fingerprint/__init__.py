"""Whether a Python function or object is the one that a stored result was made with.

Checkpoints, `resume`, sweep folders and MPI ranks all decide that by its fingerprint: a SHA-256 of
its code and of every value that the code can reach.
"""

import contextlib
from typing import Any, NamedTuple, TypedDict
from weakref import WeakValueDictionary

from .walk import Walk


class Fingerprint(TypedDict):
    """A fingerprint, in the form in which a file holds it.

    Attributes:
        digest: The SHA-256, in hexadecimal, of all that could be read.
        unreadable: A description of the first part that could not be read, or None.
        variables: A short digest of each variable that the code reads, by which a message can say
            which of them has changed.
    """

    digest: str
    unreadable: str | None
    variables: dict[str, str]


def mismatch(stored: Fingerprint, given: Fingerprint) -> str | None:
    """Why the two cannot be taken for the same, as a clause for a message; None if they can."""
    if stored["digest"] != given["digest"]:
        before, now = stored["variables"], given["variables"]
        changed = sorted(name for name in before.keys() & now.keys() if before[name] != now[name])
        if changed:
            return f"it reads {', '.join(changed)}, which changed"
        return "its code differs, or it has other values bound to it"
    if unreadable := stored["unreadable"] or given["unreadable"]:
        return f"it may have changed, since it uses {unreadable}, which rhoflow cannot compare"
    return None


class _OwnChange(NamedTuple):
    """How rhoflow's calls of a function changed that function's own state.

    Attributes:
        before: Its fingerprint before the calls.
        objects: The objects that changed, by their ids.
        in_globals: Whether a global variable changed.
    """

    before: Fingerprint
    objects: WeakValueDictionary[int, Any]
    in_globals: bool


_OWN_CHANGES: dict[str, _OwnChange] = {}  # by the digest after the change


class Fingerprinted:
    """A value that is about to be used, with its fingerprint.

    A function may change its own state as it is called: it fills a cache, or draws from a
    generator. That does not make it another function. So while it is just as rhoflow's calls left
    it, it keeps the fingerprint that it had before them, which is also the one that it has when the
    script starts again.
    """

    def __init__(self, value: Any) -> None:
        self._value, self._walk = value, Walk(value)
        walk = self._walk
        self.fingerprint = Fingerprint(
            digest=walk.digest, unreadable=walk.unreadable, variables=walk.variables
        )
        change = _OWN_CHANGES.get(walk.digest)
        # The earlier fingerprint is only for the objects that were changed. A new object that
        # happens to equal them keeps its own.
        if change and (change.in_globals or not walk.seen.keys().isdisjoint(change.objects)):
            self.fingerprint = change.before

    def note_own_changes(self) -> None:
        """Remember how the value's state has changed since this object was made.

        Call this when the work that used the value has ended, or has failed.
        """
        before, after = self._walk, Walk(self._value)
        if after.digest == before.digest:
            return
        objects = WeakValueDictionary[int, Any]()
        for key in before.seen.keys() & after.seen.keys():
            if before.seen[key].digest != after.seen[key].digest:
                # A list or a dict takes no weak reference, but the function that holds it does.
                with contextlib.suppress(TypeError):
                    objects[key] = after.seen[key].value
        in_globals = before.globals != after.globals
        _OWN_CHANGES[after.digest] = _OwnChange(self.fingerprint, objects, in_globals)

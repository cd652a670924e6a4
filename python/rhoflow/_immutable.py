"""The base of models and data."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np

from ._checks import frozen
from ._mapped import Mapped, note_unpickled

_NAMESPACES = ("diffusion", "families", "policy", "reduced")
KINDS: dict[str, type["Immutable"]] = {}  # rhoflow's own, by the name that a saved run gives them


class Immutable:
    """Attributes are set once, by `_set`. Private ones are caches, and stay out of a pickle.

    The public ones are annotated, and their names are part of the file format.
    """

    _kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        package, _, module = cls.__module__.partition(".")
        if package == "rhoflow":
            namespace = module.partition(".")[0]
            cls._kind = f"{namespace}." * (namespace in _NAMESPACES) + cls.__name__
            KINDS[cls._kind] = cls

    @classmethod
    def _of(cls, attributes: dict[str, Any]) -> Self:
        """With these attributes, unchecked."""
        made = object.__new__(cls)
        made._set(**attributes)
        return made

    @classmethod
    def _fields(cls) -> set[str]:
        names = (name for base in cls.__mro__ for name in inspect.get_annotations(base))
        return {name for name in names if not name.startswith("_")}

    def _set(self, **attributes: Any) -> None:
        for value in attributes.values():
            if isinstance(value, np.ndarray):
                frozen(value)
        self.__dict__.update(attributes)

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _stored(self) -> dict[str, Any]:
        """What a saved run holds of it."""
        return self._attributes()

    def _links(self) -> dict[str, Any]:
        """The private attributes that tie it to the running process."""
        return {}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; make a new one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: Mapped.of(value) or value for name, value in self._attributes().items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            note_unpickled(value)
        self._set(**{k: v.opened() if isinstance(v, Mapped) else v for k, v in state.items()})

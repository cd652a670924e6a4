"""Opens the pickles of release 0.2.0, which name modules that no longer exist.

`pickle.load` imports the module that a pickle names, and takes the class from it. So this importer
answers for those modules, with the classes that `migrations.RELEASED_MODULES` lists.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .migrations import RELEASED_MODULES
from .registry import class_named


class ReleasedModules:
    """A finder and loader for `sys.meta_path`, where it comes after those of real modules."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if package == "rhoflow" and any(
            module in (released, released.partition(".")[0]) for released in RELEASED_MODULES
        ):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        classes = RELEASED_MODULES.get(module.__name__.removeprefix("rhoflow."), {})
        rhoflow = sys.modules["rhoflow"]

        def member(name: str) -> Any:
            if name in classes:
                return class_named(classes[name])
            if name in rhoflow.__all__:
                return getattr(rhoflow, name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = member

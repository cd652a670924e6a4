"""Tells libraries from the user's own code.

A library's function counts in a fingerprint by its name alone, and the user's own code is read.
"""

import importlib.util
import json
import sys
import sysconfig
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from ...._base.stored import STORED_NAME

_INSTALL_FOLDERS = ("site-packages", "dist-packages")


def is_library(module: Any) -> bool:
    """Whether the module of this name is rhoflow's, Python's or an installed package's."""
    if not isinstance(module, str):
        return False
    package = module.partition(".")[0]
    return package == "rhoflow" or (package != "__main__" and _is_installed(package))


def library_name(value: Any) -> str | None:
    """The name under which a library offers this very function or class, if one does."""
    if isinstance(value, type) and value in STORED_NAME:
        return f"rhoflow.{STORED_NAME[value]}"
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not (isinstance(name, str) and is_library(module)):
        return None
    try:
        return f"{module}.{name}" if attrgetter(name)(sys.modules[str(module)]) is value else None
    except (AttributeError, KeyError):
        return None


@cache
def _is_installed(package: str) -> bool:
    """Whether the package is Python's own, or was installed other than from its source."""
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):  # it was made at run time
        return False
    if spec is None:
        return False
    if spec.origin in ("built-in", "frozen"):
        return True
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    for folder in place.parents:
        if folder.name in _INSTALL_FOLDERS:
            return package not in _installed_from_source(folder)
    return place.is_relative_to(sysconfig.get_path("stdlib"))


@cache
def _installed_from_source(folder: Path) -> set[str]:
    """The packages in this folder that came from `pip install .` or from a repository.

    They count as the user's own code. conda's packages also record the folder that they were built
    from, but they are libraries.
    """
    packages: set[str] = set()
    for source in folder.glob("*.dist-info/direct_url.json"):
        installer, files = source.with_name("INSTALLER"), source.with_name("RECORD")
        if "archive_info" in json.loads(source.read_bytes()) or not files.exists():
            continue
        if installer.exists() and b"conda" in installer.read_bytes():
            continue
        for line in files.read_text("utf-8").splitlines():
            packages.add(line.partition("/")[0].partition(".")[0])
    return packages

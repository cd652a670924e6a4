"""References on disk, in a folder that is named after the code that made them."""

import ast
import functools
import hashlib
import os
from pathlib import Path

import numpy as np

from .references import Reference

# A change to any other module of this package, tests apart, may change a problem or its reference.
_NO_BEARING = {"__init__", "__main__", "cache", "report", "sweep", "trial"}


@functools.cache
def fingerprint(package=Path(__file__).parent):
    """A hash of the modules' code. Comments, docstrings and layout do not count."""
    digest = hashlib.sha256(np.__version__.encode())  # NumPy may change its random streams
    for file in sorted(package.glob("*.py")):
        if file.stem not in _NO_BEARING and not file.stem.startswith("test_"):
            tree = ast.parse(file.read_text("utf-8"))
            for node in ast.walk(tree):
                if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                    node.value.value = ""
            digest.update(ast.dump(tree).encode())
    return digest.hexdigest()[:12]


class Cache:
    def __init__(self, folder):
        self.folder = Path(folder) / fingerprint()
        self.folder.mkdir(parents=True, exist_ok=True)

    def load(self, seed):
        """The stored reference, or None."""
        path = self.folder / f"{seed}.npz"
        if not path.exists():
            return None
        with np.load(path) as stored:
            return Reference(stored["times"], stored["predictions"], str(stored["shortened"]))

    def save(self, seed, reference):
        """The file appears whole or not at all, so several sweeps can share the folder."""
        draft = self.folder / f"{seed}.{os.getpid()}.draft.npz"
        np.savez(draft, **reference._asdict())
        draft.replace(self.folder / f"{seed}.npz")

"""Imports point one way."""

import ast
import graphlib
from pathlib import Path

import rhoflow as rf

PACKAGE = Path(rf.__file__).parent


def imports():
    """Between the top-level modules and packages, apart from those made within a function."""
    graph = {}
    for file in PACKAGE.rglob("*.py"):
        place = file.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.level == len(place):
                names = [node.module] if node.module else [alias.name for alias in node.names]
                graph.setdefault(place[0], set()).update(name.split(".")[0] for name in names)
    return graph


def test_no_layer_imports_one_that_imports_it():
    order = list(graphlib.TopologicalSorter(imports()).static_order())
    assert order.index("network") < order.index("dynamics") < order.index("cli")

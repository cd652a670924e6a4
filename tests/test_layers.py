"""Imports point one way."""

import ast
import graphlib
from pathlib import Path

import rhoflow as rf

PACKAGE = Path(rf.__file__).parent
# From the bottom up, as in docs/code.md.
LAYERS = [
    "_job _shared",
    "_core _checks _arrays _differences _immutable _mapped _native runtime progress schedules",
    "pytorch _least_norm",
    "activations parts labels network infinite dataset datasets populations sequential",
    "saving ranks run entropy distances operators",
    "gaussian jacobian objectives",
    "kernels curvature quantities optimality",
    "dynamics",
    "reduced diffusion bound",
    "natural",
    "policy families ica",
    "sweeps tables plot estimators studies cli __main__",
]
# Methods that are shorthand for a function above them.
SHORTHANDS = {("network", "sequential"), ("run", "plot")}


def name_of(file):
    return ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


FILES = {name_of(file): file for file in PACKAGE.rglob("*.py") if file != PACKAGE / "__init__.py"}


def imports(module):
    """Those within functions too."""
    folder = FILES[module].parent.relative_to(PACKAGE).parts
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = [*folder[: len(folder) + 1 - node.level], *filter(None, [node.module])]
            for alias in node.names:
                whole = ".".join([*source, alias.name])
                found.add(whole if whole in FILES or not source else ".".join(source))
    return {other for other in found if (module, other) not in SHORTHANDS}


def top(module):
    return module.partition(".")[0]


def test_no_module_imports_a_higher_layer():
    height = {name: k for k, layer in enumerate(LAYERS) for name in layer.split()}
    pairs = [(module, other) for module in FILES for other in imports(module)]
    assert [pair for pair in pairs if height[top(pair[0])] < height[top(pair[1])]] == []


def test_imports_make_no_cycle_among_modules_or_among_packages():
    packages = graphlib.TopologicalSorter()
    for module in FILES:
        packages.add(top(module), *set(map(top, imports(module))) - {top(module)})
    packages.prepare()
    graphlib.TopologicalSorter({module: imports(module) for module in FILES}).prepare()

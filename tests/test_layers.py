"""Imports point one way, and an underscore means private to a package."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import rhoflow as rf

PACKAGE = Path(rf.__file__).parent
# From the bottom up, as in docs/code.md.
LAYERS = [
    "_core",
    "_base",
    "models",
    "data datasets",
    "objectives",
    "runs",
    "kernels",
    "training",
    "analysis",
    "reduced diffusion natural",
    "policy families ica",
    "interop estimators plot sweeps",
    "studies cli __main__",
]


def name_of(file):
    return ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


FILES = {name_of(file): file for file in PACKAGE.rglob("*.py") if file != PACKAGE / "__init__.py"}
TREES = {module: ast.parse(file.read_text("utf-8")) for module, file in FILES.items()}


def imports(module):
    """The modules of rhoflow that it imports, within functions too."""
    folder = FILES[module].parent.relative_to(PACKAGE).parts
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = [*folder[: len(folder) + 1 - node.level], *filter(None, [node.module])]
            for alias in node.names:
                whole = ".".join([*source, alias.name])
                found.add(whole if whole in FILES or not source else ".".join(source))
    return found


def package_of(module):
    return module.partition(".")[0]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_module_imports_a_higher_layer():
    height = {name: k for k, layer in enumerate(LAYERS) for name in layer.split()}
    pairs = [(module, other) for module in FILES for other in imports(module)]
    assert [(a, b) for a, b in pairs if height[package_of(a)] < height[package_of(b)]] == []


def test_imports_make_no_cycle_among_modules_or_among_packages():
    packages = graphlib.TopologicalSorter()
    for module in FILES:
        own = package_of(module)
        packages.add(own, *set(map(package_of, imports(module))) - {own})
    packages.prepare()
    graphlib.TopologicalSorter({module: imports(module) for module in FILES}).prepare()


def private_names_defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.attr


def private_names_used(tree):
    """A subclass may use its base's private members, but only on itself."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_private(node.attr):
            if ast.unparse(node.value) not in ("self", "cls", "super()"):
                yield node.attr
        elif isinstance(node, ast.ImportFrom) and node.level and node.module:
            yield from (alias.name for alias in node.names if is_private(alias.name))


def trespasses(trees):
    """Each use of a private name that only other packages define. Libraries' names are left out."""
    owners = defaultdict(set)
    for module, tree in trees.items():
        for name in private_names_defined(tree):
            owners[name].add(package_of(module))
    return sorted(
        {
            (module, name)
            for module, tree in trees.items()
            for name in private_names_used(tree)
            if owners[name] and package_of(module) not in owners[name]
        }
    )


def test_no_package_uses_the_private_names_of_another():
    assert trespasses(TREES) == []


def test_the_check_of_private_names_finds_a_trespass():
    intruder = ast.parse("from ..models.particles import _masses\nnet._set(alpha=2)")
    assert trespasses(TREES | {"plot.new": intruder}) == [
        ("plot.new", "_masses"),
        ("plot.new", "_set"),
    ]

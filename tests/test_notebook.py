"""What an editor and a notebook show."""

import ast
import inspect
import re
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import pytest
import rhoflow as rf
from every_dynamic import LINE, WELL
from matplotlib import pyplot
from public_calls import CALLS, RHO, arguments, called
from rhoflow import _core

STUBS = ast.parse(Path(rf.__file__).with_name("_core.pyi").read_text("utf-8")).body
CLASSES = {node.name: node for node in STUBS if isinstance(node, ast.ClassDef)}


def declared(body):
    """{name: its lists of arguments, or None if it is no function}"""
    found = {}
    for node in body:
        if isinstance(node, ast.FunctionDef) and "property" not in map(
            ast.unparse, node.decorator_list
        ):
            found.setdefault(node.name, set()).add(
                tuple(argument.arg for argument in node.args.args)
            )
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            found[node.name] = None
        elif isinstance(node, ast.Assign):
            found[node.targets[0].id] = found[node.value.id]
        elif isinstance(node, ast.AnnAssign):
            found[node.target.id] = None
    return {name: v for name, v in found.items() if name == "__init__" or not name.startswith("_")}


def bound(owner):
    """The same, from the signatures that pybind11 writes into docstrings."""
    found = {}
    for name, member in vars(owner).items():
        lines = re.findall(
            rf"^(?:\d+\. )?{name}\((?!\*args)(.*)\) ->",
            getattr(member, "__func__", member).__doc__ or "",
            re.MULTILINE,
        )
        lists = {tuple(re.findall(r"(?:^|, )(\w+): ", line)) for line in lines}
        if not name.startswith("_") or (name == "__init__" and lists):
            found[name] = lists or None
    return found


def test_the_stubs_match_the_core():
    assert Path(rf.__file__).with_name("py.typed").exists()
    assert declared(STUBS) == bound(_core)
    for name, node in CLASSES.items():
        if not name.startswith("_"):
            bases = [CLASSES[base.id].body for base in node.bases if base.id in CLASSES]
            ours, theirs = (
                declared([*(each for body in bases for each in body), *node.body]),
                getattr(_core, name),
            )
            if hasattr(theirs, "__members__"):
                assert ours.keys() <= set(dir(theirs)), name
            else:
                assert ours == bound(theirs), name


MAKERS = [
    f
    for f in CALLS
    if f not in (rf.load, rf.read_table, rf.sweep, rf.threads) and "plot" not in f.__module__
]


@pytest.mark.parametrize("function", MAKERS, ids=lambda f: f"{f.__module__}.{f.__qualname__}")
def test_whatever_rhoflow_makes_has_a_short_repr(function):
    made = called(function, arguments(function)[1])
    if type(made).__module__.startswith("rhoflow"):
        assert len(repr(made)) < 160
        assert not re.search("\n|object at", repr(made))


@pytest.mark.parametrize("function", [f for f in CALLS if "ax" in inspect.signature(f).parameters])
def test_plots_draw_on_the_axes_that_they_are_given(function):
    mpl.use("agg")
    figure, ax = pyplot.subplots()
    drawn = called(function, arguments(function)[1] | {"ax": ax})
    assert drawn is ax or function is rf.plot.animate
    assert ax.has_data()
    assert pyplot.gcf() is figure
    pyplot.close("all")


def test_a_heat_map_shows_medians_at_the_last_time():
    rows = [(n, "$", seed, t, n * seed * t) for n in (1, 20) for seed in (1, 2, 9) for t in (0, 3)]
    ax = rf.plot.heat_map(
        pd.DataFrame(rows, columns=["n", "b", "seed", "time", "loss"]), "n", "b", "loss"
    )
    assert ax.images[0].get_array().tolist() == [[6, 120]]
    ax.figure.canvas.draw()
    pyplot.close("all")


def test_particles_and_a_grid_are_compared_by_their_energy():
    particles = rf.diffusion.simulate(
        WELL, LINE.sample(RHO, 50_000, seed=0), 1, step=0.005, seed=0, record=3
    )
    cells = rf.diffusion.fokker_planck(WELL, LINE, RHO, 1, record=3)
    assert particles["energy"] == pytest.approx(cells["energy"], abs=0.03)
    assert rf.plot.compare({"grid": cells, "particles": particles}).get_ylabel() == "energy"
    pyplot.close("all")

"""Whatever a public function is given, it answers rightly or says what is wrong."""

import traceback
import warnings
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import rhoflow as rf
from every_dynamic import CLASSES, DATA, LINE, NET, TEACHER, WELL
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from matplotlib import pyplot
from public_calls import CALLS, UNCALLED, arguments, called
from rhoflow.runs.saving.codec import leaves

ODD = [
    *(
        None,
        True,
        "",
        "text",
        b"x",
        -1,
        0,
        1,
        2,
        0.5,
        -0.0,
        1e-320,
        np.nan,
        np.inf,
        1j,
        np.float32(2),
    ),
    *([], [[]], [1, "a"], [[1, 2], [3]], [None], {}, {"a": None}, (), object(), type),
    *(np.array(1.0), np.ones((0, 3)), np.ones((3, 0)), np.ones((2, 3, 1)), np.array(["a", "b"])),
    *(
        lambda *_: None,
        lambda *_: np.nan,
        lambda *_: [1, 2],
        NET,
        DATA,
        CLASSES,
        TEACHER,
        LINE,
        WELL,
    ),
]
SMALL = {"min_value": -3, "max_value": 3}
ARRAYS = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4).flatmap(
    lambda shape: (
        arrays.arrays(np.int8, shape, elements=SMALL)
        | arrays.arrays(bool, shape)
        | arrays.arrays(np.float16, shape, elements=st.sampled_from([0, 0.5, -2, np.nan, np.inf]))
    )
)
RESPELLINGS = [
    np.asfortranarray,
    np.ndarray.tolist,
    lambda x: x[::-1].copy()[::-1],
    lambda x: np.repeat(x, 2, axis=0)[::2],
    lambda x: x.astype(">f8"),
    lambda x: x.astype(object),
    lambda x: np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape),  # unaligned, read-only
    lambda x: {1: pd.Series, 2: pd.DataFrame}.get(x.ndim, np.array)(x),
]
PACKAGE = Path(rf.__file__).parent


def named(function):
    return f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)


def numbers_in(result):
    if isinstance(result, rf.Run):
        result = [result.loss, result.final]
    found = [np.ravel(leaf) for leaf in leaves(result) if isinstance(leaf, (float, np.ndarray))]
    return np.concatenate([[], *(part for part in found if part.dtype.kind == "f")])


def answers_or_explains(function, name, value):
    """An error must come from a `raise` of rhoflow's own, or from a user's function."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            warnings.filterwarnings("ignore", ".* points failed")
            result = called(function, arguments(function)[1] | {name: value})
            if function is rf.threads:
                with result:
                    pass
    except (ValueError, TypeError, ArithmeticError, MemoryError, OSError, KeyError) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        ours = PACKAGE in Path(last.filename).parents and "raise " in last.line
        users = callable(value) and (name in ("link", "until") or not isinstance(value, rf.Network))
        if not (ours or isinstance(error, OSError) or users):
            raise
    else:
        assert not np.isnan(numbers_in(result)).any()
    finally:
        pyplot.close("all")


def test_every_public_function_has_a_call():
    spaces = rf, rf.diffusion, rf.families, rf.ica, rf.policy, rf.reduced, rf.plot
    public = {getattr(space, name) for space in spaces for name in space.__all__}
    assert {thing for thing in public if callable(thing)} - CALLS.keys() == UNCALLED


@pytest.mark.parametrize("function", [f for f in CALLS if arguments(f)[0]], ids=named)
@given(data=st.data())
def test_an_odd_argument_gets_an_answer_or_a_clear_error(function, data):
    name = data.draw(st.sampled_from(arguments(function)[0]), label="argument")
    answers_or_explains(function, name, data.draw(st.sampled_from(ODD) | ARRAYS, label="value"))


def array_names(function):
    return [name for name, value in arguments(function)[1].items() if isinstance(value, np.ndarray)]


@pytest.mark.parametrize("function", [f for f in CALLS if array_names(f)], ids=named)
def test_an_array_may_be_spelled_in_any_way(function):
    sound = arguments(function)[1]
    expected = numbers_in(function(**sound))
    for respell in RESPELLINGS:
        found = function(**sound | {name: respell(sound[name]) for name in array_names(function)})
        np.testing.assert_array_equal(numbers_in(found), expected)
    pyplot.close("all")

"""Files and pickles go by declared names, and those of the first release still open."""

import copy
import inspect
import io
import pickle
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import rhoflow as rf
from every_dynamic import run
from numpy.testing import assert_allclose, assert_array_equal
from released_objects import NET, OBJECTS, TORCH_OBJECTS, X
from rhoflow._base.immutable import Immutable
from rhoflow._base.stored import STORED_NAME, class_named, migrations, names, stored_as
from rhoflow.runs.dynamic import dynamic, dynamic_named

FORMAT_1 = Path(__file__).parent / "format_1"
KINDS = OBJECTS | TORCH_OBJECTS
RELEASED = {
    name: entry
    for file in ("objects.pickle", "torch_objects.pickle")
    for name, entry in pickle.loads((FORMAT_1 / file).read_bytes()).items()
}


@pytest.mark.parametrize("name", KINDS)
def test_a_pickle_of_the_first_release_opens_and_gives_the_same_numbers(name):
    pickled, expected = RELEASED[name]
    assert_allclose(KINDS[name][1](pickle.loads(pickled)), expected, rtol=1e-6, atol=1e-9)


def test_a_pickle_of_the_first_release_opens_in_a_process_that_has_imported_nothing():
    script = "import joblib, sys; print(joblib.load(sys.argv[1]).predict([[9, 9, 0]]).shape)"
    command = [sys.executable, "-c", script, FORMAT_1 / "classifier.joblib"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "(1,)\n"


class Listing(pickle.Unpickler):
    """Notes each of rhoflow's names that a pickle refers to, and each object that it makes."""

    def __init__(self, pickled):
        super().__init__(io.BytesIO(pickled))
        self.found, self.made = set(), []

    def find_class(self, module, name):
        if module.startswith("rhoflow"):
            self.found.add(f"{module}.{name}")
        return self.revive if name == "_revive" else super().find_class(module, name)

    def revive(self, *arguments):
        self.made.append(rf._revive(*arguments))
        return self.made[-1]


@pytest.mark.parametrize("name", KINDS)
def test_a_new_pickle_names_no_inner_module_and_holds_only_declared_attributes(name):
    make, numbers = KINDS[name]
    made = make()
    reader = Listing(pickle.dumps(made))
    opened = reader.load()
    assert reader.found
    assert all(
        re.fullmatch(r"rhoflow\.(_revive|_stored_functions\.\w+|loss)", n) for n in reader.found
    )
    for value in reader.made:
        if not STORED_NAME[type(value)].startswith("torch."):  # those have torch's attributes too
            held = getattr(value, "_fields", None) or vars(value)
            held = {key for key in held if not (isinstance(value, str) or key == "__notes__")}
            assert held <= set(names.TYPES[STORED_NAME[type(value)]])
    assert_array_equal(numbers(opened), numbers(made))


def test_joblib_and_copy_go_the_same_way(tmp_path):
    joblib.dump(NET, tmp_path / "net")
    assert b"models" not in (tmp_path / "net").read_bytes()
    for same in (joblib.load(tmp_path / "net"), copy.copy(NET), copy.deepcopy(NET)):
        assert_array_equal(same(X), NET(X))
        assert same.activation is NET.activation


class Mine(rf.Network):
    pass


def test_a_users_subclass_comes_back_as_itself():
    assert type(pickle.loads(pickle.dumps(Mine(NET.a, NET.w)))) is Mine


def test_every_declared_name_has_a_class_and_every_kind_of_model_has_a_name():
    assert all(STORED_NAME[class_named(name)] == name for name in names.TYPES)

    def leaves(cls):
        below = [each for each in cls.__subclasses__() if each.__module__.startswith("rhoflow.")]
        return {leaf for each in below for leaf in leaves(each)} if below else {cls}

    assert leaves(Immutable) <= STORED_NAME.keys()


@pytest.mark.parametrize("name", names.DYNAMICS)
def test_a_dynamic_has_its_public_name_and_shows_its_whole_signature(name):
    function = rf
    for part in name.split("."):
        function = getattr(function, part)
    assert function.__wrapped__ is dynamic_named(name).function
    parameters = inspect.signature(function).parameters
    assert {"observe", "until", "keep", "progress", "checkpoint"} <= parameters.keys()
    assert all(p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in parameters.values())


def test_a_name_is_refused_if_it_is_taken_undeclared_or_declared_twice():
    with pytest.raises(TypeError, match="belongs to Network already"):
        stored_as("Network")(Mine)
    with pytest.raises(TypeError, match="'Mine' is not declared"):
        stored_as("Mine")(Mine)
    with pytest.raises(TypeError, match="belongs to sgd already"):
        dynamic("sgd")(lambda net: net)
    with pytest.raises(ValueError, match="'a' is declared twice"):
        names.table(("a", 1), ("b", 2), ("a", 3))
    with pytest.raises(ValueError, match="'w' is declared twice"):
        names.names("a w w")


def test_an_attribute_or_an_argument_cannot_be_renamed_by_accident(monkeypatch):
    monkeypatch.setitem(names.TYPES, "Momentum", ("decay",))
    with pytest.raises(TypeError, match="the attribute 'beta'"):
        stored_as("Momentum")(rf.Momentum)
    monkeypatch.setitem(names.DYNAMICS, "new", names.StoredDynamic(("net", "time"), ()))
    with pytest.raises(TypeError, match="differ in the argument 't'"):
        dynamic("new")(lambda net, t, checkpoint=None: net)


def test_a_migration_applies_to_attributes_arguments_and_states(path, monkeypatch):
    saved = run("momentum")
    saved.save(path)
    rows = (
        migrations.Renamed("Momentum", "beta", "decay"),
        migrations.Added("Momentum", "nesterov", False),
        migrations.Renamed("sgd", "batch", "batch_size"),
        migrations.Renamed("sgd", "theta", "weights"),
    )
    monkeypatch.setattr(migrations, "MIGRATIONS", rows)
    monkeypatch.setitem(names.TYPES, "Momentum", ("decay", "nesterov"))
    before, after = saved.origin, rf.load(path).origin
    beta = before.arguments["optimizer"].beta
    assert vars(after.arguments["optimizer"]) == {"decay": beta, "nesterov": False}
    assert after.arguments["batch_size"] == before.arguments["batch"]
    assert np.array_equal(after.stepper["weights"], before.stepper["theta"])


def test_a_dynamic_that_an_observer_calls_leaves_the_outer_call_alone():
    data = rf.Dataset(X, X[:, 0])
    observe = {"later": lambda net: rf.gradient_flow(net, data, 0.1, record=2).loss[-1]}
    outer = rf.sgd(NET, data, 0.2, step=0.1, seed=0, record=2, observe=observe)
    assert (outer.origin.dynamic, outer.origin.arguments["step"]) == ("sgd", 0.1)
    assert outer.resume(0.4).stats["steps"] == 4

"""What a saved file holds, and which files are refused."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rhoflow as rf
from every_dynamic import (
    CASES,
    NET,
    NUDGED,
    TEACHER,
    X,
    mapped,
    numbers,
    python_arguments,
    run,
    wave,
)
from numpy.testing import assert_allclose, assert_array_equal

FORMAT_1 = Path(__file__).parent / "format_1"


def test_the_file_opens_without_rhoflow(path):
    saved = run("adam", observe={"a/b": lambda net: net.b is None, "a?b": lambda net: net.a})
    saved.save(path)
    with np.load(path, allow_pickle=False) as file:
        metadata = json.loads(str(file["metadata"]), parse_constant=pytest.fail)
        assert_array_equal(file["series/loss"], saved.loss)
        assert_array_equal(file["final/theta"], saved.final.theta)
        assert_array_equal(file[metadata["series"]["a?b"]["$array"]], saved["a?b"])
    assert (metadata["format"], metadata["stats"]["seed"]) == (1, 2**64 - 1)
    assert metadata["written_by"]["simd"] == rf.build_info()["simd"]
    assert metadata["written_by"]["version"] == rf.__version__
    assert metadata["arguments"]["optimizer"]["beta2"] == 0.999


@pytest.mark.parametrize("name", CASES)
def test_files_of_format_1_open_and_go_on(name):
    """They are never to be written again. Instruction sets round differently."""
    old, (_, _, middle, end) = rf.load(FORMAT_1 / f"{name.replace(' ', '_')}.npz"), CASES[name]
    assert_allclose(numbers(old.final), numbers(run(name, middle).final), atol=2e-3)
    resumed = old.resume(end, **python_arguments(name))
    assert_allclose(numbers(resumed.final), numbers(run(name).final), atol=2e-3)


def test_a_python_activation_is_saved_as_its_pieces(path):
    saved = run("fitted")
    saved.save(path)
    loaded = rf.load(path)
    assert_array_equal(loaded.predict(X), saved.predict(X))
    assert rf.loss(loaded.final, TEACHER) == pytest.approx(rf.loss(saved.final, TEACHER))
    with pytest.raises(TypeError, match="pass the function again"):
        loaded.predict(1e6 * X)
    assert_array_equal(loaded.final.replace(activation=wave)(1e2 * X), saved.predict(1e2 * X))
    assert_array_equal(pickle.loads(pickle.dumps(loaded)).predict(X), saved.predict(X))


def rewritten(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    metadata = json.loads(str(arrays["metadata"]))
    change(metadata, arrays)
    np.savez(path, **arrays | {"metadata": json.dumps(metadata)})


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, a: m.update(format=2), "has format 2.*upgrade"),
        (lambda m, a: m.pop("stats"), "has no 'stats'"),
        (lambda m, a: a.pop("times"), "not a whole saved run"),
        (lambda m, a: a.update(times=np.array([Trap()])), "allow_pickle"),
        (lambda m, a: m["final"].update({"$type": "os.system"}), "not a whole saved run"),
        (lambda m, a: m["final"].update(_cloud=0), "has no _cloud"),
        (lambda m, a: m.update(dynamic="plot.animate"), "no dynamic"),
        (lambda m, a: a.update({"stepper/theta": np.zeros(3)}), "does not fit"),
    ],
)
def test_a_file_that_was_tampered_with_is_refused(change, message, path):
    run("online").save(path)
    rewritten(path, change)
    with pytest.raises(ValueError, match=message):
        rf.load(path).resume(2)


def test_a_cut_off_or_damaged_file_is_named_and_left_alone(path):
    run("online").save(path)
    whole = path.read_bytes()
    at = zipfile.ZipFile(path).getinfo("final/theta.npy").header_offset + 250
    for broken in (
        b"",
        whole[:40],
        whole[:-30],
        b"x,y\n",
        whole[:at] + b"\1\2\3" + whole[at + 3 :],
    ):
        path.write_bytes(broken)
        for call in (lambda: rf.load(path), lambda: run("online", checkpoint=path)):
            with pytest.raises(ValueError, match=r"run\.npz is not a whole saved run"):
                call()
        assert path.read_bytes() == broken


def test_mapped_data_is_read_in_place_and_saved_by_reference(tmp_path, path, dtype):
    rows = mapped(tmp_path, np.tile(X, (500, 1)).astype(dtype))[7:]
    data, copy = rf.Dataset(rows, rows[:, 0]), rf.Dataset(np.array(rows), rows[:, 0])
    assert np.shares_memory(data.X, rows)
    assert len(pickle.dumps(data)) < rows.nbytes / 2
    assert_array_equal(pickle.loads(pickle.dumps(data)).X, rows)
    rf.sgd(NET, data, 0.5, step=0.01, seed=0).save(path)
    assert not any("X" in name for name in np.load(path))
    expected = rf.sgd(NET, copy, 1, step=0.01, seed=0).final.theta
    assert_array_equal(rf.load(path).resume(1).final.theta, expected)

    (tmp_path / "X.npy").rename(tmp_path / "moved.npy")
    with pytest.raises(TypeError, match=r"data \(the file .*X.npy\)"):
        rf.load(path).resume(1)
    assert_array_equal(rf.load(path).resume(1, data=copy).final.theta, expected)
    mapped(tmp_path, np.tile(NUDGED * 2, (500, 1)).astype(dtype))
    with pytest.raises(ValueError, match="another data"):
        rf.load(path).resume(1)

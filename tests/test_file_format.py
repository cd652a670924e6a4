"""What a saved file holds, and which files are refused."""

import json
import os
import pickle
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
import rhoflow as rf
from every_dynamic import (
    CASES,
    DATA,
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
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose, assert_array_equal
from rhoflow._base import mapped_arrays as _mapped

FORMAT_1 = Path(__file__).parent / "format_1"


def test_the_file_opens_without_rhoflow(path):
    saved = run("adam", observe={"a/b": lambda net: net.b is None, "a?b": lambda net: net.a})
    saved.save(path)
    with np.load(path, allow_pickle=False) as file:
        metadata = json.loads(str(file["metadata"]), parse_constant=pytest.fail)
        assert_array_equal(file["series/loss"], saved.loss)
        assert_array_equal(file["final/theta"], saved.final.theta)
        assert_array_equal(file[metadata["series"]["a?b"]["$array"]], saved["a?b"])
    assert (metadata["format"], metadata["stats"]["seed"]) == (2, 2**64 - 1)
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
        (lambda m, a: m.update(format=3), "has format 3.*upgrade"),
        (lambda m, a: m.pop("stats"), "has no 'stats'"),
        (lambda m, a: a.pop("times"), "not a whole saved run"),
        (lambda m, a: a.update(times=np.array([Trap()])), "allow_pickle"),
        (lambda m, a: m["final"].update({"$type": "os.system"}), "not a whole saved run"),
        (lambda m, a: m["final"].update(native=0), "has no native"),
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


def test_a_pickle_of_mapped_data_is_checked_on_opening(tmp_path, monkeypatch):
    for large in (10**9, 0):  # a large file is read again only if its time has changed
        monkeypatch.setattr(_mapped, "_LARGE_BYTES", large)
        pickled = pickle.dumps(rf.Dataset(mapped(tmp_path), X[:, 0]))
        os.utime(tmp_path / "X.npy", (large + 1, large + 1))
        assert_array_equal(pickle.loads(pickled).X, X)
        mapped(tmp_path, NUDGED)
        os.utime(tmp_path / "X.npy", (large + 2, large + 2))
        with pytest.raises(ValueError, match=r"X\.npy, which held the data, has changed"):
            pickle.loads(pickled)


def test_mapped_data_whose_file_was_replaced_is_saved_whole(tmp_path, path):
    data = rf.Dataset(mapped(tmp_path), X[:, 0])
    (tmp_path / "X.npy").unlink()
    mapped(tmp_path, 2 * X)
    rf.sgd(NET, data, 0.1).save(path)
    assert_array_equal(rf.load(path).origin.arguments["data"].X, X)


def test_a_model_that_joblib_mapped_keeps_its_weights(tmp_path, path):
    joblib.dump((NET, DATA), tmp_path / "first")
    net, data = joblib.load(tmp_path / "first", mmap_mode="r")
    joblib.dump((net, data), tmp_path / "copy")
    rf.sgd(net, data, 0.1).save(path)
    (tmp_path / "first").unlink()
    saved = rf.load(path).origin.arguments
    for net, data in (joblib.load(tmp_path / "copy"), (saved["net"], saved["data"])):
        assert_array_equal(net.theta, NET.theta)
        assert_array_equal(data.X, X)


def test_a_run_saved_inside_joblib_holds_its_data(path):
    def work(rows):
        assert isinstance(rows, np.memmap)
        made = rf.sgd(NET, rf.Dataset(rows, rows[:, 0]), 0.1, step=0.1, record=2)
        made.save(path)
        return made

    rows = np.tile(X, (3000, 1))
    (returned,) = joblib.Parallel(2)([joblib.delayed(work)(rows)])
    get_reusable_executor().shutdown()
    for each in (returned, rf.load(path)):
        assert _mapped.mapping_of(each.origin.arguments["data"].X) is None
        assert_array_equal(each.origin.arguments["data"].X, rows)


def test_saving_over_a_file_keeps_its_mode_and_syncs_its_folder(path, monkeypatch):
    synced, saved = [], run("online")
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file)))
    for mode in (0o600, 0o664):
        path.touch()
        path.chmod(mode)
        saved.save(path)
        assert path.stat().st_mode & 0o777 == mode
        assert [each.st_ino for each in synced[-2:]] == [
            path.stat().st_ino,
            path.parent.stat().st_ino,
        ]


def test_a_pickled_run_of_the_first_release_goes_on():
    old = pickle.loads((FORMAT_1 / "noisy.pickle").read_bytes())
    resumed = old.resume(1, **python_arguments("noisy"))
    assert_allclose(resumed.final.theta, run("noisy").final.theta, atol=1e-9)


def test_a_checkpoint_without_fingerprints_goes_on_only_when_trusted(path):
    shutil.copy(FORMAT_1 / "noisy.npz", path)
    with pytest.raises(ValueError, match=r'no fingerprint.*trust="schedule"'):
        run("noisy", checkpoint=path)
    with pytest.raises(ValueError, match=r"another schedule.*other values"):
        rf.load(path).resume(1, schedule=lambda t: 1 / (2 + t))
    for file in (rf.Checkpoint(path, trust="schedule"), path):
        assert_allclose(
            run("noisy", checkpoint=file).final.theta, run("noisy").final.theta, atol=1e-9
        )
    shutil.copy(FORMAT_1 / "adam.npz", path)  # it has no Python code
    assert run("adam", checkpoint=path, keep=True).stats["time"] == 1


def test_a_sweep_folder_without_fingerprints_is_reused_only_when_trusted(tmp_path, capsys):
    """It holds 10 k, and a curve."""
    grid = {"k": [1, 2], "thing": ["relu", NET]}
    with ThreadPoolExecutor(1) as pool:
        for trust, expected in [(False, [1, 1, 2, 2]), (True, [10] * 4 + [20] * 4)]:
            folder = shutil.copytree(FORMAT_1 / "sweep", tmp_path / str(trust))
            for given in (trust, False):
                table = rf.sweep(
                    lambda k, thing: k, grid, folder=folder, executor=pool, trust=given
                )
                assert table["value"].tolist() == expected
            assert len(list(folder.iterdir())) == 8
        assert table["curve"].tolist()[:2] == [1, 1.5]
        assert capsys.readouterr().err.count("Computing 4 points again") == 1

        # Three closures that differ in a dict shared one file, which is therefore of none of them.
        def scaling(settings):
            return lambda: settings["c"]

        folder = shutil.copytree(FORMAT_1 / "sweep_of_closures", tmp_path / "closures")
        grid = {"f": [scaling({"c": c}) for c in (2, 4, 8)]}
        table = rf.sweep(lambda f: f(), grid, folder=folder, executor=pool, trust=True)
        assert table["value"].tolist() == [2, 4, 8]

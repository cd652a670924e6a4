"""One network across MPI ranks."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import on_ranks
import pytest
import rhoflow as rf
from reference import problem

MPIEXEC = Path(sys.executable).with_name("mpiexec")


def launch(ranks, scene, folder):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, on_ranks.__file__, scene, folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_any_number_of_ranks_agrees_with_one_process(ranks, tmp_path):
    result = launch(ranks, "agreement", tmp_path)
    assert result.returncode == 0, result.stderr
    with np.load(tmp_path / "found.npz") as found:
        for name, (function, net, data, options) in on_ranks.cases().items():
            run = function(net, data, 0.3, **{"record": 4, **options})
            f = run.predict(np.ones((2, net.dim))).ravel()
            expected = np.r_[run.loss, f, run.final.mass, run.final.theta.ravel()]
            np.testing.assert_allclose(found[name], expected, 1e-9, 1e-10, err_msg=name)


def test_an_error_on_one_rank_ends_the_call_on_all(tmp_path):
    result = launch(3, "failures", tmp_path)
    assert result.returncode == 0, result.stderr
    first, middle, last = (
        dict(
            line.split(": ", 1)
            for line in (tmp_path / f"{rank}.txt").read_text("utf-8").splitlines()
        )
        for rank in range(3)
    )
    for name, kind in {
        "observer": "ZeroDivision",
        "gather": "ZeroDivision",
        "type": "TypeError",
        "ctrl-c": "Keyboard",
    }.items():
        assert last[name].startswith(kind)
        assert first[name] == middle[name] == f"RankError: rank 2: {last[name]}"
    assert middle["argument"] == last["argument"] == f"RankError: rank 0: {first['argument']}"
    for name, words in {
        "step": "step must be the same on every rank",
        "data": "data must be the same",
        "alpha": "the network's alpha must be the same",
        "schedule": "the function in schedule must be the same",
        "file": "the saved run is of rank",
        "blow-up": "DivergenceError",
        "formulas": ".sample(n)",
        "kernel": ".gather()",
        "then": "1 seed, 1 record",
    }.items():
        assert all(words in rank[name] for rank in (first, middle, last))


def test_ranks_save_together_on_sigterm_and_mend_a_torn_save(tmp_path):
    assert launch(2, "killed", tmp_path).returncode != 0
    files = sorted(tmp_path.iterdir())
    assert [file.name for file in files] == ["run.rank0of2.npz", "run.rank1of2.npz"]
    assert [rf.load(file).final.width for file in files] == [100, 201]
    with pytest.raises(TypeError, match="no communicator"):
        rf.load(files[0]).predict(np.ones((1, 5)))
    assert "is of 2 ranks, not 3" in launch(3, "killed", tmp_path).stderr
    files[1].rename(
        tmp_path / f"next.{files[1].name}"
    )  # as if it had been killed before its own rename
    result = launch(2, "killed", tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(not rf.build_info()["openmp"], reason="built without OpenMP")
def test_ranks_share_the_jobs_cores_and_its_quota(tmp_path):
    (tmp_path / "six/job").mkdir(parents=True)
    (tmp_path / "six/job/cpu.max").write_text("600000 100000\n")
    result = launch(2, "cores", tmp_path)
    assert result.returncode == 0, result.stderr


def test_the_manuals_example(tmp_path):
    page = (Path(__file__).parents[1] / "docs/clusters.md").read_text("utf-8")
    (tmp_path / "wide.py").write_text(page.split("```py\n")[1].split("```")[0])
    command = [MPIEXEC, "-n", "2", sys.executable, "-m", "mpi4py", "wide.py"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=240)
    assert np.diff(rf.load(tmp_path / "wide.rank1of2.npz").loss) < 0


def test_comm_must_be_a_communicator():
    with pytest.raises(TypeError, match="mpi4py communicator"):
        rf.sgd(*problem(3), 1, comm=2)

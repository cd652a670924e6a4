"""What test_ranks.py runs under mpiexec: `on_ranks.py SCENE FOLDER`."""

import os
import signal
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import rhoflow as rf
from reference import problem


def wave(z):
    return np.sin(z) + z / 2


def cases():
    net, data = problem(301, 500, 5)
    three, classes = problem(301, 210, 5, loss="softmax", outputs=3)
    far = net.replace(activation=wave, w=net.w * np.r_[np.ones(300), 4.0][:, None])
    weights = np.arange(len(data)) % 3
    robust = rf.Dataset(data.X, data.y, loss=rf.Huber(0.5), weights=weights)
    margins = rf.Dataset(data.X, data.y > 0, loss="soft_min", weights=weights)
    many, labels = problem(301, 210, 40, loss="softmax", outputs=20)
    thinned = rf.Dataset(labels.X * (labels.X > 2), labels.y, loss="softmax")
    steps = {"step": 0.01, "seed": 1}
    noises = {"dropout": 0.3, "label_noise": 0.1, "weight_noise": 0.1, "clip": 2.0, "batch": 40}
    return {
        "online": (rf.sgd, three, classes, {"seed": 1, "step": 0.001}),
        "default step": (rf.sgd, net.replace(alpha=0.1), data, {"seed": 1}),
        "noisy": (rf.sgd, net, data, {"batch": 7, "temperature": 0.1, "sphere": True, **steps}),
        "adam": (rf.sgd, three, classes, {"batch": None, "optimizer": rf.Adam(), **steps}),
        "sam": (rf.sgd, net, data, {"optimizer": rf.SAM(0.1, rf.Kinetic()), **noises, **steps}),
        "muon": (rf.sgd, three, classes, {"batch": 50, "optimizer": rf.Muon(), **steps}),
        "wide muon": (rf.sgd, *problem(102, 150, 110), {"optimizer": rf.Muon(), **steps}),
        "population": (
            rf.sgd,
            net,
            rf.Sampler(lambda rng, n: (rng.normal(size=(n, 5)), np.ones(n)), 5),
            steps,
        ),
        "fit that widens": (rf.sgd, far, data, {"temperature": 30.0, **steps}),
        "online fit": (rf.sgd, far, rf.Dataset(3 * data.X, data.y), {"record": [0.3], **steps}),
        "weighted Huber": (rf.sgd, net, robust, {"seed": 1}),
        "soft minimum": (rf.sgd, net, margins, {"batch": 7, **steps}),
        "sparse": (rf.sgd, many, thinned, {"batch": None, "optimizer": rf.AdamW(), **steps}),
        "threads": (rf.sgd, *problem(30_001, 30, 30), steps),
        "flow": (rf.gradient_flow, three, classes, {"test": classes, "weight_decay": 0.1}),
        "birth and death": (rf.gradient_flow, net, data, {"birth_death": 2.0}),
        "radial": (rf.gradient_flow, *problem(301, 50, 5, activation=rf.Radial(2), bias=False), {}),
    }


def own(net, comm):
    """Shares of very different sizes."""
    edges = [0, *[1, 100][-comm.size + 1 :][: comm.size - 1], net.width]
    part = slice(*list(pairwise(edges))[comm.rank])
    return net.replace(
        theta=net.theta[part], mass=None if net.given_mass is None else net.mass[part]
    )


def agreement(comm, folder):
    found = {}
    for name, (function, net, data, options) in cases().items():
        with rf.threads(2):
            run = function(own(net, comm), data, 0.3, comm=comm, **{"record": 4, **options})
        whole, X = run.final.gather(), np.ones((2, net.dim))
        found[name] = np.r_[run.loss, run.predict(X).ravel(), whole.mass, whole.theta.ravel()]
    if comm.rank == 0:
        np.savez(folder / "found.npz", **found)


def failures(comm, folder):
    net, data = problem(301, 50, 5)
    last, share = comm.rank == comm.size - 1, own(net, comm)
    calls = iter(range(10**6))
    broken = {
        "observer": lambda: rf.sgd(
            share,
            data,
            1,
            comm=comm,
            observe={"x": lambda _: 1 / (next(calls) - 5 * last + 0.5 * (not last))},
        ),
        "argument": lambda: rf.gradient_flow(
            share, data, 1, tol=1e-3, comm=comm, progress="no" if comm.rank == 0 else False
        ),
        "gather": lambda: rf.sgd(
            share, data, 1, comm=comm, observe={"x": lambda n: 1 // (not last) * n.gather().width}
        ),
        "schedule": lambda: rf.sgd(
            share, data, 1, step=0.1, schedule=lambda t: 1 + last * t, comm=comm
        ),
        "file": lambda: (
            rf.sgd(share, data, 0.1, comm=comm).save(folder / "one.npz"),
            comm.Barrier(),
            rf.load(folder / "one.rank0of3.npz").resume(1, comm=comm),
        ),
        "type": lambda: rf.sgd(None if last else share, data, 1, comm=comm),
        "step": lambda: rf.sgd(share, data, 1, step=0.1 + 0.01 * last, comm=comm),
        "data": lambda: rf.gradient_flow(share, rf.Dataset(data.X + last, data.y), 1, comm=comm),
        "alpha": lambda: rf.sgd(share.replace(alpha=1 + last), data, 1, comm=comm),
        "blow-up": lambda: rf.sgd(
            share.replace(activation="relu"), data, 1e4, step=100.0, comm=comm
        ),
        "ctrl-c": lambda: (signal.alarm(int(last)), rf.sgd(share, data, 1e9, step=0.01, comm=comm)),
        "formulas": lambda: rf.gradient_flow(share, rf.GaussianTeacher(net), 1, comm=comm),
        "kernel": lambda: rf.ntk(rf.sgd(share, data, 0.1, comm=comm).final, data.X),
    }
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    lines = []
    for name, call in broken.items():
        try:
            call()
        except (Exception, KeyboardInterrupt) as error:
            lines.append(f"{name}: {type(error).__name__}: {error}")
    run = rf.sgd(share, data, 1, comm=comm, record=3, until=lambda _: last)
    lines.append(f"then: {len(set(comm.allgather(run.seed)))} seed, {len(run.times)} record")
    (folder / f"{comm.rank}.txt").write_text("\n".join(lines), "utf-8")


def killed(comm, folder):
    """The first launch is terminated on one rank, part of the way."""
    net, data = problem(301, 50, 5)
    records = []

    def observer(_):
        records.append(0)
        if comm.rank == 1 and len(records) == 4 and not list(folder.glob("run.*")):
            os.kill(os.getpid(), signal.SIGTERM)
        return 0

    options = {"step": 0.01, "temperature": 0.1, "record": 11, "comm": comm}
    run = rf.sgd(
        own(net, comm), data, 1, checkpoint=folder / "run.npz", observe={"0": observer}, **options
    )
    assert 0 < len(records) < 8
    whole = rf.sgd(own(net, comm), data, 1, seed=run.seed, **options)
    assert np.array_equal(run.final.theta, whole.final.theta)
    assert np.array_equal(run.loss, whole.loss)
    assert rf.loss(run.resume(2).final, data) == whole.resume(2).loss[-1]


def cores(comm, folder):
    """The threads that each rank takes, on a mock host with the masks and quotas given."""
    from rhoflow._base import job as _job

    net, data = problem(301, 10, 3)
    (folder / f"groups{comm.rank}").write_text(f"0::/job/task{comm.rank}\n")
    _job._MEMBERSHIP = folder / f"groups{comm.rank}"
    observe = {"threads": lambda _: rf.build_info()["threads"]}
    for masks, hierarchy, expected in [
        ([range(8), range(8)], "free", [4, 4]),
        ([range(6), range(6, 8)], "free", [64, 64]),  # each has its own, and keeps its limit
        ([range(8), range(6, 8)], "free", [7, 1]),
        ([range(64), range(64)], "six", [3, 3]),
    ]:
        _job.cores, _job._HIERARCHY = set(masks[comm.rank]).copy, folder / hierarchy
        with rf.threads(64):
            run = rf.sgd(own(net, comm), data, 0, step=0.1, observe=observe, comm=comm)
        assert run["threads"][0] == expected[comm.rank], masks


if __name__ == "__main__":
    from mpi4py import MPI

    {scene.__name__: scene for scene in (agreement, failures, killed, cores)}[sys.argv[1]](
        MPI.COMM_WORLD, Path(sys.argv[2])
    )

"""Print what two single-threaded MPI ranks gain over one, at N = 100,000."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median

import rhoflow as rf

from .limits import problem, seconds

ROUNDS = 3


def time_this_rank() -> None:
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    net, data = problem(100_000 // comm.size, 768, 16)
    sgd = partial(rf.sgd, net, data, step=1e-3, seed=0, record=2, comm=comm)
    calls = {
        "sgd, batch 192": partial(sgd, 0.05, batch=192),
        "sgd, batch 1": partial(sgd, 1.0),
        "gradient_flow, n=768": partial(rf.gradient_flow, net, data, 1.0, record=2, comm=comm),
    }
    times = {name: seconds(call, repeat=3) for name, call in calls.items()}
    if comm.rank == 0:
        print(json.dumps(times))


def launched(ranks: int) -> dict[str, float]:
    mpiexec = Path(sys.executable).with_name("mpiexec")
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", __spec__.name, "--rank"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def main() -> None:
    rounds = [(launched(1), launched(2)) for _ in range(ROUNDS)]
    for name in rounds[0][0]:
        gain = median(one[name] / two[name] for one, two in rounds)
        print(f"| N=100000 d=16: {name}, on two ranks | {gain:.2f}× one rank |")


if __name__ == "__main__":
    time_this_rank() if "--rank" in sys.argv else main()

"""`read_table` beside pandas, and `rhoflow compare` beside scikit-learn's MLP.

    python -m bench.tables [read | compare] [WORDS]

WORDS picks the cases whose names hold them. Each side runs in a process of its own, and the two
take turns.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

TURNS, REPEATS = 3, 3


def measurements(rows: int, columns: int, digits: int = 6, categories: int = 3) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, columns + 1)).round(digits)).add_prefix("x")
    sites = np.array([f"site {chr(97 + k)}" for k in range(categories)])
    return table.assign(site=rng.choice(sites, rows)).rename(columns={"x0": "y"})


def counts(rows: int, columns: int) -> pd.DataFrame:
    table = measurements(rows, columns, digits=2)
    numbers = table.columns.drop("site")
    return table.assign(**(100 * table[numbers]).astype(int))


def survey(rows: int) -> pd.DataFrame:
    """Names, an identifier, whole numbers with gaps, and classes of text."""
    rng, table = np.random.default_rng(1), measurements(rows, 4, digits=2, categories=5)
    return table.assign(
        id=range(rows),
        name=[f"Person, no. {k}" for k in range(rows)],
        age=pd.Series(rng.integers(18, 90, rows), dtype="Int64").where(rng.random(rows) > 0.02),
        y=rng.choice(["<=50K", ">50K"], rows),
    )


def classes(rows: int, columns: int, count: int, apart: float = 1.5) -> pd.DataFrame:
    from sklearn.datasets import make_classification

    X, y = make_classification(
        rows,
        columns,
        n_informative=3 * columns // 4,
        n_classes=count,
        n_clusters_per_class=1,
        class_sep=apart,
        random_state=0,
    )
    return pd.DataFrame(X.round(5)).add_prefix("x").assign(y=[chr(65 + k) for k in y])


def friedman(rows: int) -> pd.DataFrame:
    from sklearn.datasets import make_friedman1

    X, y = make_friedman1(rows, noise=0.3, random_state=0)
    return pd.DataFrame(X.round(5)).add_prefix("x").assign(y=y)


READ: dict[str, Callable[[], pd.DataFrame]] = {
    "2 MB, 11 numbers and a text": partial(measurements, 18_000, 10),
    "20 MB, the same": partial(measurements, 180_000, 10),
    "200 MB, the same": partial(measurements, 1_800_000, 10),
    "wide: 785 numbers and a text": partial(measurements, 5000, 784, digits=3),
    "survey: names, gaps and classes": partial(survey, 400_000),
    "other: 61 whole numbers and a text": partial(counts, 100_000, 60),
    "other: 3 numbers and 20 categories": partial(measurements, 1_000_000, 2, categories=20),
}
COMPARE: dict[str, Callable[[], pd.DataFrame]] = {
    "20,000 rows, 16 features, 20 classes": partial(classes, 20_000, 16, 20),
    "20,000 rows, 64 features, 20 classes": partial(classes, 20_000, 64, 20),
    "5,000 rows, 100 features, 5 classes": partial(classes, 5000, 100, 5),
    "50,000 rows, 10 features, regression": partial(friedman, 50_000),
}


def peak_megabytes(process: int | str = "self") -> float:
    """Unlike `getrusage`, this leaves out what the parent held before it started the process."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


def reading(path: Path, *, ours: bool) -> tuple[float, float, float]:
    """The median seconds once libraries are loaded, the peak memory, and the sum of a column."""
    warnings.simplefilter("ignore")
    if ours:
        from rhoflow import read_table

    def total() -> float:
        if ours:
            return float(read_table(path, "y").X[:, 0].sum())
        table = pd.read_csv(path)
        return float(table.x1.sum() if "age" not in table else table.x1[table.age.notna()].sum())

    answer, memory, seconds = total(), peak_megabytes(), []
    for _ in range(REPEATS):
        started = time.perf_counter()
        read_table(path, "y") if ours else pd.read_csv(path)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), memory, answer


def fitting(path: Path) -> tuple[float, float, float]:
    """One default fit to 70% of the rows, scaled: its seconds, the peak memory and its score."""
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.preprocessing import scale

    warnings.simplefilter("ignore")
    table = pd.read_csv(path)
    is_regression = table.y.dtype.kind == "f"
    X, y = (
        scale(table.drop(columns="y")),
        scale(table.y) if is_regression else table.y.factorize()[0],
    )
    train_X, test_X, train_y, test_y = train_test_split(X, y, test_size=0.3, random_state=0)
    started = time.perf_counter()
    model = (MLPRegressor if is_regression else MLPClassifier)(random_state=0).fit(train_X, train_y)
    return time.perf_counter() - started, peak_megabytes(), model.score(test_X, test_y)


def comparing(path: Path) -> tuple[float, float, float]:
    """The whole command, from Python's start: its seconds, the peak memory and its best score."""
    words = ["compare", path, "--target", "y", "--out", path.parent]
    started, memory = time.perf_counter(), 0.0
    with subprocess.Popen(
        [sys.executable, "-m", "rhoflow", *words], stdout=subprocess.DEVNULL
    ) as command:
        while command.poll() is None:
            memory = max(memory, peak_megabytes(command.pid))
            time.sleep(0.05)
    if command.returncode:
        raise SystemExit("rhoflow compare failed")
    seconds, table = time.perf_counter() - started, pd.read_csv(path.parent / "table.csv")
    scores = table.get("test_accuracy", 1 - 2 * table.test_loss)  # R², of a standardised target
    return seconds, memory, scores.max()


def alone(work: Callable[[], Any]) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", choices=["read", "compare"])
    parser.add_argument("words", nargs="?", default="")
    parser.add_argument("--turns", type=int, default=TURNS)
    given = parser.parse_args()
    cases = {"read": READ, "compare": COMPARE}.get(given.job, READ | COMPARE)
    print(
        "| Table | rhoflow | Peer | Time over the peer's | Peak memory | Check |\n"
        + "|---" * 6
        + "|"
    )
    for name in (name for name in cases if given.words in name):
        with tempfile.TemporaryDirectory() as folder:
            cases[name]().to_csv(path := Path(folder, "in.csv"), index=False)
            if name in READ:
                sides = [partial(reading, path, ours=ours) for ours in (True, False)]
            else:
                sides = [partial(comparing, path), partial(fitting, path)]
            turns = [[alone(side) for side in sides] for _ in range(given.turns)]
        (seconds, memory, answer), (peer_seconds, peer_memory, peer_answer) = np.median(turns, 0)
        if name in READ and not np.isclose(answer, peer_answer, rtol=1e-9):
            raise SystemExit(f"the two sides read different numbers from '{name}'")
        print(
            f"| {name} | {seconds:.3g} s | {peer_seconds:.3g} s | {seconds / peer_seconds:.2f} | "
            f"{memory:.0f} MB and {peer_memory:.0f} MB | {answer:.3f} and {peer_answer:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

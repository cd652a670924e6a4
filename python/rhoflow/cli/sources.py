"""From what the user names to a training set and a test set."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from .. import datasets
from .._base.arrays import mean_and_std
from .._base.immutable import changed
from ..data.dataset import Dataset
from ..data.populations import GaussianTeacher, MultiIndex, Population, TwoGaussians
from ..data.tables import read_with_notes
from ..data.tables.spelling import listing
from ..models.network import Network
from .study import Study

POPULATIONS = ("teacher", "two-gaussians", "staircase")
_DIM, _SAMPLES, _TEST_SAMPLES = 10, 500, 2000


def load(study: Study) -> tuple[Dataset, Dataset]:
    if study.source in POPULATIONS and not Path(study.source).is_file():
        return _sample(study)
    if study.dim or study.samples:
        raise ValueError(f"--dim and --samples are for a population: {', '.join(POPULATIONS)}")
    return _split(_table(study), study.test, study.seed)


def _sample(study: Study) -> tuple[Dataset, Dataset]:
    if study.target or study.features or study.categorical:
        raise ValueError(f"{study.source} is a population; it has no columns to choose")
    dim, loss = study.dim or _DIM, study.loss or "square"
    law: Population
    if study.source == "teacher":
        law = GaussianTeacher(Network.random(3, dim, alpha=3.0, seed=study.seed + 1), loss=loss)
    elif study.source == "two-gaussians":
        law = TwoGaussians(dim, 0.5, loss=loss)
    else:
        law = MultiIndex(
            dim, lambda z: z.cumprod(axis=1).sum(axis=1), 3, inputs="hypercube", loss=loss
        )
    samples = study.samples or _SAMPLES
    rows = law.sample(samples + _TEST_SAMPLES, seed=study.seed)
    click.echo(f"Population: {law!r}\nRows: {samples} to train, {_TEST_SAMPLES} to test")
    return rows.split(test=_TEST_SAMPLES, seed=study.seed)


def _table(study: Study) -> Dataset:
    source, features = study.source, study.features
    if source == "penguins" and not Path(source).is_file():
        if (
            study.target not in (None, "species")
            or study.loss not in (None, "softmax")
            or study.categorical
        ):
            raise ValueError(
                "penguins predicts species by softmax; of the data options it takes --features"
            )
        click.echo("Palmer penguins (Gorman and Palmer Station LTER; Horst, Hill and Gorman; CC0)")
        click.echo("Dropped 2 birds that were not measured.")
        return datasets.penguins(features) if features else datasets.penguins()
    if not Path(source).is_file():
        raise ValueError(f"{source} is {'a folder' if Path(source).is_dir() else 'not a file'}")
    if study.target is None:
        raise ValueError("say which column to predict, with --target COLUMN; -1 is the last")
    data, notes = read_with_notes(
        source,
        study.target,
        features or None,
        study.categorical,
        study.form,
        study.loss,
    )
    for note in notes:
        click.echo(note)
    return data


def _split(data: Dataset, test: float, seed: int) -> tuple[Dataset, Dataset]:
    """Split and scale. A regression's target is scaled too, so that one end time suits any unit."""
    train_set, test_set = data.split(test=test, seed=seed, scale=True)
    click.echo(f"Rows: {len(train_set)} to train, {len(test_set)} to test")
    click.echo(f"Features: {listing(data.feature_names)}")
    if data.loss != "square" and data.classes is not None and data.class_names is not None:
        counts = Counter(data.y.tolist())
        named = zip(data.class_names, data.classes.tolist(), strict=True)
        classes = listing([f"{name} ({counts[label]})" for name, label in named])
        click.echo(f"Target: {data.target_name}, classes {classes}; {data.loss} loss")
        return train_set, test_set
    mean, std = map(float, mean_and_std(train_set.y))
    click.echo(
        f"Target: {data.target_name}, regression on (y - {mean:.6g}) / {std:.6g}; {data.loss} loss"
    )
    scaled: dict[str, Any] = {"classes": None, "target_name": f"{data.target_name}, standardised"}
    return (
        changed(train_set, y=(train_set.y - mean) / std, **scaled),
        changed(test_set, y=(test_set.y - mean) / std, **scaled),
    )

"""Turns the FILE of `train` and `compare` into a training set and a test set."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from .. import datasets
from .._base.arrays import mean_and_std
from .._base.immutable import changed
from ..data.dataset import Dataset
from ..data.losses import LOSSES
from ..data.populations import GaussianTeacher, MultiIndex, Population, TwoGaussians
from ..data.tables import read_with_notes
from ..data.tables.spelling import listing
from ..models.network import Network
from .training import Training

POPULATIONS = ("teacher", "two-gaussians", "staircase")
_DIM, _SAMPLES, _TEST_SAMPLES = 10, 500, 2000  # for a population; options can change the first two


def load(training: Training) -> tuple[Dataset, Dataset]:
    """The training set and the test set, after printing what they hold.

    A file takes precedence over a population or a built-in table of the same name.
    """
    if training.source in POPULATIONS and not Path(training.source).is_file():
        return _sample(training)
    if training.dim or training.samples:
        raise ValueError(f"--dim and --samples are for a population: {', '.join(POPULATIONS)}")
    return _split(_table(training), training.test, training.seed)


def _sample(training: Training) -> tuple[Dataset, Dataset]:
    """Draw both sets from the population that the user named."""
    if training.target or training.features or training.categorical:
        raise ValueError(f"{training.source} is a population; it has no columns to choose")
    dim = _DIM if training.dim is None else training.dim
    loss = "square" if training.loss is None else training.loss
    population: Population
    if training.source == "teacher":
        population = GaussianTeacher(
            Network.random(3, dim, alpha=3.0, seed=training.seed + 1), loss=loss
        )
    elif training.source == "two-gaussians":
        population = TwoGaussians(dim, 0.5, loss=loss)
    else:
        population = MultiIndex(
            dim, lambda z: z.cumprod(axis=1).sum(axis=1), 3, inputs="hypercube", loss=loss
        )
    samples = _SAMPLES if training.samples is None else training.samples
    drawn = population.sample(samples + _TEST_SAMPLES, seed=training.seed)
    click.echo(f"Population: {population!r}\nRows: {samples} to train, {_TEST_SAMPLES} to test")
    return drawn.split(test=_TEST_SAMPLES, seed=training.seed)


def _table(training: Training) -> Dataset:
    """Read the user's table, or the built-in penguins."""
    source, features = training.source, training.features
    if source == "penguins" and not Path(source).is_file():
        if (
            training.target not in (None, "species")
            or (training.loss is not None and not LOSSES[training.loss].takes_classes)
            or training.categorical
        ):
            raise ValueError(
                "penguins predicts species by softmax; of the data options it takes --features"
            )
        click.echo("Palmer penguins (Gorman and Palmer Station LTER; Horst, Hill and Gorman; CC0)")
        click.echo("Dropped 2 birds that were not measured.")
        return datasets.penguins(features) if features else datasets.penguins()
    if not Path(source).is_file():
        raise ValueError(f"{source} is {'a folder' if Path(source).is_dir() else 'not a file'}")
    if training.target is None:
        raise ValueError("say which column to predict, with --target COLUMN; -1 is the last")
    data, notes = read_with_notes(
        source,
        training.target,
        features or None,
        training.categorical,
        training.form,
        training.loss,
    )
    for note in notes:
        click.echo(note)
    return data


def _split(data: Dataset, test: float, seed: int) -> tuple[Dataset, Dataset]:
    """Split the data into a training set and a test set, and standardise the features.

    A regression's target is standardised too, so that one end time suits targets in any unit.
    """
    train_set, test_set = data.split(test=test, seed=seed, scale=True)
    click.echo(f"Rows: {len(train_set)} to train, {len(test_set)} to test")
    click.echo(f"Features: {listing(data.feature_names)}")
    if not data.loss.is_regression and data.classes is not None and data.class_names is not None:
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

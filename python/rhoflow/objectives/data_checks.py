"""The type of a `data` argument, and the checks of its kind."""

from typing import TypeAlias, TypeVar

from .._base import checks as check
from ..data.dataset import Dataset
from ..data.populations import Population
from .gaussian.units import NoExactRoute

Data: TypeAlias = Dataset | Population
T = TypeVar("T")


def checked_data(name: str, data: T) -> T:
    """Return the argument `name`, which must be a data set or a population."""
    if not isinstance(data, Data):
        raise TypeError(f"{name} must be a Dataset or a population, not {type(data).__name__}")
    return data


def dataset_for(purpose: str, data: Data) -> Dataset:
    """Return `data`, which must be a data set. The message for a population names `purpose`."""
    if isinstance(data, Population):
        raise NoExactRoute(f"{purpose} needs a data set")
    return check.instance("data", data, Dataset)

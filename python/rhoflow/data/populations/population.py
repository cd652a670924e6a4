"""The abstract class `Population`: a law of (x, y) that is sampled in numbered draws."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.immutable import changed
from ...models.network import Network
from ..dataset import Dataset, DataSource
from ..losses import LossKind, Targets, checked_loss

# The sizes of the two fixed samples. The relative error of a mean over n samples is about 1/√n:
# under 1% for a score, and 6% for a probe.
_SCORING_SAMPLES, _PROBE_SAMPLES = 16_384, 256
# They are the last two draws of seed 0, which no run reaches.
_SCORING_DRAW, _PROBE_DRAW = 2**64 - 1, 2**64 - 2


class Population(DataSource):
    """A probability law of (x, y), and the loss to be averaged over it.

    A subclass declares its attributes, sets them together with `dim` and `loss` by calling `_set`,
    and implements `_draw`.

    Attributes:
        dim: The dimension d of the inputs. Some populations allow inf, for `rf.reduced` alone.
        loss: The loss, as for `Dataset`.
    """

    dim: int
    loss: LossKind

    def sample(self, n: int, *, seed: int | None = None) -> Dataset:
        """Draw a `Dataset` of n independent samples. The same seed gives the same samples."""
        n = check.integer("n", n)
        check.fits_in_memory(
            f"a sample of {n:,} rows", 24.0 * n * self._finite_dim(), "sgd draws its own"
        )
        return self.sample_block(n, check.seed(seed), 0)

    def sample_block(self, samples: int, seed: int, number: int) -> Dataset:
        """The data set of one draw, whose arguments are those of `_draw` and are not checked.

        A run numbers its draws 0, 1, 2 and so on. A resumed run can therefore go on from any draw
        without repeating the earlier ones.
        """
        self._finite_dim()
        return self._dataset_of(*self._draw(samples, seed, number))

    @abstractmethod
    def _draw(self, samples: int, seed: int, number: int) -> tuple[ArrayLike, ArrayLike]:
        """Draw independent samples, as a function of the three arguments alone.

        Args:
            samples: The number n of samples.
            seed: The seed of the run.
            number: Which of that seed's draws this is. Different draws are independent.

        Returns:
            The inputs X, (n, d), in a new array of finite floats in C order; and the targets y, as
            `Dataset` takes them for this loss.
        """

    def _dataset_of(self, X: ArrayLike, y: ArrayLike) -> Dataset:
        """The result of `_draw` as a data set, which takes X without checking or copying it."""
        inputs, names = np.asarray(X), tuple(f"x{k + 1}" for k in range(self.dim))
        # The constructor checks the targets. One column of X is enough for that.
        return changed(Dataset(inputs[:, :1], y, loss=self.loss), X=inputs, feature_names=names)

    def with_all_classes(self, drawn: Dataset, net: Network) -> Dataset:
        """Samples of this population, with all its classes, even those that they lack."""
        return drawn.with_classes_of(self.scoring_sample, net) if self.loss.takes_classes else drawn

    def with_classes_of(self, other: Dataset, net: Network) -> Self:
        return changed(self, scoring_sample=self.scoring_sample.with_classes_of(other, net))

    def _finite_dim(self) -> int:
        """The dimension. It refuses dim=inf, at which nothing can be drawn."""
        if math.isinf(self.dim):
            raise ValueError("a population with dim=inf is for the equations of rf.reduced alone")
        return self.dim

    def _noisy_targets(self, target: Floats, noise: float, seed: int, number: int) -> NDArray[Any]:
        """Add noise·N(0, 1) to the noiseless targets of a draw, and make them suit the loss.

        For the softmax loss with several outputs, y is the index of the largest. For a loss of
        the margin, and for softmax with one output, y is the sign.
        """
        if noise:
            normals = _core.normals(seed, True, number, len(target), target.size // len(target))
            target = target + noise * normals.reshape(target.shape)
        if self.loss.takes_classes and target.size > len(target):
            return np.asarray(target.argmax(axis=1))
        return target if self.loss.targets is Targets.NUMBERS else np.where(target > 0, 1, -1)

    @cached_property
    def scoring_sample(self) -> Dataset:
        return self.sample_block(_SCORING_SAMPLES, 0, _SCORING_DRAW)

    @cached_property
    def probe_sample(self) -> Dataset:
        drawn = self.sample_block(_PROBE_SAMPLES, 0, _PROBE_DRAW)
        if not self.loss.takes_classes:
            return drawn
        # So few samples may lack a rare class, so the classes are those of the larger sample.
        return changed(
            drawn,
            classes=self.scoring_sample.classes,
            fixed_classes=self.scoring_sample.fixed_classes,
        )


def population_loss(loss: object) -> LossKind:
    """The argument `loss` of a population."""
    found = checked_loss(loss)
    if not found.is_mean:
        raise ValueError(
            f"the {found} loss is over the rows of a data set, not over a population; make a "
            "Dataset of a sample's X and y"
        )
    return found


def checked_dim(dim: Any) -> Any:
    """The argument `dim` as a positive integer, or inf."""
    return math.inf if isinstance(dim, float) and dim == math.inf else check.integer("dim", dim)

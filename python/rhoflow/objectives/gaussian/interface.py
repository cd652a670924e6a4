"""The interfaces of the formulas for pairs of units under Gaussian inputs.

As in an N-body problem, *targets* are the units that feel a force and *sources* those that exert
it. Target i has the unit φᵢ and the output weights aᵢ. The sources make up the function
g(x) = Σⱼ weightsⱼ φⱼ(x), which is a network's prediction or a teacher's label.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from ..._base.checks import Floats
from .units import Units


class PairForce(NamedTuple):
    """The gradient of aᵢ·E[φᵢ g] in the parameters of each of N targets, with g held fixed.

    Attributes:
        value: E[φᵢ g], which is the gradient in a, (N, c).
        w: The gradient in w, (N, d).
        b: The gradient in b, (N,). A formula for units without biases gives zeros.
    """

    value: Floats
    w: Floats
    b: Floats


class PairFormula(ABC):
    """One way to work out E[φ φ′], for the kinds of unit for which `pairs` chooses it.

    Formulas for ridge units take x ~ N(0, I); `pairs.whitened` reduces other variances to that.
    """

    @abstractmethod
    def pair_force(self, targets: Units, sources: Units) -> PairForce:
        """The force on each target, summed over the sources.

        Args:
            targets: N units, whose `weights` are their a.
            sources: M units, whose `weights` are their coefficients in g.
        """

    @abstractmethod
    def pair_matrix(self, left: Units, right: Units) -> Floats:
        """E[φᵢ φ′ⱼ] for unit i of `left` and j of `right`, (N, M). It ignores their `weights`."""


class ForceChanges(ABC):
    """The directional derivatives of the pair force between given targets and sources.

    A move is a `Units` whose `w`, `b` and `weights` are the rates of change of those arrays. Each
    result is (N, c + d + 1): the changes of a `PairForce`'s three fields, side by side.
    """

    @abstractmethod
    def as_targets_move(self, move: Units) -> Floats:
        """The derivative as the targets make this move, while the sources stay."""

    @abstractmethod
    def as_sources_move(self, move: Units) -> Floats:
        """The derivative as the sources make this move, while the targets stay."""

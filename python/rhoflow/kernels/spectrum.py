"""The tangent kernel's spectrum on the sphere, by the Funk–Hecke formula."""

import math
from typing import NamedTuple

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_as
from ..models.infinite_network import InfiniteNetwork
from ..models.layout import PerPart
from .matrices import tangent_kernel

_MOST_HARMONICS = 1e16  # of one degree; with more, their eigenvalue is lost in rounding
_NOISE = 1e-14  # the rounding of the integrals, relative to H(x, x)


@stored_as("Spectrum")
class Spectrum(NamedTuple):
    """The eigenvalues of a kernel on the sphere, as `ntk_spectrum` returns them.

    Attributes:
        eigenvalues: The eigenvalue of the spherical harmonics of each degree, from degree 0 up.
        multiplicities: The number of independent harmonics of each degree.
    """

    eigenvalues: Floats
    multiplicities: Floats


def ntk_spectrum(
    model: InfiniteNetwork, degree: int, *, radius: float | None = None, rates: PerPart = 1.0
) -> Spectrum:
    """The eigenvalues of the operator f ↦ E_z[H(·, z) f(z)], for z uniform on a sphere.

    They are the rates at which the kernel limit learns the harmonics of each degree, and the limits
    of the eigenvalues of `ntk(model, X) / n`. One with multiplicity M is good to 10⁻¹⁴ H(x, x)/√M,
    and is given as 0 below that.

    Args:
        model: An `InfiniteNetwork`, whose tangent kernel is H.
        degree: The highest degree to give.
        radius: The sphere's radius; √d by default.
        rates: A factor for each part's term of H, as in `ntk`.
    """
    dim = check.instance("model", model, InfiniteNetwork).dim
    degree = check.integer("degree", degree, 0, 2000)
    radius = math.sqrt(dim) if radius is None else check.positive("radius", radius)
    if dim < 2:
        raise ValueError("a sphere needs dim=2 or more, not 1")
    counts = []
    for k in range(degree + 1):
        counts.append(math.comb(k + dim - 1, k) - (math.comb(k + dim - 3, k - 2) if k > 1 else 0))
        if counts[-1] > _MOST_HARMONICS:
            raise ValueError(
                f"degree must be at most {k - 1} at dim={dim}, not {degree}: beyond that there are "
                f"over {_MOST_HARMONICS:.0e} harmonics, and their eigenvalue is lost in rounding"
            )

    angles, weights = _angles(dim, degree)
    cosines = np.cos(angles)
    points = radius * np.column_stack([cosines, np.sin(angles)])
    kernel = tangent_kernel(model, rates).matrix(points, np.array([[radius, 0.0]]))[:, 0]
    # Gegenbauer's polynomials, scaled to be 1 at the angle 0.
    eigenvalues, previous, current = np.empty(degree + 1), cosines, np.ones_like(cosines)
    for k in range(degree + 1):
        eigenvalues[k] = (weights * kernel * current).sum()
        previous, current = (
            current,
            cosines * current + k / max(k + dim - 2, 1) * (cosines * current - previous),
        )
    multiplicities = np.array(counts, float)
    eigenvalues[eigenvalues * np.sqrt(multiplicities) < _NOISE * kernel.max()] = 0
    return Spectrum(eigenvalues, multiplicities)


def _angles(dim: int, degree: int) -> tuple[Floats, Floats]:
    """Nodes and weights for a mean over the angle between two uniform points of the sphere.

    The angle's density is proportional to sin^(d − 2). The panels of the quadrature shrink toward
    the poles, where H may be sharp.
    """
    count = 8 + (degree + 2 * math.isqrt(dim)) // 2
    half = np.r_[0, 2.0 ** np.arange(-24, 0), np.arange(1, count + 1)] * (math.pi / 2 / count)
    nodes, weights = np.polynomial.legendre.leggauss(16)
    widths = np.diff(half)[:, None]
    angles = (half[:-1, None] + widths * (1 + nodes) / 2).ravel()
    masses = (widths * weights).ravel() * np.sin(angles) ** (dim - 2)
    return np.r_[angles, math.pi - angles], np.tile(masses / (2 * masses.sum()), 2)

"""Figures of densities on a grid."""

from typing import TYPE_CHECKING, Any

from .._base import checks as check
from ..diffusion.grid import DensityLike, Grid
from . import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def density(grid: Grid, values: DensityLike, *, ax: "Axes | None" = None, **look: Any) -> "Axes":
    """Draw a density on a grid: as a curve in one dimension, and as an image in two.

    In three dimensions the image shows the marginal of the first two axes. Further keywords go to
    Matplotlib's `plot` or `imshow`.
    """
    heights = check.instance("grid", grid, Grid).checked_density("values", values)
    ax = style.axes(ax)
    if grid.dim == 1:
        ax.plot(grid.axes[0], heights, **look)
        style.label(ax, "x", "density")
        return ax
    plane = heights.sum(axis=2) * grid.spacing[2] if grid.dim == 3 else heights
    ax.imshow(
        plane.T,
        **{
            "origin": "lower",
            "extent": grid.bounds[:2].ravel(),
            "vmin": 0,
            "cmap": "Blues",
            **look,
        },
    )
    style.label(ax, "x₁", "x₂")
    return ax

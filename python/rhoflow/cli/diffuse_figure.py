"""The figure of `rhoflow diffuse`: densities above, and the approach to equilibrium below."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.checks import Floats
from ..diffusion import Grid
from ..plot import density, style
from ..runs.run import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The three methods' curves nearly coincide, so each has a line that leaves the others visible.
_LINES: list[dict[str, Any]] = [
    {"linewidth": 3, "alpha": 0.45},
    {"linewidth": 1.5},
    {"linewidth": 1.5, "linestyle": "--"},
]
_SHOWN_TIMES = (0.05, 0.25, 1)  # of the densities on a line, as shares of the end time
_MOST_EXPONENT = 30  # keeps the line of the expected slope finite


def diffusion_figure(
    grid: Grid,
    runs: dict[str, Run[Floats]],
    densities: dict[str, list[Floats]],
    curves: Any,
    gap: float,
) -> "Figure":
    """Draw the three methods' results.

    On a line, each upper panel shows all methods at one time. In a plane, each shows one method's
    final density.

    Args:
        grid: The grid on which the densities lie.
        runs: The run of each method, by its name.
        densities: Each method's density at each of its records.
        curves: A table with the columns "method", "time", "free_energy" and "kl".
        gap: The spectral gap.
    """
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(11, 7), layout="constrained")
    top, bottom = figure.subfigures(2, squeeze=False).flat
    above, (energies, divergences) = top.subplots(1, 3), bottom.subplots(1, 2)
    for (method, run), colour, line, panel in zip(
        runs.items(), style.colours(3), _LINES, above, strict=True
    ):
        end = run.times[-1]
        if grid.dim == 2:
            density(grid, densities[method][-1], ax=panel, vmax=densities["grid"][-1].max())
            panel.set_title(f"{method}, t = {end:g}", loc="left")
        else:
            for ax, share in zip(above, _SHOWN_TIMES, strict=True):
                record = np.abs(run.times - share * end).argmin()
                density(grid, densities[method][record], ax=ax, color=colour, **line)
                ax.set_title(f"t = {share * end:.3g}", loc="left")
        own = curves[curves.method == method]
        energies.plot(own.time, own.free_energy, color=colour, label=method, **line)
        divergences.semilogy(own.time, own.kl, color=colour, label=method, **line)
    _draw_expected_slope(divergences, curves[curves.method == "grid"], gap)
    for ax, name in ((energies, "free energy"), (divergences, "KL to equilibrium")):
        style.label(style.axes(ax), "time", name)
        style.legend(ax, *ax.get_legend_handles_labels())
    return figure


def _draw_expected_slope(ax: "Axes", curve: Any, gap: float) -> None:
    """Draw exp(−2·gap·t), the late decay of the KL divergence, just above the end of a curve."""
    late = curve.time[len(curve) // 3 :]
    exponent = np.minimum(2 * gap * (curve.time.iloc[-1] - late), _MOST_EXPONENT)
    ax.semilogy(late, 2 * curve.kl.iloc[-1] * np.exp(exponent), "k:", label="slope −2·gap")

"""The Fokker–Planck operator as a sparse matrix. This module imports SciPy."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from .. import _core
from .._base.checks import Floats
from .fields import Part
from .grid import Grid

_MOST_FACTORED = {1: 10**7, 2: 10**6, 3: 33**3}  # cells, by dimension


class Chain:
    """Jumps between neighbouring cells: face k leads from `lower[k]` to `upper[k]` and back."""

    def __init__(self, grid: Grid, part: Part) -> None:
        core = _core.Generator(grid._native)
        cells = np.arange(math.prod(grid.shape)).reshape(grid.shape)
        core.set([(1.0, *part)])
        self.grid, self.size, self.fastest = grid, cells.size, core.fastest
        self.shift = 1e-13 * (self.fastest or 1)
        rates = np.array([core.rates(axis) for axis in range(grid.dim)])
        self.up, self.down = rates[:, 0].ravel(), rates[:, 1].ravel()
        self.lower = np.tile(cells.ravel(), grid.dim)
        self.upper = np.ravel([np.roll(cells, -1, axis) for axis in range(grid.dim)])

    def faces(self, up: Floats, down: Floats) -> sparse.csr_array:
        """The matrix that gives up·v[lower] − down·v[upper]."""
        rows = np.tile(np.arange(len(up)), 2)
        return sparse.csr_array(
            (np.r_[up, -down], (rows, np.r_[self.lower, self.upper])), (len(up), self.size)
        )

    def outflow(self) -> sparse.csr_array:
        """−A"""
        ones = np.ones_like(self.up)
        return self.faces(ones, ones).T @ self.faces(self.up, self.down)

    @property
    def factorable(self) -> bool:
        return self.size <= _MOST_FACTORED[self.grid.dim]

    def solver(self, matrix: sparse.csr_array) -> Callable[[Floats], Floats]:
        """For a singular M-matrix, shifted by just more than its rounding."""
        if not self.factorable:
            raise ValueError(
                f"with a force or unequal temperatures this takes up to "
                f"{_MOST_FACTORED[self.grid.dim]:,} cells, not {self.size:,}; see fokker_planck"
            )
        shifted = sparse.csc_array(matrix + self.shift * sparse.eye_array(self.size))
        solve: Callable[[Floats], Floats] = splu(
            shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0
        ).solve
        return solve

    def steady(self, start: Floats) -> Floats:
        """Where this density ends up, by implicit steps of enormous length."""
        solve, density = self.solver(self.outflow()), start.ravel()
        for _ in range(200):
            before, density = density, np.abs(solve(density))
            density /= density.sum() * self.grid.cell_volume
            if np.abs(density - before).sum() * self.grid.cell_volume < 1e-12:
                return density.reshape(self.grid.shape)
        raise ArithmeticError(
            "the wells are too deep for a stationary density to be resolved; raise the temperature"
        )

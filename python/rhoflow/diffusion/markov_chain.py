"""The Fokker–Planck operator as a sparse matrix. It needs SciPy, so it is imported late."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from .. import _core
from .._base.checks import Floats
from .grid import Grid
from .gridded_energy import Coefficients

_MOST_FACTORED = {1: 10**7, 2: 10**6, 3: 33**3}  # the most cells to factorise, by dimension
_SHIFT = 1e-13  # as a share of the fastest rate, this is just above the matrix's rounding
_MOST_STEPS, _TOLERANCE = 200, 1e-12  # of the search for a stationary density, in L¹


class MarkovChain:
    """The equation ∂ρ = Aρ on a grid, seen as mass that jumps between neighbouring cells.

    Cells are numbered in C order. Each has one face for each axis, and a wall's rates are 0.

    Attributes:
        lower: The cell below each face.
        upper: The cell above each face.
        up: The rate of jumps from the lower cell to the upper one, for each face.
        down: The rate of jumps the other way.
        size: The number of cells.
        fastest: The highest rate at which mass leaves a cell.
        shift: What `solver` adds to a matrix's diagonal.
    """

    def __init__(self, grid: Grid, coefficients: Coefficients) -> None:
        native = _core.Generator(grid._native)
        cells = np.arange(math.prod(grid.shape)).reshape(grid.shape)
        native.set([(1.0, *coefficients)])
        self.grid, self.size, self.fastest = grid, cells.size, native.fastest
        self.shift = _SHIFT * (self.fastest or 1)
        rates = np.array([native.rates(axis) for axis in range(grid.dim)])
        self.up, self.down = rates[:, 0].ravel(), rates[:, 1].ravel()
        self.lower = np.tile(cells.ravel(), grid.dim)
        self.upper = np.ravel([np.roll(cells, -1, axis) for axis in range(grid.dim)])

    def flux_matrix(self, up: Floats, down: Floats) -> sparse.csr_array:
        """Return the matrix (faces, cells) that maps v to up·v[lower] − down·v[upper]."""
        rows = np.tile(np.arange(len(up)), 2)
        return sparse.csr_array(
            (np.r_[up, -down], (rows, np.r_[self.lower, self.upper])), (len(up), self.size)
        )

    def outflow(self) -> sparse.csr_array:
        """Return −A, the matrix that gives each cell's net outflow."""
        ones = np.ones_like(self.up)
        return self.flux_matrix(ones, ones).T @ self.flux_matrix(self.up, self.down)

    @property
    def factorable(self) -> bool:
        """Whether the grid is small enough for a sparse LU factorisation."""
        return self.size <= _MOST_FACTORED[self.grid.dim]

    def solver(self, matrix: sparse.csr_array) -> Callable[[Floats], Floats]:
        """Factorise a singular M-matrix, and return the function v → (matrix + shift·I)⁻¹ v."""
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

    def stationary(self, start: Floats) -> Floats:
        """Return the density that `start` tends to, by implicit steps of length 1/shift."""
        solve, density = self.solver(self.outflow()), start.ravel()
        for _ in range(_MOST_STEPS):
            before, density = density, np.abs(solve(density))
            density /= density.sum() * self.grid.cell_volume
            if np.abs(density - before).sum() * self.grid.cell_volume < _TOLERANCE:
                return density.reshape(self.grid.shape)
        raise ArithmeticError(
            "the wells are too deep for a stationary density to be resolved; raise the temperature"
        )

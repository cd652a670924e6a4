"""The hyperplanes on which a unit's pre-activation meets a knot, in the space of its weights."""

from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.linalg import null_space

# Two unit normals, or two offsets, that differ by less than this differ by rounding alone.
_SAME = 1e-14


class Walls:
    """One wall normal·inner = offset for each row and knot, with those that coincide merged.

    Equal rows, and collinear rows at a knot of 0, change their slopes together, and so act as one.

    Attributes:
        normals, offsets: (W, d), of length 1, and (W,).
        bends: (n, W). As a unit crosses a wall along its normal, the gradient of its value on a
            row changes by bend · normal.
    """

    def __init__(self, inputs, activation):
        self.inputs, self.activation = inputs, activation
        lengths = np.linalg.norm(inputs, axis=1)
        signs = np.where(inputs[:, 0] < 0, -1.0, 1.0)
        self._reversed = (signs < 0)[:, None]
        self._wall_of = np.empty((len(inputs), len(activation.knots)), int)
        planes, bends = [], np.zeros((len(inputs), self._wall_of.size))
        for row, knot in np.ndindex(self._wall_of.shape):
            plane = np.append(inputs[row], activation.knots[knot]) * signs[row] / lengths[row]
            matches = (k for k, other in enumerate(planes) if np.abs(plane - other).max() < _SAME)
            wall = self._wall_of[row, knot] = next(matches, len(planes))
            if wall == len(planes):
                planes.append(plane)
            bends[row, wall] = np.diff(activation.slopes)[knot] * lengths[row]
        self.normals, self.offsets = np.array(planes)[:, :-1], np.array(planes)[:, -1]
        self.bends = bends[:, : len(planes)]

    def heights(self, inner):
        """The signed distance of each unit above each wall, (N, W)."""
        return inner @ self.normals.T - self.offsets

    def magnitudes(self, inner):
        """The size of the terms of each height, to which its rounding error is proportional."""
        return np.abs(inner) @ np.abs(self.normals.T) + np.abs(self.offsets)

    def pieces(self, above):
        """The activation's piece for each unit and row, given the side of each wall it is on."""
        return (above[..., self._wall_of] != self._reversed).sum(axis=-1)

    @cached_property
    def meet_at_origin(self):
        """Whether the origin is a vertex at which more walls meet than there are dimensions."""
        normals = self.normals[self.offsets == 0]
        count, dim = normals.shape
        return count > dim and np.linalg.matrix_rank(normals) == dim

    @cached_property
    def values_on_edges(self):
        """σ's slope on each row, (n, rays), along the rays where the walls through 0 meet.

        A sum of these values is linear in each cell between the walls, so it is positive in
        some direction only if it is positive on one of the rays.
        """
        dim = self.normals.shape[1]
        subsets = combinations(self.normals[self.offsets == 0], dim - 1)
        lines = [null_space(np.array(some))[:, 0] for some in subsets]
        z = self.inputs @ np.transpose(lines)
        z[np.abs(z) < _SAME * np.abs(z).max()] = 0
        z = np.hstack([z, -z])
        return z * self.activation.slope(np.sign(z) * np.finfo(float).tiny)

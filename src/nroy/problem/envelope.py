"""Corners of the box that hold all that the constraints allow, and are easy to sample.

Twenty shares that add to 1 fill 1e-17 of their box, but the whole of a simplex at its corner.
"""

from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np

from nroy.arrays import Array


@dataclass(frozen=True, eq=False)
class _Simplex:
    """Spanned by a corner of the cube, and a point along each of some edges from it."""

    columns: Array
    corner: Array
    edges: Array  # their signed lengths

    @property
    def log_volume(self) -> float:
        return float(np.log(np.abs(self.edges)).sum() - lgamma(len(self.columns) + 1))

    def quantile(self, probabilities: Array) -> Array:
        """By breaking a stick, which takes uniform points of a cube to uniform points of it."""
        left = np.cumprod((1 - probabilities) ** (1 / np.arange(len(self.columns), 0, -1)), axis=1)
        return np.asarray(self.corner - np.diff(left, prepend=1.0) * self.edges)


@dataclass(frozen=True, eq=False)
class Envelope:
    """A product of simplices, in columns of their own, and of the cube in the other columns."""

    simplices: tuple[_Simplex, ...]

    @classmethod
    def around(cls, weights: Array, limits: Array) -> Self:
        """For the part of the unit cube where weights @ u <= limits."""
        found = []
        for row, limit in zip(weights, limits, strict=True):
            columns = np.flatnonzero(np.abs(row) > 1e-12 * np.abs(row).max(initial=0))
            corner = (row[columns] < 0).astype(float)
            if len(columns) and (room := limit - row[columns] @ corner) > 0:
                found.append(_Simplex(columns, corner, room / row[columns]))
        chosen, taken = [], set[int]()
        for simplex in sorted(found, key=lambda one: one.log_volume):
            if simplex.log_volume < 0 and taken.isdisjoint(simplex.columns.tolist()):
                chosen.append(simplex)
                taken.update(simplex.columns.tolist())
        return cls(tuple(chosen))

    @property
    def log_volume(self) -> float:
        return sum(simplex.log_volume for simplex in self.simplices)

    def quantile(self, probabilities: Array) -> Array:
        """Uniform points of it, from uniform points of the cube. Some may lie outside the cube."""
        points = probabilities.copy()
        for simplex in self.simplices:
            points[:, simplex.columns] = simplex.quantile(probabilities[:, simplex.columns])
        return points

"""A field's cells, and the covariance of its errors and discrepancy, which is never formed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nroy.arrays import Array, Rng
from nroy.errors import InputError
from nroy.problem.discrepancy import Discrepancy

MOST_CELLS = 2_000_000
LONGEST_AXIS = 5_000
"""Cells along one dimension, under a discrepancy with a length."""
_UNCORRELATED = 60  # squared lengths, beyond which a correlation is taken as 0
_SOLVED = 1e-8  # the share of a squared residual that conjugate gradients may leave
_AT_A_TIME = 2**21  # cells, over all the fields that are worked on together


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells are counted with the last dimension running fastest."""

    dims: tuple[str, ...]
    coords: tuple[Array, ...]  # along each; an index where the file has no numbers

    @classmethod
    def plain(cls, shape: Sequence[int]) -> Self:
        dims = tuple(f"dim_{k}" for k in range(len(shape)))
        return cls(dims, tuple(np.arange(size, dtype=float) for size in shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.coords))

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))


@dataclass(frozen=True, eq=False)
class ObservedField:
    grid: Grid
    value: Array  # of every cell; NaN where it was not observed
    sd: Array


@dataclass(frozen=True, eq=False)
class Term:
    """One component of discrepancy, over some cells. Fields are rows."""

    statement: Discrepancy
    grid: Grid
    cells: Array
    mean: Array
    sd: Array

    @classmethod
    def of(cls, statement: Discrepancy, field: str, grid: Grid, cells: Array, size: Array) -> Self:
        """`size` is the field's own at those cells, for a relative component."""
        if statement.kind == "smooth" and max(grid.shape) > LONGEST_AXIS:
            raise InputError(
                f"{statement.place}: {field} has {max(grid.shape):,} cells along one dimension, "
                f"and the limit under a length is {LONGEST_AXIS:,}. Coarsen it, or regrid it."
            )
        scale = size if statement.relative else np.ones(len(cells))
        mean, sd = (
            (one.get(field, 0.0) if isinstance(one, dict) else one or 0.0) * scale
            for one in (statement.mean, statement.sd)
        )
        return cls(statement, grid, cells, mean, sd)

    @cached_property
    def _correlations(self) -> list[Array]:
        """A Gaussian correlation is the product of one along each dimension."""
        squares = (((x[:, None] - x) / self.statement.length) ** 2 for x in self.grid.coords)
        return [np.exp(-np.minimum(one, _UNCORRELATED)) * (one < _UNCORRELATED) for one in squares]

    def _along_each(self, matrices: Sequence[Array], whole: Array) -> Array:
        whole = whole.reshape(-1, *self.grid.shape)
        for matrix in matrices:  # each turn moves the dimension that it has done to the end
            turned = whole.reshape(len(whole), len(matrix), -1).swapaxes(1, 2)
            whole = turned @ matrix
        return np.asarray(whole.reshape(len(whole), -1).take(self.cells, axis=1))

    def times(self, rows: Array) -> Array:
        """Each row, times the covariance."""
        if self.statement.kind == "independent":
            return np.asarray(rows * self.sd**2)
        if self.statement.kind == "vertical":
            return np.outer(rows @ self.sd, self.sd)
        whole = np.zeros((len(rows), self.grid.size))
        whole[:, self.cells] = rows * self.sd
        return np.asarray(self._along_each(self._correlations, whole) * self.sd)

    def draws(self, count: int, rng: Rng) -> Array:
        """About its mean."""
        if self.statement.kind != "smooth":
            width = 1 if self.statement.kind == "vertical" else len(self.sd)
            return np.asarray(rng.standard_normal((count, width)) * self.sd)
        spectra = map(np.linalg.eigh, self._correlations)
        roots = [(vectors * np.sqrt(np.maximum(values, 0))).T for values, vectors in spectra]
        white = rng.standard_normal((count, self.grid.size))
        return np.asarray(self._along_each(roots, white) * self.sd)


@dataclass(frozen=True, eq=False)
class Errors:
    """E = diag(variance) + the terms' covariances."""

    variance: Array
    terms: Sequence[Term]

    @cached_property
    def diagonal(self) -> Array:
        return np.asarray(self.variance + sum(term.sd**2 for term in self.terms))

    def times(self, rows: Array) -> Array:
        return np.asarray(sum((term.times(rows) for term in self.terms), rows * self.variance))

    def solve(self, rows: Array, steps: int) -> Array:
        """Towards E^-1 times each row, by so many steps of conjugate gradients at most."""
        parts = np.array_split(rows, min(len(rows), 1 + len(rows) * rows.shape[1] // _AT_A_TIME))
        return np.vstack([self._solved(part, steps) for part in parts])

    def _solved(self, rows: Array, steps: int) -> Array:
        found, left = np.zeros(rows.shape), rows.copy()
        direction = left / self.diagonal
        first = norm = np.einsum("ij,ij->i", left, direction)
        for _ in range(steps):
            image = self.times(direction)
            step = (norm / (np.einsum("ij,ij->i", direction, image) + 1e-300))[:, None]
            found += step * direction
            left -= step * image
            scaled = left / self.diagonal
            before, norm = norm, np.einsum("ij,ij->i", left, scaled)
            if (norm <= _SOLVED * first).all():
                break
            direction = scaled + (norm / (before + 1e-300))[:, None] * direction
        return found

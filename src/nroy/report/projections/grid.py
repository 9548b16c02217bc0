"""Cells over every pair of some inputs, numbered in one sequence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from nroy.arrays import Array
from nroy.problem.inputs import Space


@dataclass(frozen=True, eq=False)
class Grid:
    dimension: int  # of the region's cube
    edges: dict[int, Array]  # for each column that is shown, in unit coordinates

    @classmethod
    def over(
        cls, space: Space, columns: Sequence[int], cells: int, windows: Array | None = None
    ) -> Self:
        """`windows` has a row (from, to) for every input. Choices have a cell each."""
        edges, specs = {}, list(space.inputs.values())
        for column in columns:
            low, high = (0.0, 1.0) if windows is None else windows[column]
            spec = specs[column]
            stepped = spec.choices or (spec.scale == "linear" and 0 < (spec.count or 0) <= cells)
            edges[column] = spec.cells() if stepped else np.linspace(low, high, cells + 1)
        return cls(len(specs), edges)

    @cached_property
    def _numbers(self) -> dict[tuple[int, int], Array]:
        numbers, start = {}, 0
        for i, j in combinations(self.edges, 2):
            shape = len(self.edges[i]) - 1, len(self.edges[j]) - 1
            numbers[i, j] = start + np.arange(shape[0] * shape[1]).reshape(shape)
            start += numbers[i, j].size
        return numbers

    def __len__(self) -> int:
        return sum(numbers.size for numbers in self._numbers.values())

    def panel(self, values: Array, across: int, up: int) -> Array:
        """One pair's part of a value for each cell, as an image: a row for each step of `up`."""
        if (up, across) in self._numbers:
            return np.asarray(values[self._numbers[up, across]])
        return np.asarray(values[self._numbers[across, up].T])

    def members(self, points: Array) -> Iterator[tuple[Array, Array]]:
        """For each pair, the rows of the points that fall in its window, and their cells."""
        steps = {}
        for column, edges in self.edges.items():
            x = points[:, column]
            step = np.minimum(np.searchsorted(edges, x, "right"), len(edges) - 1) - 1
            steps[column] = np.where(x <= edges[-1], step, -1)
        for (i, j), numbers in self._numbers.items():
            rows = np.flatnonzero((steps[i] >= 0) & (steps[j] >= 0))
            yield rows, numbers[steps[i][rows], steps[j][rows]]

    def best(self, points: Array, values: Array) -> Array:
        """For each cell, the row of the lowest value among its points, or -1 if it has none."""
        order = np.argsort(values, kind="stable")
        ranks = np.full(len(self), len(order))
        for rows, cells in self.members(points[order]):
            np.minimum.at(ranks, cells, rows)
        return np.asarray(np.append(order, -1)[ranks])

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """Each cell's lowest and highest corner. It spans the whole range of the hidden inputs."""
        lower, upper = np.zeros((len(self), self.dimension)), np.ones((len(self), self.dimension))
        for (i, j), numbers in self._numbers.items():
            for column, cells in ((i, numbers.T), (j, numbers)):
                edges = self.edges[column]
                margin = 1e-6 * np.diff(edges)
                lower[cells, column], upper[cells, column] = edges[:-1] + margin, edges[1:] - margin
        return lower, upper

    @cached_property
    def areas(self) -> Array:
        parts = (np.outer(np.diff(self.edges[i]), np.diff(self.edges[j])) for i, j in self._numbers)
        return np.concatenate([part.ravel() for part in parts])

    @cached_property
    def neighbours(self) -> Array:
        """Four for each cell. At an edge, a cell is its own neighbour."""
        found = np.empty((len(self), 4), int)
        for numbers in self._numbers.values():
            padded = np.pad(numbers, 1, mode="edge")
            sides = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
            found[numbers] = np.stack(sides, axis=-1)
        return found

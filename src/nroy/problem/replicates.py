"""Runs that share a level and their inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array, row_groups
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

_ROUNDING = 1e-9  # a relative gap between results that is no sign of noise
_DIGITS = 10  # of a unit coordinate, to which the inputs of replicates agree


@dataclass(frozen=True, eq=False)
class Replicates:
    """A point is a level with a value for every input. Points are in the order of their runs."""

    runs: RunTable
    first: Array  # the first run at each point
    point: Array  # of each run

    @classmethod
    def of(cls, runs: RunTable) -> Self:
        return cls(runs, *row_groups(np.column_stack([runs.level, runs.unit.round(_DIGITS)])))

    @property
    def counts(self) -> Array:
        return np.bincount(self.point, minlength=len(self.first))

    @property
    def differ(self) -> bool:
        """Whether they show the simulator to be stochastic."""
        if len(self.first) == len(self.runs):
            return False
        y, starts = self.runs.y[np.argsort(self.point)], self.counts.cumsum() - self.counts
        least, most = np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)  # which skip NaN
        return bool((most - least > _ROUNDING * np.abs(most)).any())

    def means(self) -> RunTable:
        """A run for each point, named after the first. It has no sd."""
        y, points = self.runs.y, self.runs[self.first]
        totals, counts = np.zeros((2, *points.y.shape))
        np.add.at(totals, self.point, np.nan_to_num(y))
        np.add.at(counts, self.point, np.isfinite(y))
        missing = np.full(totals.shape, np.nan)
        means = np.divide(totals, counts, out=missing.copy(), where=counts > 0)
        return RunTable(points.ids, points.level, points.unit, means, missing, points.outputs)


def is_noisy(runs: RunTable, problem: Problem) -> bool:
    """Whether the user has said that the simulator is stochastic, or its replicates show it."""
    return any(map(problem.is_stochastic, problem.outputs)) or Replicates.of(runs).differ

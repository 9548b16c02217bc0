"""Which runs a finer cut learns from: those in and near the region."""

import os

import numpy as np

from nroy.arrays import Array
from nroy.matching.cut import Cut
from nroy.problem.run_table import RunTable

NEAR = float(os.environ.get("NEAR", 1.5))
"""Runs this near the region are used: about one and a half times the cutoff."""
FEWEST_NEAR, RUNS_PER_INPUT = 8, int(os.environ.get("RPI", 4))


def distances(cut: Cut, runs: RunTable) -> Array:
    """How far each run is from what a cut leaves: at most 1 inside, a third more per sd outside.

    A run that the cut was fitted to is placed by its cross-validated prediction. Its fitted value
    would select runs by their own noise.
    """
    points, excess = runs.unit[:, cut.space.free_columns], np.empty(len(runs))
    for tile in np.array_split(np.arange(len(runs)), 1 + len(runs) // 2000):
        predictions = cut.predictions(points[tile], runs.ids[tile].tolist())
        excess[tile] = cut.assess_predictions(points[tile], predictions).excess
    return np.asarray(1 + np.maximum(excess, -3) / 3)


def near(runs: RunTable, distance: Array, last: Cut | None) -> Array:
    """At each level, every run near the region, and the next nearest if those are few.

    Each regime of the `last` cut keeps enough runs to be told from the others.
    """
    chosen, inputs = np.zeros(len(runs), bool), runs.unit.shape[1]

    def take(rows: Array, fewest: int) -> None:
        if rows.any():
            chosen[rows & (distance <= max(NEAR, np.sort(distance[rows])[:fewest][-1]))] = True

    for level in np.unique(runs.level):
        take(runs.level == level, FEWEST_NEAR + RUNS_PER_INPUT * inputs)
    if last is not None and len(last.branches) > 1:
        for branch in last.branches:
            take(np.isin(runs.ids, branch.runs) & (runs.level == last.level), FEWEST_NEAR + inputs)
    return chosen

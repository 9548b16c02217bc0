"""Which runs a finer cut learns from: those in and near the region."""

import numpy as np
import scipy

from nroy.arrays import Array
from nroy.matching.cut import Cut
from nroy.matching.explored import SAME_SETTING, untried_controls
from nroy.problem.inputs import Space
from nroy.problem.replicates import Replicates
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem
from nroy.sampling.proposals import covariance

NEAR = 1.5
"""Runs this near the region are used: about one and a half times the cutoff."""
_CROWDED = 0.5  # of the spacing that as many points would have if they were uniform
_CLOSEST = 2 / 3  # the share of the runs that `closest` keeps
_MOST_PROBES = 256
_AT_A_TIME = 2000  # runs, of which every pair is compared
FEWEST_NEAR, RUNS_PER_INPUT = 8, 4
"""A finer cut learns from at least so many runs of each level, and so many more per input."""


def _by_point(runs: RunTable) -> tuple[Array, Array]:
    """The rows that stand for the others, and for each run, which of those stands for it."""
    replicates, every = Replicates.of(runs), np.arange(len(runs))
    return (replicates.first, replicates.point) if replicates.differ else (every, every)


def distances(cut: Cut, runs: RunTable) -> Array:
    """How far each run is from what a cut leaves: at most 1 inside, a third more per sd outside.

    A run that the cut was fitted to is placed by its cross-validated prediction. Its fitted value
    would select runs by their own noise.
    """
    first, point = _by_point(runs)
    runs = runs[first]
    points, excess = runs.unit[:, cut.space.free_columns], np.empty(len(runs))
    for tile in np.array_split(np.arange(len(runs)), 1 + len(runs) // _AT_A_TIME):
        predictions = cut.predictions(points[tile], runs.ids[tile].tolist())
        excess[tile] = cut.assess_predictions(points[tile], predictions).excess
    return np.asarray(1 + np.maximum(excess, -3) / 3)[point]


def near(runs: RunTable, distance: Array, last: Cut | None) -> Array:
    """At each level, every run near the region, and the next nearest if those are few.

    Each regime of the `last` cut keeps enough runs to be told from the others.
    """
    chosen, inputs, point = np.zeros(len(runs), bool), runs.unit.shape[1], _by_point(runs)[1]

    def take(rows: Array, fewest: int) -> None:
        if rows.any():
            each = distance[rows][np.unique(point[rows], return_index=True)[1]]
            chosen[rows & (distance <= max(NEAR, np.sort(each)[:fewest][-1]))] = True

    for level in np.unique(runs.level):
        take(runs.level == level, FEWEST_NEAR + RUNS_PER_INPUT * inputs)
    if last is not None and len(last.branches) > 1:
        for _, own in last.emulator.regimes:
            take(
                runs.among(np.array(last.runs)[own].tolist()) & (runs.level == last.level),
                FEWEST_NEAR + inputs,
            )
    return np.isin(point, point[chosen])


def closest(runs: RunTable, probes: Array, space: Space) -> RunTable:
    """At each level, the two thirds that lie closest to the region which `probes` sample.

    An isolated run is never ruled out by its cross-validated prediction, and so counts as `near`
    however far away it is. A few such runs keep an emulator from resolving the region.
    """
    columns, chosen = space.free.domain.columns, np.zeros(len(runs), bool)
    probes, points = probes[:_MOST_PROBES, columns], runs.unit[:, space.free_columns][:, columns]
    if len(probes) <= 2 * probes.shape[1]:
        return runs
    whiten = np.linalg.inv(np.linalg.cholesky(covariance(probes))).T
    apart = scipy.spatial.KDTree(probes @ whiten).query(points @ whiten)[0]
    fewest = FEWEST_NEAR + RUNS_PER_INPUT * runs.unit.shape[1]
    for level in np.unique(runs.level):
        rows = runs.level == level
        distinct = np.unique(apart[rows])
        chosen |= rows & (apart <= distinct[: max(fewest, int(_CLOSEST * len(distinct)))][-1])
    return runs[chosen]


def neighbours(runs: RunTable, probes: Array, space: Space) -> RunTable:
    """At each level, the nearest run to each of the `probes`."""
    kept, points = np.zeros(len(runs), bool), runs.unit[:, space.free_columns]
    for level in np.unique(runs.level[~runs.failed]):
        rows = np.flatnonzero((runs.level == level) & ~runs.failed)
        kept[rows[scipy.spatial.KDTree(points[rows]).query(probes)[1]]] = True
    return runs[kept]


def with_observed_settings(chosen: RunTable, runs: RunTable, problem: Problem) -> RunTable:
    """`chosen`, and those of the `runs` that show a control whose effect the chosen cannot.

    An emulator that had seen only one setting would predict the others as if they were the same.
    """
    space, kept = problem.space, runs.among(chosen.ids)
    for output in problem.observations.outputs if space.controls else ():
        known = np.isfinite(runs.column(output))
        if not len(tried := runs.unit[known & kept]):
            continue
        for control in untried_controls(problem, output, tried):
            column = space.names.index(control)
            apart = np.abs(runs.unit[:, column, None] - np.unique(tried[:, column])).min(axis=1)
            kept |= known & (apart > SAME_SETTING)
    return chosen if kept.sum() == len(chosen) else runs[kept]


def spread_out(runs: RunTable, probes: Array, space: Space) -> RunTable:
    """Less the runs that crowd an earlier one of their level, at the scale that `probes` sample.

    A tight cluster would set the emulator's lengths and vouch for its variance, though it says
    little of the rest of the domain.
    """
    every, (first, point) = runs, _by_point(runs)
    runs = runs[first]
    scale, kept = np.maximum(probes.std(axis=0), 1e-12), np.ones(len(runs), bool)
    points = runs.unit * 1e3  # runs at different settings of the controls never crowd
    points[:, space.free_columns] = runs.unit[:, space.free_columns] / scale
    for level in np.unique(runs.level):
        rows = np.flatnonzero(runs.level == level)
        if len(probes) > 2 and 2 < len(rows) <= _AT_A_TIME:
            apart = scipy.spatial.distance.cdist(points[rows], points[rows])
            crowded = (apart < _CROWDED * _spacing(probes / scale, len(rows))) & (apart > 0)
            for k in np.flatnonzero(np.tril(crowded).any(axis=1)):
                kept[rows[k]] = not (crowded[k, :k] & kept[rows[:k]]).any()
    return every[kept[point]]


def _spacing(probes: Array, count: int) -> float:
    """The median distance to the nearest neighbour among `count` points like these."""
    even = probes[:count]
    nearest = np.median(scipy.spatial.KDTree(even).query(even, 2)[0][:, 1])
    return float(nearest * (len(even) / count) ** (1 / probes.shape[1]))

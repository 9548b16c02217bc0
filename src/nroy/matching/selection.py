"""Which runs a wave learns from: those in and near the region, less any that blew up."""

import numpy as np

from nroy.arrays import Array
from nroy.emulation.blow_ups import blown_up
from nroy.emulation.transforms import TRANSFORMS
from nroy.matching.region import Region
from nroy.matching.wave import Wave
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

NEAR = 2.0
"""Runs this near the region are used: about twice the cutoff."""

RUNS_PER_INPUT = 20


def blow_ups(runs: RunTable, problem: Problem) -> Array:
    """Which values have blown up. One that lies towards its observation may be the very match."""
    y = np.full(runs.y.shape, np.nan)
    for column, name in enumerate(runs.outputs):
        finite = np.isfinite(runs.y[:, column])
        transform = TRANSFORMS[problem.outputs[name].transform]
        y[finite, column] = transform.forward(runs.y[finite, column])
    blown = blown_up(y, runs.level)
    observed = problem.observations.direct_values()
    for row, column in np.argwhere(blown):
        if (value := observed.get(runs.outputs[column])) is not None:
            usual = np.nanmedian(runs.y[:, column])
            blown[row, column] = (value - usual) / (runs.y[row, column] - usual) < 0.01
    return blown


def distances(region: Region, runs: RunTable, points: Array) -> Array:
    """How far each run is from the region: at most 1 inside, and a third more per sd outside.

    A run that a wave was fitted to is placed by its cross-validated prediction. Its fitted value
    would select runs by their own noise.
    """

    def excess_in(number: int, wave: Wave) -> Array:
        rows = {run: row for row, run in enumerate(wave.runs)}
        sources = np.array([rows.get(run, -1) for run in runs.ids])
        excess = np.empty(len(runs))
        for tile in np.array_split(np.arange(len(runs)), 1 + len(runs) // 2000):
            features = (wave.features(c, points[tile]) for c in range(len(wave.quantities)))
            predictions = [e.predict_unseen(x, wave.level, sources[tile]) for e, x in features]
            excess[tile] = wave.assess_predictions(points[tile], predictions).excess
        return excess

    return 1 + np.maximum(region.combined_excess(excess_in, len(runs)), -3) / 3


def near(runs: RunTable, distance: Array, inputs: int) -> Array:
    """At each level, every run near the region, and the next nearest if those are few."""
    chosen = np.zeros(len(runs), bool)
    for level in np.unique(runs.level):
        rows = runs.level == level
        ordered = np.sort(distance[rows])[: max(30, RUNS_PER_INPUT * inputs)]
        chosen |= rows & (distance <= max(NEAR, ordered[-1]))
    return chosen

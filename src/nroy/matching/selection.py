"""Which runs a wave learns from: those in and near the region, less any that blew up."""

import numpy as np

from nroy.arrays import Array
from nroy.emulators.blow_ups import blown_up
from nroy.emulators.transforms import TRANSFORMS
from nroy.errors import InputError, listing
from nroy.matching.region import Region
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

NEAR = 2.0
"""Runs this near the region are used: about twice the cutoff."""

RUNS_PER_INPUT = 20
FAR_OUTSIDE = 1.0
"""A run further than this many ranges outside the box is kept, but not fitted to."""


def usable(runs: RunTable, problem: Problem) -> tuple[RunTable, list[str]]:
    """The runs that emulators can learn from, smoothed as asked, and notes on the others."""
    runs, notes = runs[~runs.failed], []
    _require_transformable(runs, problem)
    far = ~problem.space.domain.contains(runs.unit, FAR_OUTSIDE)
    if far.any():
        notes.append(f"Left out {listing(runs.ids[far])}: far outside the declared ranges.")
    runs = runs[~far]
    blown = blow_ups(runs, problem)
    for row in np.flatnonzero(blown.any(axis=1)):
        column = blown[row].argmax()
        notes.append(
            f"Set aside run {runs.ids[row]}: it blew up, with {runs.outputs[column]} = "
            f"{runs.y[row, column]:.3g}."
        )
    runs = runs[blown.sum(axis=1) == 0].smoothed(problem)
    _require_transformable(runs, problem, " after smoothing")
    return runs, notes


def _require_transformable(runs: RunTable, problem: Problem, when: str = "") -> None:
    for name, spec in problem.outputs.items():
        values, transform = runs.column(name), TRANSFORMS[spec.transform]
        for row in np.flatnonzero(np.isfinite(values) & ~transform.takes(values))[:1]:
            raise InputError(
                f"Run {runs.ids[row]}: {name} is {values[row]:g}{when}, but its transform "
                f'"{spec.transform}" needs values {transform.needs}. Change the transform, '
                "or withdraw the run."
            )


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
    excess = np.full(len(runs), -np.inf)
    for cut in region.cuts:
        rows = {run: row for row, run in enumerate(cut.runs)}
        sources = np.array([rows.get(run, -1) for run in runs.ids])
        for tile in np.array_split(np.arange(len(runs)), 1 + len(runs) // 2000):
            predictions = [
                cut.emulator.predict_unseen(*cut.arguments(column, points[tile]), sources[tile])
                for column in range(len(cut.quantities))
            ]
            found = cut.assess_predictions(points[tile], predictions).excess
            excess[tile] = np.maximum(excess[tile], found)
    return np.asarray(1 + np.maximum(excess, -3) / 3)


def near(runs: RunTable, distance: Array, inputs: int) -> Array:
    """At each level, every run near the region, and the next nearest if those are few."""
    chosen = np.zeros(len(runs), bool)
    for level in np.unique(runs.level):
        rows = runs.level == level
        ordered = np.sort(distance[rows])[: max(30, RUNS_PER_INPUT * inputs)]
        chosen |= rows & (distance <= max(NEAR, ordered[-1]))
    return chosen

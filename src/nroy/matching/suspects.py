"""Runs that would spoil a fit, as far as that shows without one."""

from dataclasses import replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.blow_ups import blown_up, filled
from nroy.emulators.transforms import TRANSFORMS
from nroy.errors import InputError, listing
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

FAR_OUTSIDE = 1.0
"""A run further than this many ranges outside the box is kept, but not fitted to."""


def usable(runs: RunTable, problem: Problem) -> tuple[RunTable, dict[str, str]]:
    """The runs that emulators can learn from, and why each other is suspect."""
    runs, suspects = runs[~runs.failed], dict[str, str]()
    fills = filled(runs.y)
    for row in np.flatnonzero(fills.any(axis=1)):
        names, value = np.array(runs.outputs)[fills[row]], runs.y[row, fills[row].argmax()]
        suspects[runs.ids[row]] = (
            f"{listing(names)} is {value:g}, which looks like a fill value, and is taken as "
            "missing. If it is one, list it as missing under [runs]."
        )
    runs = replace(runs, y=np.where(fills, np.nan, runs.y))
    runs = runs[~runs.failed]
    _require_transformable(runs, problem)
    far = ~problem.space.box.contains(runs.unit, FAR_OUTSIDE)
    suspects |= dict.fromkeys(
        runs.ids[far], "it is far outside the declared ranges. Check its units."
    )
    runs = runs[~far]
    blown = blow_ups(runs, problem)
    for row in np.flatnonzero(blown.any(axis=1)):
        column = blown[row].argmax()
        suspects[runs.ids[row]] = (
            f"it blew up, with {runs.outputs[column]} = {runs.y[row, column]:.3g}. "
            "Check it, and withdraw it."
        )
    return runs[blown.sum(axis=1) == 0], suspects


def _require_transformable(runs: RunTable, problem: Problem) -> None:
    for name, spec in problem.outputs.items():
        values, transform = runs.column(name), TRANSFORMS[spec.transform]
        for row in np.flatnonzero(np.isfinite(values) & ~transform.takes(values))[:1]:
            raise InputError(
                f"Run {runs.ids[row]}: {name} is {values[row]:g}, but its transform "
                f'"{spec.transform}" needs values {transform.needs}. Change the transform, '
                "or withdraw the run."
            )


def blow_ups(runs: RunTable, problem: Problem) -> Array:
    """Which values have blown up. One that lies towards its observation may be the very match."""
    blown = blown_up(runs.y, runs.level, [problem.outputs[name].transform for name in runs.outputs])
    observed = problem.observations.direct_values()
    for row, column in np.argwhere(blown):
        if (value := observed.get(runs.outputs[column])) is not None:
            usual = np.nanmedian(runs.y[:, column])
            blown[row, column] = (value - usual) / (runs.y[row, column] - usual) < 0.01
    return blown

"""Runs that would spoil a fit, as far as that shows without one."""

from dataclasses import replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.blow_ups import blown_up, filled, is_usual_fill
from nroy.emulators.transforms import TRANSFORMS
from nroy.errors import InputError, listing
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

FAR_OUTSIDE = 1.0
"""A run further than this many ranges outside the box is kept, but not fitted to."""
_TOWARDS = 0.01  # of the way to a far value: an observation at least so far along it lies that way


def usable(runs: RunTable, problem: Problem) -> tuple[RunTable, dict[str, str]]:
    """The runs that emulators can learn from, and why each other is suspect."""
    runs, suspects = runs[~runs.failed], dict[str, str]()
    fills = filled(runs.y)
    fills &= ~_may_match(runs, fills, problem)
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
    transforms = [problem.outputs[name].transform for name in runs.outputs]
    blown = blown_up(runs.y, runs.level, transforms)
    believed = _may_match(runs, blown, problem)
    blown &= ~believed
    for row in np.flatnonzero(blown.any(axis=1)):
        column = blown[row].argmax()
        value = f"{runs.outputs[column]} = {runs.y[row, column]:.3g}"
        suspects[runs.ids[row]] = (
            f"{value} looks like a blow-up, and is taken as missing. Check it."
            if believed[row].any()
            else f"it blew up, with {value}. Check it, and withdraw it."
        )
    runs = replace(runs, y=np.where(blown, np.nan, runs.y))
    return runs[np.asarray(believed.any(axis=1) | ~blown.any(axis=1))], suspects


def _require_transformable(runs: RunTable, problem: Problem) -> None:
    for name, spec in problem.outputs.items():
        values, transform = runs.column(name), TRANSFORMS[spec.transform]
        if (wrong := np.isfinite(values) & ~transform.takes(values)).any():
            row = wrong.argmax()
            raise InputError(
                f"Run {runs.ids[row]}: {name} is {values[row]:g}, but its transform "
                f'"{spec.transform}" needs values {transform.needs}. Change the transform, '
                "or withdraw the run."
            )


def _may_match(runs: RunTable, far: Array, problem: Problem) -> Array:
    """Which of the `far` values may be the very match, by any observation that they are part of.

    They do if the observation lies their way, or if they meet it and ordinary runs do not. A usual
    fill value must be close to what was observed, since it is beyond nearly any one limit.
    """
    found, seen = np.zeros_like(far), problem.observations
    if not far.any() or not len(seen):
        return found
    weights = seen.on_outputs(list(runs.outputs))
    typical = replace(runs, y=np.where(far, np.nan, runs.y)).typical_values()
    medians = np.array([typical.get(name, 0.0) for name in runs.outputs])
    least, most = seen.lower - 3 * seen.sd_below, seen.upper + 3 * seen.sd_above
    ordinary, bounded = weights @ medians, np.isfinite(most - least)
    nearest = np.clip(ordinary, least, most)
    needed = np.where(bounded, seen.centres, nearest) - ordinary
    for row in np.flatnonzero(far.any(axis=1)):
        own = weights @ np.where(np.isfinite(runs.y[row]), runs.y[row], medians)
        meets = (least <= own) & (own <= most) & (nearest != ordinary)
        towards = needed * np.sign(own - ordinary) > _TOWARDS * np.abs(own - ordinary)
        found[row] = far[row] & np.where(
            is_usual_fill(runs.y[row]),
            weights[meets & bounded].any(axis=0),
            weights[meets | towards].any(axis=0),
        )
    return found

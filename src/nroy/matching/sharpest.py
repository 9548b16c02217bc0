"""Choosing, output by output, between a finer cut's own emulator and that of the cut before it.

Runs near the match give a smooth output much the same value, and so hide its slopes. An emulator
of the whole box may know such an output far better.
"""

import numpy as np

from nroy.arrays import Array
from nroy.emulators.protocol import GroupEmulator
from nroy.matching.target import Target
from nroy.matching.variance import cutting_variance
from nroy.problem.run_table import RunTable

_VAST = 300.0  # the log sd of an output that cannot be used


def better_known(
    coarse: GroupEmulator, fine: GroupEmulator, runs: RunTable, level: int, probes: Array
) -> list[str]:
    """The outputs that `coarse` predicts more sharply at the `probes`.

    `runs` are the table that `fine` was given, which starts with that of `coarse`.
    """
    return [
        name
        for name in coarse.outputs
        if name in (*fine.outputs, *fine.unfitted)
        and _log_sd(coarse, name, runs, level, probes) < _log_sd(fine, name, runs, level, probes)
    ]


def is_sharper(
    coarse: GroupEmulator,
    fine: GroupEmulator,
    runs: RunTable,
    level: int,
    probes: Array,
    target: Target,
) -> bool:
    """Whether `coarse` leaves the smaller volume of outputs, each with its observation's error.

    So many outputs that both know well enough cannot outvote one that only `fine` resolves.
    """
    fixed = {
        target.observations.quantities[column].output: target.fixed[row, row]
        / target.observations.incidence[row, column] ** 2
        for column, row in target.direct_rows.items()
    }
    floors = np.log([fixed.get(name, 0.0) + 1e-300 for name in coarse.outputs])
    logs = [
        [_log_sd(one, name, runs, level, probes) for name in coarse.outputs]
        for one in (coarse, fine)
    ]
    volumes = np.logaddexp(2 * np.minimum(logs, _VAST), floors).sum(axis=1)
    return bool(volumes[0] < volumes[1])


def _log_sd(
    emulator: GroupEmulator, output: str, runs: RunTable, level: int, probes: Array
) -> float:
    """Its typical sd in the user's units, and more if its errors at the runs call for more."""
    if not emulator.reaches(output, level) or emulator.objection(output, level):
        return np.inf
    if emulator.is_constant(output):
        return np.inf
    cutting, transform = cutting_variance(emulator, output, level, runs), emulator.transform(output)
    prediction = emulator.predict(output, probes, level)
    down, up = transform.reach(prediction.mean, cutting(prediction, probes))
    rows = np.flatnonzero(np.isfinite(runs.column(output)) & (runs.level == level))
    y = runs.column(output)[rows]
    unseen = emulator.predict_unseen(output, runs.unit[rows], level, rows)
    if not transform.takes(y).all():
        return np.inf
    squares = (transform.forward(y) - unseen.mean) ** 2 / (
        cutting(unseen, runs.unit[rows]) + unseen.averaged + 1e-300
    )
    excess = max(1.0, squares.mean()) if len(rows) else 1.0
    return float(np.log(down + up + 1e-300).mean() + np.log(excess)) / 2

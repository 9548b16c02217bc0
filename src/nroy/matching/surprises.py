"""Outputs that only a few runs take near their observation, to the emulator's surprise.

That is how a narrow ridge or peak first shows. It may pass anywhere between the other runs, which
say nothing of it however well they are predicted, so such an output must rule nothing out.
"""

import numpy as np

from nroy.arrays import Array
from nroy.emulators.protocol import GroupEmulator
from nroy.matching.target import Target
from nroy.problem.run_table import RunTable

_FEWEST_RUNS = 12  # at a level, for its median to be typical
_FEW = 40  # with more runs near the observation, the predictive distribution has their measure
_NEAR = 0.5  # of the way from the median run to the nearest value that would match
_STRAYING = 3.0  # times as far as nine runs in ten, which counts as near too: a peak's flank
_FORESEEN = 1 / 3  # of the way from the median run to a run's own value
_SURPRISED = 1 / 3  # the share of the near runs that must be unforeseen
_REASON = "only a few runs come near its observation, and the others do not predict them"


def unforeseen(
    emulator: GroupEmulator, runs: RunTable, target: Target, inside: Array
) -> dict[str, str]:
    """Why each such output is set aside.

    `runs` start with the emulator's table, and `inside` says which lie where it is to cut.
    """
    if len(emulator.regimes) > 1:
        return {}
    reasons = {}
    for column, row in target.direct_rows.items():
        name = target.observations.quantities[column].output
        if name not in emulator.outputs or not len(rows := _telling(emulator, name, runs)):
            continue
        y = runs.column(name)[rows]
        middle = float(np.median(y))
        near = rows[_are_near(y - middle, target.matching_values(row) - middle) & inside[rows]]
        if _is_surprised(emulator, name, runs, near, middle):
            reasons[name] = _REASON
    return reasons


def _telling(emulator: GroupEmulator, output: str, runs: RunTable) -> Array:
    """The rows of the highest emulated level that has enough values of the output, if any has."""
    known = np.isfinite(runs.column(output))
    for level in reversed(np.unique(runs.level).tolist()):
        rows = np.flatnonzero(known & (runs.level == level))
        if len(rows) >= _FEWEST_RUNS and emulator.reaches(output, level):
            return rows
    return np.empty(0, int)


def _are_near(y: Array, matching: Array) -> Array:
    """`matching` has the least and the most value that match. All are less the runs' median."""
    way, usual = np.clip(0.0, *matching), np.quantile(np.abs(y), 0.9)
    return np.asarray(np.sign(way) * y > min(_NEAR * abs(way), _STRAYING * usual))


def _is_surprised(
    emulator: GroupEmulator, output: str, runs: RunTable, near: Array, middle: float
) -> bool:
    """By the rows `near`, which are of one level, whose median is `middle`."""
    if not 0 < len(near) <= _FEW:
        return False
    unseen = emulator.predict_unseen(output, runs.unit[near], int(runs.level[near[0]]), near)
    if unseen.scatter.any():  # a noisy run may come near by chance
        return False
    predicted = emulator.transform(output).backward(unseen.mean)
    foreseen = (predicted - middle) / (runs.column(output)[near] - middle)
    return bool(np.mean(foreseen < _FORESEEN) >= _SURPRISED)

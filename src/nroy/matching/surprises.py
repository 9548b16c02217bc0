"""What the few runs that come near an observation say of its emulator.

They alone test it where a mistake loses a match, and in a test of all the runs they hardly count.
A narrow ridge or peak first shows as such runs that the others do not predict. It may pass anywhere
between those others, so its output must rule nothing out. Later they are predicted, but too few
to show how the peak differs from its background, and the variance needs a floor.
"""

from dataclasses import dataclass, field

import numpy as np

from nroy.arrays import Array
from nroy.emulators.protocol import GroupEmulator
from nroy.emulators.student import MEDIAN_SIZE
from nroy.emulators.transforms import Transform
from nroy.matching.target import Target
from nroy.problem.run_table import RunTable

_FEWEST_RUNS = 12  # at a level, for its median to be typical
_FEW = 40  # with more runs near the observation, the predictive distribution has their measure
_NEAR = 0.5  # of the way from the median run to the nearest value that would match
_STRAYING = 3.0  # times as far as nine runs in ten, which counts as near too: a peak's flank
_FORESEEN = 1 / 3  # of the way from the median run to a run's own value
_SURPRISED = 1 / 3  # the share of the near runs that must be unforeseen
_UNCONFIRMED = 3.0  # times the near runs' error: what they cannot show to be absent
_UNFORESEEN = "only a few runs come near its observation, and the others do not predict them"
_OFF_THE_SCALE = "a run near its observation has a value that its emulated scale cannot take"


@dataclass(frozen=True)
class Surprises:
    """By output: why it is set aside, or else any least variance on its emulated scale."""

    reasons: dict[str, str] = field(default_factory=dict)
    floors: dict[str, float] = field(default_factory=dict)


def surprises(
    emulator: GroupEmulator, runs: RunTable, target: Target, inside: Array, level: int
) -> Surprises:
    """`runs` start with the emulator's table, and `inside` says which lie where it is to cut."""
    found = Surprises()
    if len(emulator.regimes) > 1:
        return found
    for column, row in target.direct_rows.items():
        name = target.observations.quantities[column].output
        if name not in emulator.outputs or not len(rows := _telling(emulator, name, runs)):
            continue
        y, own_level = runs.column(name), int(runs.level[rows[0]])
        middle = float(np.median(y[rows]))
        near = rows[_are_near(y[rows] - middle, target.matching_values(row) - middle)]
        if not 0 < len(near := near[inside[near]]) <= _FEW:
            continue
        unseen = emulator.predict_unseen(name, runs.unit[near], own_level, near)
        if unseen.scatter.any():  # a noisy run may come near by chance
            continue
        transform = emulator.transform(name)
        foreseen = (transform.backward(unseen.mean) - middle) / (y[near] - middle)
        if np.mean(foreseen < _FORESEEN) >= _SURPRISED:
            found.reasons[name] = _UNFORESEEN
        elif not transform.takes(y[near]).all():
            found.reasons[name] = _OFF_THE_SCALE
        elif own_level <= level and emulator.reaches(name, level):
            errors = transform.forward(y[near]) - unseen.mean
            aim = np.clip(middle, *target.matching_values(row))
            sd = _least_sd(transform, y[rows], aim, errors)
            sd *= emulator.inheritance(name, own_level, level)
            found.floors[name] = max(sd**2, found.floors.get(name, 0.0))
    return found


def _least_sd(transform: Transform, y: Array, aim: float, errors: Array) -> float:
    """On the emulated scale, if the value to `aim` at stands out from the runs even there.

    It is then a feature on a background. The emulator takes the background's rise and fall to
    carry over to the feature, which only runs on the feature that it predicts well can confirm.
    """
    y = np.append(y, aim)
    if not transform.takes(y).all():
        return 0.0
    scaled = transform.forward(y)
    apart = np.abs(scaled - np.median(scaled))
    background = float(np.median(apart)) / MEDIAN_SIZE
    if apart[-1] < _STRAYING * background:
        return 0.0
    return min(background, _UNCONFIRMED * float(np.sqrt(np.mean(errors**2))))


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

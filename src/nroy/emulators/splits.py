"""Looking for a jump in the runs: a gap in one output that parts them into two regimes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array
from nroy.emulators.protocol import Ensemble

FEWEST_IN_A_REGIME = 5
_BESIDE = 4  # values on each side, whose spacing a gap is set against
_TIMES_THE_SPACING = 8.0
_OF_THE_RANGE = 0.1
_MOST_TRIED = 2


@dataclass(frozen=True, eq=False)
class Split:
    output: str
    upper: Array  # whether each run lies above the gap; NaN where it lacks the output
    width: float  # of the gap
    clarity: float


def splits(ensemble: Ensemble) -> list[Split]:
    """The clearest few gaps among the runs at the matched level.

    What looks like a jump may be a steep slope that no run has yet landed on. So a gap is passed
    over if the observation lies in it, and where there are observations, if its output has none.
    """
    problem, runs = ensemble.problem, ensemble.runs
    observed, found = problem.observations.direct_ranges, []
    for name in ensemble.outputs:
        y = runs.column(name)
        if name in observed or not len(problem.observations):
            for low, high, clarity in _gaps(
                y[np.isfinite(y) & (runs.level == problem.matched_level)]
            ):
                if not any(low < least and most < high for least, most in observed.get(name, ())):
                    upper = np.where(np.isfinite(y), y > (low + high) / 2, np.nan)
                    found.append(Split(name, upper, high - low, clarity))
    distinct = {one.upper.tobytes(): one for one in sorted(found, key=lambda one: one.clarity)}
    return sorted(distinct.values(), key=lambda one: -one.clarity)[:_MOST_TRIED]


def _gaps(y: Array) -> Iterator[tuple[float, float, float]]:
    """The widest, with its ends and its width in units of the spacing beside it, if it is clear."""
    y, edge = np.sort(y), FEWEST_IN_A_REGIME
    if len(y) >= 2 * edge and y[-1] > y[0]:
        place = edge - 1 + int(np.diff(y)[edge - 1 : len(y) - edge].argmax())
        width = y[place + 1] - y[place]
        spacing = (y[place + 1 + _BESIDE] - y[place - _BESIDE] - width) / (2 * _BESIDE)
        if width > max(_TIMES_THE_SPACING * spacing, _OF_THE_RANGE * (y[-1] - y[0])):
            yield y[place], y[place + 1], width / (spacing + 1e-3 * width)

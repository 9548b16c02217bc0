"""Looking for a jump in the runs: a gap in one output that parts them into two regimes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nroy.arrays import Array
from nroy.emulators.protocol import Ensemble
from nroy.problem.replicates import Replicates

FEWEST_IN_A_REGIME = 5
_BESIDE = 4  # values on each side, whose spacing a gap is set against
_TIMES_THE_SPACING, _OF_THE_RANGE = 8.0, 0.1  # a gap is wider than both
_MOST_TRIED = 2  # gaps, since each costs further fits


class _Emptiness(NamedTuple):
    """How empty a gap must be."""

    most_within: float  # the share of the runs that may lie in it
    for_each: float  # spacings by which it must be wider, for each of them
    further: int  # values on each side that measure the spacing, for each of them


_CLEAR, _FAINT = _Emptiness(0.05, 8.0, 0), _Emptiness(0.1, 2.5, 1)


@dataclass(frozen=True, eq=False)
class Split:
    output: str
    side: Array  # of each run: -1 below the gap, 1 above it, and 0 within it or with no value
    width: float  # of the gap
    clarity: tuple[bool, float]  # whether it is clear, and its width in spacings


def splits(ensemble: Ensemble) -> list[Split]:
    """The clearest few gaps among the runs at the matched level.

    What looks like a jump may be a steep slope that no run has yet landed on. So a gap is passed
    over if the observation lies in it, and where there are observations, if its output has none.
    """
    problem, runs, replicates = ensemble.problem, ensemble.runs, Replicates.of(ensemble.runs)
    point = np.arange(len(runs))
    if replicates.differ:
        runs, point = replicates.means(), replicates.point
    observed, found = problem.observations.direct_ranges, []
    for name in ensemble.outputs:
        if name not in observed and len(problem.observations):
            continue
        y = runs.column(name)
        values = y[np.isfinite(y) & (runs.level == problem.matched_level)]
        clear = _gap(values, _CLEAR)
        if gap := clear or _gap(values, _FAINT):
            low, high, spacings = gap
            in_the_way = _lies_within if clear else _reaches_into
            if not any(in_the_way(*ends, low, high) for ends in observed.get(name, ())):
                side = (y >= high).astype(int) - (y <= low)
                found.append(Split(name, side[point], high - low, (bool(clear), spacings)))
    # Outputs that jump together part the runs alike, and the clearest stands for them all.
    distinct = {
        (one.side * one.side[np.abs(one.side).argmax()]).tobytes(): one
        for one in sorted(found, key=lambda one: one.clarity)
    }
    return sorted(distinct.values(), key=lambda one: one.clarity, reverse=True)[:_MOST_TRIED]


def _lies_within(least: float, most: float, low: float, high: float) -> bool:
    return low < least and most < high


def _reaches_into(least: float, most: float, low: float, high: float) -> bool:
    """With its own width again on each side, which for a value takes 1 sd to 3.

    The runs in a faint gap belong to no regime, so one that ended at the match would lose some.
    """
    width = most - least
    return low < most + width and least - width < high


def _gap(y: Array, emptiness: _Emptiness) -> tuple[float, float, float] | None:
    """The widest, with its ends and its width in units of the spacing beside it, if it counts.

    A few runs may lie within it: those that the simulator caught on their way across, or more
    if the jump fades into a steep slope in some part of the box.
    """
    y, edge = np.sort(y), FEWEST_IN_A_REGIME
    found = None
    for within in range(1 + int(emptiness.most_within * len(y)) if len(y) else 0):
        widths = (y[within + 1 :] - y[: -within - 1])[edge - 1 : len(y) - edge - within]
        if not len(widths):
            break
        low, width = edge - 1 + int(widths.argmax()), float(widths.max())
        high = low + within + 1
        beside = min(_BESIDE + emptiness.further * within, low, len(y) - 1 - high)
        spacing = (y[high + beside] - y[low - beside] - width) / (2 * beside) + 1e-3 * width
        least = (_TIMES_THE_SPACING + emptiness.for_each * within) * spacing
        counts = width > max(least, _OF_THE_RANGE * (y[-1] - y[0]))
        if counts and (found is None or width > found[1] - found[0] + _TIMES_THE_SPACING * spacing):
            found = y[low], y[high], width / spacing
    return found

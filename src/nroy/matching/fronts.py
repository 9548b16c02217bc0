"""An emulator is equally sure everywhere, but errs most on and beside a front.

A front is known by the values that lie on it, so the allowance for it is tabulated against the
emulator's mean, in bands that each hold as many runs. A cut then needs no gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nroy.arrays import Array, evenly
from nroy.emulators.protocol import GroupEmulator
from nroy.matching.target import Target
from nroy.matching.variance import CuttingVariance
from nroy.problem.run_table import RunTable

_FEWEST_RUNS, _MOST_RUNS = 8, 256  # at which slopes are taken
_SLOPES, _BANDS = 1024, 16
_STEP = 1e-4  # of the way from one run to another
_CONTRAST = (2.0, 4.0)  # the steepest band over the median one: no front, and surely one
_STEEPEST = 3.0  # the largest factor on an sd, for the slope alone
_STRAYS = 0.003  # the share of the runs that may lie beyond 3 sd


@dataclass(frozen=True, eq=False)
class Evidence:
    """The runs that show where an emulator's fronts are."""

    table: RunTable  # that it was given
    learned: RunTable  # those that it was fitted to
    unseen: RunTable  # others, beside what it is to cut

    def in_regime(self, rows: Array) -> "Evidence":
        """Nothing says in which regime an unseen run lies."""
        if rows.all():
            return self
        own = self.learned[self.learned.among(self.table.ids[rows])]
        return Evidence(self.table, own, self.unseen[:0])


def allowing_for_fronts(
    variance: CuttingVariance,
    emulator: GroupEmulator,
    output: str,
    level: int,
    runs: Evidence,
    target: Target | None,
) -> CuttingVariance:
    """Wider where the output is steep, and over the values by which any run was missed.

    Without a `target`, the observation may lie on either side of a miss.
    """
    if variance.released or emulator.is_constant(output) or len(runs.learned) < _FEWEST_RUNS:
        return variance
    means, slopes = _slopes(partial(emulator.mean, output, level=level), runs.learned.unit)
    contrast = np.interp(slopes.max() / (np.median(slopes) + 1e-300), _CONTRAST, (0, 1))
    factors = (slopes / (slopes.mean() + 1e-300)).clip(1, _STEEPEST) ** contrast
    misses = _misses(variance, emulator, output, level, runs)
    if target is not None:
        values = emulator.transform(output).backward(misses[:, :2])
        misses = misses[_towards_a_match(target, output, *values.T)]
    for predicted, actual, factor in misses:
        first, last = np.searchsorted(means, sorted((predicted, actual)))
        spanned = factors[max(first - 1, 0) : last + 1]
        np.maximum(spanned, factor, out=spanned)
    return replace(variance, fronts=(tuple(means.tolist()), tuple((factors**2).tolist())))


def _slopes(mean_at: Callable[[Array], Array], points: Array) -> tuple[Array, Array]:
    """Each band's mean, and the root mean square of its slopes along the lines between points."""
    points = points[evenly(len(points), _MOST_RUNS)]
    one, other = points[np.random.default_rng(0).integers(len(points), size=(2, _SLOPES))]
    start = np.arange(_SLOPES) % len(points)
    means = mean_at(points)[start]
    rises = mean_at(points[start] + _STEP * (one - other)) - means
    bands = np.argsort(means, kind="stable").reshape(_BANDS, -1)
    return means[bands].mean(axis=1), np.sqrt(np.mean(rises[bands] ** 2, axis=1))


def _misses(
    variance: CuttingVariance, emulator: GroupEmulator, output: str, level: int, runs: Evidence
) -> Array:
    """A row for each run beyond 3 sd: its prediction, its value, and the factor that covers it.

    A held-out run's sd is without the factor for heavy tails, which so comes on top: the heavier
    they are, the further the next miss may lie beyond the worst so far. An unseen run is a harder
    test already. Noisy outputs stray by chance, and have no misses.
    """
    transform, found = emulator.transform(output), [np.empty((0, 3))]
    if emulator.predict(output, runs.learned.unit[:1], level).scatter.any():
        return found[0]
    if held := emulator.held_out(output, level, runs.table.unit):
        errors = np.abs(held.standardised) / variance.margin
        found.append(np.c_[transform.forward(held.mean), transform.forward(held.actual), errors])
    y = runs.unseen.column(output)
    if (known := np.isfinite(y) & (runs.unseen.level == level) & transform.takes(y)).any():
        points, y = runs.unseen.unit[known], transform.forward(y[known])
        prediction = emulator.predict(output, points, level)
        sd = np.sqrt(replace(variance, rest=0.0)(prediction, points) + 1e-300)
        found.append(np.c_[prediction.mean, y, np.abs(y - prediction.mean) / sd])
    rows = np.vstack(found) / [1, 1, 3]
    rows = rows[np.argsort(-rows[:, 2])[int(_STRAYS * len(rows)) :]]
    return np.asarray(rows[rows[:, 2] > 1])


def _towards_a_match(target: Target, output: str, predicted: Array, actual: Array) -> Array:
    """Whether each error is of the sign that could lose a match. In a sum, either could."""
    found = np.zeros(len(predicted), bool)
    for row, columns in enumerate(target.columns):
        if output in target.observations.outputs_of(row):
            middle = target.matching_values(row).mean()
            found |= (len(columns) > 1) | (np.sign(middle - predicted) * (actual - predicted) > 0)
    return found

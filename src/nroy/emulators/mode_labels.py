"""Looking for two modes in a stochastic simulator's runs, and saying which each run is in.

Two smooth surfaces are fitted to one output, and each run goes to the nearer. They are modes if,
where both occur, far fewer runs lie midway between them than at either.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy
from scipy.special import bdtr

from nroy.arrays import Array, evenly, row_groups
from nroy.emulators.splits import FEWEST_IN_A_REGIME
from nroy.problem.inputs import Space
from nroy.problem.run_table import RunTable

_FEWEST_RUNS, _MOST_RUNS, _MOST_OUTPUTS = 20, 3000, 8
_COMPLETE = 0.9  # the share of each level's runs that an output must have, to label them
_ROUNDS, _NEIGHBOURS = 4, 12
_BAND = 1 / 6  # of the gap, on each side of a surface or of the middle
_VALLEY, _CHANCE = 0.4, 0.01  # the middle holds less than this share of either mode's runs
_UNPAIRED = 3  # runs of a mode that count, for each that has one of the other mode at its point
_STEPS = 4.0  # of a discrete output, that must lie between modes
_PENALTIES = (1e-6, 1e-3, 1e-1, 10.0)  # of the ridge, among which cross-validation chooses
_MOST_PAIRED = 6  # inputs, with which the surfaces still have products of pairs
_FACTORS = np.geomspace(1e-3, 1e3, 241)  # by which one level's output may exceed another's


@dataclass(frozen=True, eq=False)
class _Surfaces:
    """Of the lower and the upper mode, on the scale asinh(y / unit) if there is a unit."""

    coefficients: Array
    unit: float | None
    clarity: float  # minus the log of the chance of so deep a valley, were it only just one

    def place(self, basis: Array, y: Array) -> Array:
        """0 on the lower surface, and 1 on the upper."""
        return _place(_scaled(y, self.unit), *(self.coefficients @ basis.T))


def mode_labels(runs: RunTable, space: Space) -> Array | None:
    """-1 for each run in the lower mode, 1 in the upper, and 0 with no value. None for one mode.

    The modes of a run's outputs go together, so the output that shows them best labels the run.
    """
    x = space.features(runs.unit)
    x = (x - x.mean(axis=0)) / np.maximum(np.sqrt(3) * x.std(axis=0), 1e-12)
    main = np.bincount(runs.level[~runs.failed], minlength=1).argmax()
    found = [(_surfaces(x, y, runs.level == main), y) for y in _summaries(runs)]
    if not (clear := [(surfaces, y) for surfaces, y in found if surfaces]):
        return None
    surfaces, y = max(clear, key=lambda one: (one[0].unit is None, one[0].clarity))
    labels = np.zeros(len(runs), int)
    for level in np.unique(runs.level[np.isfinite(y)]):
        rows = (runs.level == level) & np.isfinite(y)
        own, basis = surfaces if level == main else _surfaces(x, y, rows), _basis(x[rows])[0]
        place = own.place(basis, y[rows]) if own else _rescaled(surfaces, basis, y[rows])
        labels[rows] = np.where(place > 0.5, 1, -1)
    return labels


def _summaries(runs: RunTable) -> Iterator[Array]:
    """Some outputs, and the sum of all: an outbreak may show in no one week as in their total."""
    made = ~runs.failed
    shares = [
        np.isfinite(runs.y[made & (runs.level == k)]).mean(axis=0)
        for k in np.unique(runs.level[made])
    ]
    y = runs.y[:, np.min(shares, axis=0) >= _COMPLETE] if shares else runs.y[:, :0]
    if y.size:
        if np.nanmax(np.abs(y)) > 1e100:  # their squares could overflow
            y = y / np.maximum(np.nanmax(np.abs(y), axis=0), 1e-300)
        y = y[:, np.nanstd(y, axis=0) > 0]
    columns = evenly(y.shape[1], _MOST_OUTPUTS)
    yield from y.T[columns]
    if y.shape[1] > 1:
        sds = np.nanstd(y, axis=0)
        yield (y / (1.0 if (np.nan_to_num(y) % 1 == 0).all() else sds)).sum(axis=1)


def _surfaces(x: Array, y: Array, chosen: Array) -> _Surfaces | None:
    """In the user's units if they show modes, and else on a scale that suits a broad upper one."""
    rows = np.flatnonzero(chosen & np.isfinite(y))
    if len(rows) > _MOST_RUNS:
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_RUNS])
    x, y = x[rows], y[rows]
    if len(rows) < _FEWEST_RUNS or not np.ptp(y):
        return None
    (basis, penalty), steps = _basis(x), np.diff(np.unique(y))
    step = steps.min() if len(steps) > 1 else 0.0
    first, point = row_groups(x)
    group = np.where(np.bincount(point)[point] > 1, point + 1, 0)
    near = (
        scipy.spatial.KDTree(x[first])
        .query(x[first], min(_NEIGHBOURS, len(first)))[1]
        .reshape(len(first), -1)
    )
    for unit in [None, max(step, y.max() / 100)][: 1 + (y.min() >= 0)]:
        t, found = _scaled(y, unit), []
        for residual in (t, t - _fitted(basis, penalty, t, np.ones(len(t), bool))[1]):
            fit = _two_surfaces(basis, penalty, t, residual > _threshold(residual), point)
            if fit is not None:
                coefficients, ends = fit
                place, raw = _place(t, *ends), ends if unit is None else unit * np.sinh(ends)
                apart = raw[1] - raw[0] > _STEPS * np.maximum(step, _outer_steps(y, *raw))
                counted = _mixed(place > 0.5, point, near) & apart
                found.append(
                    _Surfaces(coefficients, unit, _clarity(place[counted], group[counted]))
                )
        best = max(found, key=lambda one: one.clarity, default=None)
        if best and best.clarity > -np.log(_CHANCE):
            return best
    return None


def _outer_steps(y: Array, low: Array, high: Array) -> Array:
    """The larger step beside the one that lies midway between them, among values that runs share.

    The logarithm of a small count takes wide steps, of which the widest is no valley.
    """
    values, counts = np.unique(y, return_counts=True)
    steps = np.pad(np.diff(values) * (np.minimum(counts[1:], counts[:-1]) > 1), 2)
    midway = np.searchsorted(values, (low + high) / 2) + 1
    return np.asarray(np.maximum(steps[midway - 1], steps[midway + 1]))


def _two_surfaces(
    basis: Array, penalty: Array, t: Array, upper: Array, point: Array
) -> tuple[Array, Array] | None:
    """From a first guess at the upper mode's runs: the coefficients, and the values at each run."""
    for _ in range(_ROUNDS):
        if min(len(np.unique(point[side])) for side in (upper, ~upper)) < FEWEST_IN_A_REGIME:
            return None
        fits = [_fitted(basis, penalty, t, side) for side in (~upper, upper)]
        coefficients, ends = (np.array(part) for part in zip(*fits, strict=True))
        before, upper = upper, _place(t, *ends) > 0.5
        if (before == upper).all():
            break
    return coefficients, ends.clip(t.min(), t.max())


def _fitted(basis: Array, penalty: Array, t: Array, own: Array) -> tuple[Array, Array]:
    """A ridge regression on its `own` runs, each of which is then predicted as if left out."""
    terms, centre, best = basis[own], t[own].mean(), None
    gram = terms.T @ terms
    for strength in _PENALTIES:
        solved = np.linalg.solve(gram + np.diag(strength * penalty + 1e-9), terms.T)
        coefficients, leverage = solved @ (t[own] - centre), np.einsum("ij,ji->i", terms, solved)
        errors = (t[own] - centre - terms @ coefficients) / np.maximum(1 - leverage, 1e-6)
        if best is None or np.abs(errors).sum() < np.abs(best[1]).sum():
            best = coefficients, errors
    assert best is not None
    best[0][0] += centre
    values = basis @ best[0]
    values[own] = t[own] - best[1]
    return best[0], values


def _basis(x: Array) -> tuple[Array, Array]:
    """Polynomials, the constant first, and a penalty that rises with the degree of each."""
    width = x.shape[1]
    degrees = range(1, 1 + int(np.clip(12 // width, 1 + (width <= 20), 6)))
    terms = [(np.ones(len(x)), 0)] + [(column**k, k) for k in degrees for column in x.T]
    terms += [(a * b, 2) for a, b in combinations(x.T[: width * (width <= _MOST_PAIRED)], 2)]
    columns, orders = zip(*terms, strict=True)
    return np.column_stack(columns), np.array(orders, float) ** 4


def _threshold(values: Array) -> float:
    """The one that leaves the least variance within the two sides."""
    ordered, below = np.sort(values), np.arange(1, len(values))
    sums = np.cumsum(ordered - ordered.mean())[:-1]
    return float(ordered[(sums**2 / below / below[::-1]).argmax()])


def _mixed(upper: Array, point: Array, near: Array) -> Array:
    """Whether both modes occur among each run's replicates or, if it has none, on all sides."""
    counts, uppers = np.bincount(point), np.bincount(point, upper)
    around = uppers[near].sum(axis=1) / counts[near].sum(axis=1)
    mixed = np.where(counts > 1, (uppers > 0) & (uppers < counts), np.abs(around - 0.5) < 0.45)
    return np.asarray(mixed[point])


def _clarity(place: Array, group: Array) -> float:
    """Replicates share a `group`, and so do all the runs that have none.

    The modes must meet within groups: a wild run among many that agree is no second mode.
    """
    low, middle, high = (
        np.bincount(group, np.abs(place - centre) < _BAND) for centre in (0, 0.5, 1)
    )
    at_either = min(low.sum(), high.sum(), _UNPAIRED * np.minimum(low, high).sum())
    chance = bdtr(middle.sum(), int(middle.sum() + at_either), _VALLEY / (1 + _VALLEY))
    return float(-np.log(chance + 1e-300))


def _rescaled(surfaces: _Surfaces, basis: Array, y: Array) -> Array:
    """The places of a level with too few runs to show modes, times the factor that fits best."""
    places = np.array([surfaces.place(basis[:_MOST_RUNS], y[:_MOST_RUNS] * f) for f in _FACTORS])
    misfits = np.minimum(np.minimum(np.abs(places), np.abs(places - 1)), 0.5) ** 2
    cost = misfits.sum(axis=1) + 0.02 * np.log(_FACTORS) ** 2
    return surfaces.place(basis, y * _FACTORS[cost.argmin()])


def _scaled(y: Array, unit: float | None) -> Array:
    return y if unit is None else np.arcsinh(y / unit)


def _place(t: Array, low: Array, high: Array) -> Array:
    return np.asarray((t - low) / np.maximum(high - low, 1e-9 * np.abs(high) + 1e-100))

"""The hot path: which points pass a cut, at the least cost.

Means come from the compiled expansion and cost O(n) each. A variance costs O(n^2), so it is
computed only where its bounds, the cut's floor and ceiling, disagree on the verdict. A point is
dropped at the first observation that rules it out.
"""

import numpy as np

from nroy.arrays import Array
from nroy.matching.cut import POSSIBLE, Cut
from nroy.matching.variance import squared_radius


def passes(cut: Cut, points: Array, slack: float = 0.0) -> Array:
    """Whether `cut.assess(points).excess <= slack`."""
    if not cut.rules.cutoffs:
        return np.ones(len(points), bool)
    if cut.occasions:
        return np.asarray(np.all([passes(one, points, slack) for _, one in cut.occasions], axis=0))
    passed = ~cut.judges(points)
    if len(cut.branches) > 1:
        for branch, impossible in zip(cut.branches, cut.regime_excess(points), strict=True):
            rows = np.flatnonzero(~passed & (impossible <= slack))
            passed[rows] = passes(branch, points[rows], slack)
            doubted = rows[passed[rows] & (impossible[rows] > -POSSIBLE)]
            if len(doubted) and not cut.emulator.has_modes:
                own = branch.assess(points[doubted]).excess
                passed[doubted] = cut.with_doubt(own, impossible[doubted]) <= slack
        return passed
    sweep = _Sweep(cut, points, slack)
    sweep.keep(~passed)
    sweep.screen()
    sweep.settle()
    if sweep.multivariate is not None and len(sweep.alive):
        sweep.keep(cut.assess(sweep.points).excess <= slack)
    passed[sweep.alive] = True
    return passed


def _most_variances(cut: Cut, row: int, squared_radii: Array) -> list[Array]:
    """The variances that give a lower bound on an observation's implausibility."""
    columns = cut.target.columns[row]
    return [cut.variance(c).most(squared_radii if len(columns) == 1 else None) for c in columns]


def sole_limit(cut: Cut, row: int, slack: float) -> float:
    """The implausibility beyond which one observation rules a point out, whatever the others say.

    The multivariate rule has one too, since r^T V^-1 r >= I_i^2.
    """
    limit, joint = cut.rules.ranked(slack).get(1, np.inf), cut.rules.multivariate(slack)
    if joint is None or cut.target.observations.is_interval[row]:
        return limit
    return min(limit, joint * (1 + 1e-9))  # so that rounding never rules out what `assess` keeps


def fails_alone(cut: Cut, row: int, points: Array) -> Array:
    """Whether that observation is beyond its `sole_limit`, for a cut with one regime."""
    return np.asarray(_implausibilities(cut, row, points) > sole_limit(cut, row, 0.0))


def _implausibilities(cut: Cut, row: int, points: Array) -> Array:
    predictions = {column: cut.predict(column, points) for column in cut.target.columns[row]}
    variances = [cut.variance(column)(one, points) for column, one in predictions.items()]
    return cut.comparer.implausibility(row, [one.mean for one in predictions.values()], variances)


class _Sweep:
    """The points not yet ruled out, with the means computed for them so far."""

    def __init__(self, cut: Cut, points: Array, slack: float) -> None:
        self.cut, self.points, self.size = cut, points, len(points)
        self.slack, self.limits = slack, cut.rules.ranked(slack)
        self.multivariate = cut.rules.multivariate(slack)
        self.alive = np.arange(len(points))
        self._means: dict[int, Array] = {}

    def keep(self, kept: Array) -> None:
        if not kept.all():
            rows = np.flatnonzero(kept)
            self.alive, self.points = self.alive[rows], self.points.take(rows, axis=0)

    def mean(self, column: int) -> Array:
        if column in self._means:
            return self._means[column][self.alive]
        mean = self.cut.mean(column, self.points)
        self._means[column] = np.empty(self.size)
        self._means[column][self.alive] = mean
        return mean

    def screen(self) -> None:
        """Drop what fails even with every variance at its ceiling."""
        cut, counts = self.cut, self._counts()
        radii = np.zeros(self.size)
        if any(variance.envelope for variance in cut.variances[0].values()):
            radii[self.alive] = squared_radius(self.points)
        for row in cut.order[: cut.screened]:
            if not len(self.alive):
                return
            columns = cut.target.columns[row]
            ceilings = _most_variances(cut, row, radii[self.alive])
            least = cut.comparer.implausibility(row, [self.mean(c) for c in columns], ceilings)
            self.keep(self._within(row, least, counts))

    def settle(self) -> None:
        """Compute the variances that can still change a verdict."""
        cut, counts = self.cut, self._counts()
        for row in cut.order:
            if not len(self.alive):
                return
            if len(doubtful := np.flatnonzero(self._in_doubt(row))):
                values = np.zeros(len(self.alive))
                values[doubtful] = _implausibilities(cut, row, self.points[doubtful])
                self.keep(self._within(row, values, counts))

    def _in_doubt(self, row: int) -> Array:
        """Whether the observation would be beyond any limit, were the variance at its least."""
        cut, columns = self.cut, self.cut.target.columns[row]
        lowest = min([*self.limits.values(), sole_limit(cut, row, self.slack)])
        means = [self.mean(column) for column in columns]
        # In a sum of outputs the errors may cancel, so its floor is zero.
        floors = [cut.variance(column).least * (len(columns) == 1) for column in columns]
        if len(columns) > 1 or floors[0] or row in cut.target.observations.not_normal:
            return np.asarray(cut.comparer.implausibility(row, means, floors) > lowest)
        low, high = cut.comparer.allowed(row, lowest)
        return np.asarray((means[0] <= low) | (means[0] >= high))

    def _counts(self) -> dict[int, Array]:
        """For the second and third maxima: each point's implausibilities over the limit so far."""
        return {rank: np.zeros(self.size, np.int8) for rank in self.limits if rank > 1}

    def _within(self, row: int, implausibilities: Array, counts: dict[int, Array]) -> Array:
        kept = implausibilities <= sole_limit(self.cut, row, self.slack)
        for rank, exceeded in counts.items():
            exceeded[self.alive] += implausibilities > self.limits[rank]
            kept &= exceeded[self.alive] < rank
        return kept

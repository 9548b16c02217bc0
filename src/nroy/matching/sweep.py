"""The hot path: which points pass a wave, at the least cost.

Means come from the compiled expansion and cost O(n) each. A variance costs O(n^2), so it is
computed only where its bounds, the wave's floor and ceiling, disagree on the verdict. A point is
dropped at the first observation that rules it out.
"""

import numpy as np

from nroy.arrays import Array
from nroy.matching.wave import Wave, remoteness


def passes(wave: Wave, points: Array, slack: float = 0.0) -> Array:
    """Whether `wave.assess(points).excess <= slack`."""
    if not wave.rules.cutoffs:
        return np.ones(len(points), bool)
    passed = ~wave.explored.contains(points)
    sweep = _Sweep(wave, points, slack)
    sweep.keep(~passed)
    sweep.screen()
    sweep.settle()
    if sweep.multivariate is not None and len(sweep.alive):
        sweep.keep(wave.assess(sweep.points).excess <= slack)
    passed[sweep.alive] = True
    return passed


class _Sweep:
    """The points not yet ruled out, with the means computed for them so far."""

    def __init__(self, wave: Wave, points: Array, slack: float) -> None:
        self.wave, self.points, self.size = wave, points, len(points)
        self.limits = wave.rules.ranked(slack)
        self.multivariate = wave.rules.multivariate(slack)
        self.alive = np.arange(len(points))
        self._means: dict[int, Array] = {}

    def keep(self, kept: Array) -> None:
        if not kept.all():
            rows = np.flatnonzero(kept)
            self.alive, self.points = self.alive[rows], self.points.take(rows, axis=0)

    def mean(self, column: int) -> Array:
        if column in self._means:
            return self._means[column][self.alive]
        emulator, x = self.wave.features(column, self.points)
        mean = emulator.mean(x, self.wave.level)
        self._means[column] = np.empty(self.size)
        self._means[column][self.alive] = mean
        return mean

    def screen(self) -> None:
        """Drop what fails even with every variance at its ceiling."""
        wave, counts = self.wave, self._counts()
        distances = np.zeros(self.size)
        if wave.envelopes:
            distances[self.alive] = remoteness(self.points)
        for row in wave.order[: wave.screened]:
            if not len(self.alive):
                return
            columns = wave.target.columns[row]
            ceilings = wave.most_variances(row, distances[self.alive])
            least = np.abs(wave.standardised(row, [self.mean(c) for c in columns], ceilings))
            self.keep(self._within(row, least, counts))

    def settle(self) -> None:
        """Compute the variances that can still change a verdict."""
        wave, counts = self.wave, self._counts()
        for row in wave.order:
            if not len(self.alive):
                return
            columns = wave.target.columns[row]
            means = [self.mean(column) for column in columns]
            # In a sum of outputs the errors may cancel, so its floor is zero.
            floors = [wave.bounds[column][0] * (len(columns) == 1) for column in columns]
            values = np.abs(wave.standardised(row, means, floors))
            doubtful = np.flatnonzero(values > min([*self.limits.values(), self._joint(row)]))
            if len(doubtful):
                points = self.points[doubtful]
                variances = [wave.cutting_variance(c, wave.predict(c, points)) for c in columns]
                exact = wave.standardised(row, [mean[doubtful] for mean in means], variances)
                values[doubtful] = np.abs(exact)
                self.keep(self._within(row, values, counts))

    def _counts(self) -> dict[int, Array]:
        """For the second and third maxima: each point's implausibilities over the limit so far."""
        return {rank: np.zeros(self.size, np.int8) for rank in self.limits if rank > 1}

    def _joint(self, row: int) -> float:
        """The limit that the multivariate rule puts on one observation: r^T V^-1 r >= I_i^2."""
        if self.multivariate is None or self.wave.target.observations.is_interval[row]:
            return np.inf
        return self.multivariate * (1 + 1e-9)

    def _within(self, row: int, implausibilities: Array, counts: dict[int, Array]) -> Array:
        kept = implausibilities <= min(self.limits.get(1, np.inf), self._joint(row))
        for rank, exceeded in counts.items():
            exceeded[self.alive] += implausibilities > self.limits[rank]
            kept &= exceeded[self.alive] < rank
        return kept

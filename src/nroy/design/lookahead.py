"""How much runs not yet made would reduce an emulator's variance. That needs no outputs."""

from collections.abc import Mapping

import numpy as np

from nroy.arrays import Array
from nroy.emulators.protocol import GroupEmulator
from nroy.numerics.adjustment import Adjustment, factorise

_UNFORESEEN = 0.1
"""A refit finds structure that today's emulator lacks: allow for this share of its variance,
and at least for its nugget."""
_NUGGETS = 10  # of which that share is one
_JITTER = 1e-8  # of the largest variance, as noise on every run


class Lookahead:
    """The adjusted covariance of reference points with candidate runs, as candidates are chosen.

    The first `references` of the `points` stand for the region at the matched level, and
    `candidates` gives the rows that may be run at each level. `made` gives those that have been,
    though the emulator has not seen them. `nearness` is a short-range correlation between all the
    rows, which stands for structure that is not yet resolved.
    """

    def __init__(
        self,
        emulator: GroupEmulator,
        output: str,
        points: Array,
        references: int,
        matched: int,
        candidates: Mapping[int, Array],
        made: Mapping[int, Array],
        nearness: Array,
    ) -> None:
        rows = [np.arange(references), *candidates.values(), *made.values()]
        level = np.repeat([matched, *candidates, *made], [len(r) for r in rows])
        every, cheapest = np.concatenate(rows), min(emulator.levels(output) or [0])
        usable = np.unique(level[level >= cheapest]).tolist()
        covariance = emulator.covariance(output, points[every], np.maximum(level, usable[0]))
        floor = _JITTER * np.abs(covariance.diagonal()).max() + 1e-300
        noise, unresolved = np.full(len(level), np.inf), np.zeros(max(usable) + 1)
        for k in usable:
            here = level == k
            prediction = emulator.predict(output, points[every[here]], k)
            noise[here] = prediction.scatter + prediction.inactive
            unexplained = _NUGGETS * (prediction.inactive.mean() + floor)
            unresolved[k] = _UNFORESEEN * max(covariance.diagonal()[here].mean(), unexplained)
        # What is unresolved at one level passes up to the next, as the level itself does.
        for k in usable:
            gains = np.zeros(len(level))
            for above in usable[usable.index(k) :]:
                gains[level == above] = gain = emulator.inheritance(output, k, above)
                if above > k:
                    unresolved[above] = max(unresolved[above] - unresolved[k] * gain**2, 0.0)
            covariance += unresolved[k] * np.outer(gains, gains) * nearness[np.ix_(every, every)]
        count = references + sum(map(len, candidates.values()))
        covariance = _adjusted(covariance, noise + floor, count)
        self._own = covariance[references:, references:]
        self._cross = covariance[:references, references:].copy()
        self._variance = np.maximum(self._own.diagonal(), 0.0)
        self._noise = (noise + floor)[references:count]
        self._updates = np.empty((0, len(self._noise)))
        self.remaining = np.maximum(covariance.diagonal()[:references], 1e-300)
        """The variance that the runs chosen so far leave at each reference."""

    def gains(self, weights: Array) -> Array:
        """The variance that each candidate would remove, as a weighted sum over the references."""
        squares = np.einsum("r,rc,rc->c", weights, self._cross, self._cross)
        return np.asarray(
            np.minimum(squares / (self._variance + self._noise), weights @ self.remaining)
        )

    def choose(self, candidate: int) -> None:
        """Adjust by that run: one step of a Cholesky factorisation."""
        root = np.sqrt(self._variance[candidate] + self._noise[candidate])
        update = (self._own[candidate] - self._updates[:, candidate] @ self._updates) / root
        resolved = self._cross[:, candidate] / root
        self._cross -= resolved[:, None] * update
        self._variance = np.maximum(self._variance - update**2, 0.0)
        self._updates = np.vstack([self._updates, update])
        self.remaining = np.maximum(self.remaining - resolved**2, 1e-9 * self.remaining)


def _adjusted(covariance: Array, noise: Array, count: int) -> Array:
    """Of the first `count` rows, by runs at the others. One with infinite noise tells nothing."""
    runs = count + np.flatnonzero(np.isfinite(noise[count:]))
    if not len(runs):
        return covariance[:count, :count]
    adjustment = Adjustment(factorise(covariance[np.ix_(runs, runs)] + np.diag(noise[runs])))
    whitened = adjustment.whiten(covariance[runs, :count])
    return np.asarray(covariance[:count, :count] - whitened.T @ whitened)

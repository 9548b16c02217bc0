"""How much runs not yet made would reduce an emulator's variance. That needs no outputs."""

from collections.abc import Mapping

import numpy as np

from nroy.arrays import Array
from nroy.emulation.output import OutputEmulator

_UNFORESEEN = 0.1
"""A refit finds structure that today's emulator lacks: allow for this share of its variance,
and at least for its nugget."""


class Lookahead:
    """The adjusted covariance of reference points with candidate runs, as candidates are chosen.

    Points are rows of x. The first `references` stand for the region at the matched level, and
    `candidates` gives the rows that may be run at each level. `nearness` is a short-range
    correlation between all the rows, which stands for structure that is not yet resolved.
    """

    def __init__(
        self,
        emulator: OutputEmulator,
        x: Array,
        references: int,
        matched: int,
        candidates: Mapping[int, Array],
        nearness: Array,
    ) -> None:
        levels = [matched, *candidates]
        rows = [np.arange(references), *candidates.values()]
        usable = sorted({level for level in levels if level >= emulator.cheapest})
        sites = [emulator.sites(x[r], max(k, usable[0])) for r, k in zip(rows, levels, strict=True)]
        whitened = np.hstack([emulator.top.whiten(site) for site in sites])
        covariance = np.block([[one.covariance(other) for other in sites] for one in sites])
        floor = 1e-10 * covariance.diagonal()
        covariance -= whitened.T @ whitened

        level = np.repeat(levels, [len(r) for r in rows])
        every = np.concatenate(rows)
        noise, unresolved = np.zeros(len(level)), np.zeros(max(usable) + 1)
        for k in usable:
            stage, here = emulator.stages[k], level == k
            scaled = emulator.scaling.x(x[every[here]])
            mean = stage.locate(scaled)[1]
            inactive = stage.inactive.at(scaled, mean)
            noise[here] = stage.stochastic.at(scaled, mean) + inactive
            unexplained = 10 * (inactive.mean() + floor[here].mean())
            unresolved[k] = _UNFORESEEN * max(covariance.diagonal()[here].mean(), unexplained)
        noise[level < emulator.cheapest] = np.inf

        # What is unresolved at one level passes up to the next, as the level itself does.
        for k in usable:
            gains = np.zeros(len(level))
            for above in usable[usable.index(k) :]:
                gains[level == above] = emulator.stages[above].gains[k - emulator.cheapest]
                if above > k:
                    passed = unresolved[k] * gains[level == above][0] ** 2
                    unresolved[above] = max(unresolved[above] - passed, 0.0)
            covariance += unresolved[k] * np.outer(gains, gains) * nearness[np.ix_(every, every)]

        self._own = covariance[references:, references:]
        self._cross = covariance[:references, references:].copy()
        self._variance = np.maximum(self._own.diagonal(), 0.0)
        self._noise = (noise + floor)[references:]
        self._updates = np.empty((0, len(self._noise)))
        self.start = max(float(covariance.diagonal()[:references].mean()), 1e-300)
        self.left = 1.0
        """The share of the references' mean variance that the runs chosen so far leave."""

    def gains(self) -> Array:
        """The share of the starting variance that each candidate would remove next."""
        squares = np.einsum("rc,rc->c", self._cross, self._cross) / len(self._cross)
        gains: Array = squares / (self._variance + self._noise) / self.start
        return np.minimum(gains, self.left)

    def choose(self, candidate: int) -> None:
        root = np.sqrt(self._variance[candidate] + self._noise[candidate])
        update = (self._own[candidate] - self._updates[:, candidate] @ self._updates) / root
        resolved = self._cross[:, candidate] / root
        self._cross -= resolved[:, None] * update
        self._variance = np.maximum(self._variance - update**2, 0.0)
        self._updates = np.vstack([self._updates, update])
        self.left = max(self.left - float(np.mean(resolved**2)) / self.start, 1e-9)

"""The posterior's density: prior times likelihood, within the waves' cutoffs raised by 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nroy.arrays import Array, Map
from nroy.inference.prior import Prior
from nroy.matching.region import Region

SLACK = 1.0  # on the cutoffs, so that they do not clip the posterior's tails
_FAR = 1e30  # the largest distance, since an infinite one means forbidden


@dataclass(frozen=True, eq=False)
class Density:
    """A function of the inputs that move, as `Prior` defines them."""

    prior: Prior
    log_likelihood: Callable[[Array], Array]
    region: Region
    mapper: Map = map

    @cached_property
    def support(self) -> Region:
        return self.region.relaxed(SLACK)

    def _log_prior(self, moving: Array) -> Array:
        inside = self.prior.domain.contains(moving)
        return np.where(inside, self.prior.log_density(np.clip(moving, 0, 1)), -np.inf)

    def __call__(self, moving: Array, needed: Array | float = -np.inf) -> Array:
        """The logarithm, whose integral over the whole box is the evidence.

        It is -inf wherever it is not above what is `needed`, which saves most tests of the support.
        """
        points, log = self.prior.complete(moving), self._log_prior(moving)
        possible = np.isfinite(log)
        log[possible] += self.log_likelihood(points[possible])
        possible = log > needed
        possible[possible] = self.support.admits(points[possible], self.mapper)
        return np.where(possible, log, -np.inf)

    def distance(self, moving: Array) -> Array:
        """How far the cutoffs must rise to admit each point. Infinite if the prior forbids it."""
        distance, allowed = np.full(len(moving), np.inf), np.isfinite(self._log_prior(moving))
        excess = self.region.excess(self.prior.complete(moving[allowed]), self.mapper)
        distance[allowed] = np.clip(excess - SLACK, -SLACK, _FAR)
        return distance

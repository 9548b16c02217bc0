"""The posterior's density: prior times likelihood, within the waves' cutoffs raised by 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nroy.arrays import Array, Map
from nroy.inference.prior import Prior
from nroy.matching.region import Region

SLACK = 1.0


@dataclass(frozen=True, eq=False)
class Density:
    prior: Prior
    log_likelihood: Callable[[Array], Array]
    region: Region
    mapper: Map = map

    @cached_property
    def support(self) -> Region:
        return self.region.relaxed(SLACK)

    def __call__(self, moving: Array) -> Array:
        """The logarithm, whose integral over the whole box is the evidence."""
        points, log = self.prior.complete(moving), self.prior.log_density(moving)
        possible = np.isfinite(log) & ((moving >= 0) & (moving <= 1)).all(axis=1)
        if self.region.waves and possible.any():
            possible[possible] = self.support.contains(points[possible], self.mapper, nearby=True)
        log[~possible] = -np.inf
        log[possible] += self.log_likelihood(points[possible])
        return log

    def distance(self, moving: Array) -> Array:
        """How far the cutoffs would have to rise to admit each point."""
        if not self.region.waves or not len(moving):
            return np.zeros(len(moving))
        excess = self.region.excess(self.prior.complete(moving), self.mapper)
        return np.asarray(np.clip(excess - SLACK, 0, 1e100))

"""Optical depth: the share of the hidden dimensions that survives behind each cell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array, Rng
from nroy.problem.domain import Domain
from nroy.report.projections.grid import Grid
from nroy.sampling.proposals import Mixture

_ROUNDS = (0.1, 0.15, 0.75)  # shares of the draws
_ENOUGH = 25  # points in a cell; with fewer, the pooling is repeated
_AIMED, _LARGE = 0.8, 0.2


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points of a region, each with the share of the domain that it stands for."""

    points: Array
    volumes: Array

    @classmethod
    def uniform(cls, points: Array, volume: float) -> Self:
        return cls(points, np.full(len(points), volume / max(len(points), 1)))

    def __len__(self) -> int:
        return len(self.points)

    def where(self, kept: Array) -> Self:
        return type(self)(self.points[kept], self.volumes[kept])

    def thinned(self, most: int) -> Self:
        step = max(1, -(-len(self) // most))
        return type(self)(self.points[::step], self.volumes[::step] * step)

    @property
    def volume(self) -> float:
        return float(self.volumes.sum())

    def depth(self, grid: Grid, whole: Array) -> Array:
        """The volume in each cell, over that of the `whole` domain there.

        To calm sampling noise, a cell is pooled with any neighbour that differs from it by no
        more than chance would explain.
        """
        total, variance, counts = np.zeros((3, len(grid)))
        for rows, cells in grid.members(self.points):
            for sums, power in ((counts, 0), (total, 1), (variance, 2)):
                sums += np.bincount(cells, self.volumes[rows] ** power, len(grid))
        typical = float(counts[counts > 0].mean()) if counts.any() else 1.0
        own = whole
        for _ in range(int(np.clip(_ENOUGH / typical, 1, 8))):
            beside, noise = total[grid.neighbours], variance[grid.neighbours] + variance[:, None]
            weights = 0.7 * ((beside - total[:, None]) ** 2 < 6 * noise)
            shares = 1 / (1 + weights.sum(axis=1))
            total = shares * (total + (weights * beside).sum(axis=1))
            whole = shares * (whole + (weights * whole[grid.neighbours]).sum(axis=1))
            variance = shares * (variance + (weights * variance[grid.neighbours]).sum(axis=1))
        own, whole = np.maximum([own, whole], 1e-300)
        least = 1 - max(0.0, 1 - self.volume) / own  # were all that is cut in that cell
        return np.asarray(np.clip(total / whole, least, 1.0))


def gather(contains: Callable[[Array], Array], near: Array, draws: int, rng: Rng) -> Cloud:
    """A region that has no samples, by adaptive importance sampling from points `near` it.

    Some draws always come from the whole box, which bounds the weights, and all do if the region
    is large. The last round's proposal is fixed before it is drawn from, so its volumes are
    unbiased.
    """
    dimension, near, volume = near.shape[1], rng.choice(near, 1000), 0.0
    for count in (int(share * draws) for share in _ROUNDS):
        spread = near + 0.15 * (near - rng.permutation(near))
        spread += (0.05 * near.std(axis=0) + 1e-6) * rng.standard_normal(near.shape)
        mixture = Mixture.fit(spread, 3, rng)
        aimed = int(_AIMED * count) if volume < _LARGE else 0
        tried = np.vstack([mixture.draw(aimed, rng), rng.random((count - aimed, dimension))])
        tried = tried[Domain(tried.shape[1]).contains(tried)]
        hits = tried[contains(tried)]
        density = np.exp(np.minimum(mixture.log_density(hits), 600))
        cloud = Cloud(hits, 1 / (count - aimed + aimed * density))
        if len(hits) > 2 * dimension:
            tempered, volume = np.sqrt(cloud.volumes), cloud.volume
            near = rng.choice(hits, 1000, p=tempered / tempered.sum())
    return cloud

"""Optical depth: the share of the hidden dimensions that survives behind each cell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array, Rng
from nroy.matching.moves import Mixture
from nroy.matching.projections.grid import Grid

_DRAWS, _ROUNDS = 3000, 3
_FROM_BOX = 0.2


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points of a region, each with the share of the box that it stands for."""

    points: Array
    volumes: Array

    @classmethod
    def uniform(cls, points: Array, volume: float) -> Self:
        return cls(points, np.full(len(points), volume / max(len(points), 1)))

    def __len__(self) -> int:
        return len(self.points)

    def where(self, kept: Array) -> Self:
        return type(self)(self.points[kept], self.volumes[kept])

    @property
    def volume(self) -> float:
        return float(self.volumes.sum())

    def depth(self, grid: Grid) -> Array:
        """The volume in each cell, over the cell's area."""
        total = np.zeros(len(grid))
        for rows, cells in grid.members(self.points):
            total += np.bincount(cells, self.volumes[rows], len(grid))
        return np.asarray(np.minimum(total / grid.areas, 1.0))


def gather(contains: Callable[[Array], Array], near: Array, rng: Rng) -> Cloud:
    """A region that has no samples, by adaptive importance sampling from points `near` it.

    Some draws always come from the whole box, which bounds the weights. The last round's
    proposal is fixed before it is drawn from, so its volumes are unbiased.
    """
    dimension = near.shape[1]
    for turn in range(_ROUNDS):
        count = _DRAWS * (2 if turn == _ROUNDS - 1 else 1)
        spread = near + 0.15 * (near - rng.permutation(near))
        spread += (0.05 * near.std(axis=0) + 1e-6) * rng.standard_normal(near.shape)
        mixture = Mixture.fit(spread, 3, rng)
        uniform = int(_FROM_BOX * count)
        draws = np.vstack([mixture.draw(count - uniform, rng), rng.random((uniform, dimension))])
        draws = draws[((draws >= 0) & (draws <= 1)).all(axis=1)]
        hits = draws[contains(draws)]
        density = _FROM_BOX + (1 - _FROM_BOX) * np.exp(np.minimum(mixture.log_density(hits), 600))
        cloud = Cloud(hits, 1 / (count * density))
        if len(hits) > 2 * dimension:
            tempered = np.sqrt(cloud.volumes)
            near = rng.choice(hits, 1000, p=tempered / tempered.sum())
    return cloud

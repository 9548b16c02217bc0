"""The projections of one study's region, each view helped by those computed before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array, Map, Rng
from nroy.matching.projections import Cloud, Grid, Projector, gather
from nroy.matching.region import Region
from nroy.matching.search import Exploration

_TRIES = 2.0  # evaluations for each cell, where they are scarce
_MOST_CELLS, _MOST_ALONG = 5500, 32
_SWEPT = 2**15


@dataclass(frozen=True, eq=False)
class Projection:
    grid: Grid
    implausibility: Array  # the least in each cell
    cutoff: float
    cloud: Cloud


class Atlas:
    def __init__(
        self,
        regions: Mapping[int, Region],
        level: int,
        found: Sequence[Exploration],
        rng: Rng,
        mapper: Map,
    ) -> None:
        """`regions` are by level. `found` is what each wave left at the matched `level`."""
        self.regions, self.level, self.found = regions, level, found
        self.rng, self.mapper = rng, mapper
        self._projectors: dict[tuple[int, int], Projector] = {}
        self._clouds: dict[tuple[int, int], Cloud] = {}

    def project(
        self, columns: Sequence[int], level: int, waves: int, exact: bool, zoom: bool, effort: float
    ) -> Projection:
        """`effort` scales the number of evaluations, and with it the number of cells."""
        projector, cloud = self._projector(level, waves), self._cloud(level, waves)
        if exact:
            cloud = cloud.where(self._passes_exactly(level, waves, cloud.points))
        allowance = effort * projector.affordable(waves)
        pairs = len(columns) * (len(columns) - 1) // 2
        along = np.sqrt(min(allowance / _TRIES, effort * _MOST_CELLS) / pairs)
        cells = int(np.clip(along, 12, _MOST_ALONG))
        windows = zoomed(cloud.points) if zoom and len(cloud) else None
        grid = Grid.over(projector.space, columns, cells, windows)
        tries = np.clip(allowance / len(grid), 1.0, _TRIES if pairs > 3 else 4 * _TRIES)
        least = projector.minimised(grid, int(tries * len(grid)), cloud.points, waves, exact)
        return Projection(grid, least, projector.cutoff, cloud)

    def _region(self, level: int, waves: int) -> Region:
        return replace(self.regions[level], waves=self.regions[level].waves[:waves])

    def _projector(self, level: int, waves: int) -> Projector:
        """That of more waves serves for fewer, if it breaks at the same cutoff."""
        last = self.found[waves - 1]
        seeds = np.vstack([last.closest, last.points])
        own = Projector(self._region(level, waves), seeds, self.rng, self.mapper)
        for (other, more), projector in self._projectors.items():
            if other == level and more >= waves and projector.cutoff == own.cutoff:
                return projector
        self._projectors[level, waves] = own
        return own

    def _cloud(self, level: int, waves: int) -> Cloud:
        if (level, waves) not in self._clouds:
            self._clouds[level, waves] = self._sampled(level, waves)
        return self._clouds[level, waves]

    def _sampled(self, level: int, waves: int) -> Cloud:
        region, found = self._region(level, waves), self.found[waves - 1]

        def contains(points: Array) -> Array:
            return region.contains(points, self.mapper, nearby=True)

        if level != self.level:
            return gather(contains, self._projector(level, waves).nearest(300), self.rng)
        points = found.points
        if found.volume * _SWEPT > len(points) / 2:  # hits are cheap, and smooth the picture
            tried = min(_SWEPT, 2 * self._projector(level, waves).affordable(waves))
            more = self.rng.random((tried, region.dimension))
            points = np.vstack([points, more[contains(more)]])
        return Cloud.uniform(points, found.volume)

    def _passes_exactly(self, level: int, waves: int, points: Array) -> Array:
        region = self._region(level, waves)

        def passes(tile: Array) -> Array:
            return np.asarray(region.waves[-1].assess(tile, emulator_variance=False).excess <= 0)

        if not len(points):
            return np.zeros(0, bool)
        return np.concatenate(list(region.tiled(passes, points, self.mapper)))


def zoomed(points: Array) -> Array:
    """For each input, the points' range with a margin: a row (from, to)."""
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.12 * (high - low) + 1e-12
    return np.asarray(np.clip(np.column_stack([low - margin, high + margin]), 0, 1))

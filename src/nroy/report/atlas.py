"""The projections of one study's region, by wave and by level."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from nroy.arrays import Array, Rng
from nroy.matching.history import History
from nroy.report.projections import Cloud, Grid, Projector, gather

_TRIES = 2.0  # evaluations for each cell, where they are scarce
_MOST_CELLS, _MOST_ALONG = 5500, 24
_MOST_RETRIED = 2000  # samples, with no emulator variance


@dataclass(frozen=True, eq=False)
class Projection:
    grid: Grid
    implausibility: Array  # the least in each cell
    cutoff: float
    cloud: Cloud
    shares: Array  # of the domain, in each cell

    @property
    def passing(self) -> Array:
        return self.implausibility <= self.cutoff

    @cached_property
    def depths(self) -> Array:
        return self.cloud.depth(self.grid, self.shares)

    @cached_property
    def forbidden(self) -> Array:
        """The cells in which the constraints allow nothing."""
        return np.asarray(np.isinf(self.implausibility) & (self.shares == 0))


class Atlas:
    def __init__(self, history: History, rng: Rng) -> None:
        self.history, self.rng, self.mapper = history, rng, history.context.mapper
        self._projectors: dict[tuple[int, int], Projector] = {}
        self._clouds: dict[tuple[int, int], Cloud] = {}

    def project(
        self, columns: Sequence[int], level: int, waves: int, exact: bool, zoom: bool, sharing: int
    ) -> Projection:
        """`sharing`, if not 0, counts the inputs of an earlier view whose cells are reused."""
        projector, cloud = self._projector(level, waves), self._cloud(level, waves)
        if exact:
            cloud = cloud.thinned(_MOST_RETRIED) if sharing else cloud
            cloud = cloud.where(self._passes_exactly(level, waves, cloud.points))
        windows = zoomed(cloud.points) if zoom and len(cloud) else None
        allowance, pairs = projector.affordable(), comb(len(columns), 2)
        along = np.sqrt(min(allowance / _TRIES, _MOST_CELLS) / comb(sharing or len(columns), 2))
        grid = Grid.over(projector.space, columns, int(np.clip(along, 12, _MOST_ALONG)), windows)
        tries = np.clip(allowance / len(grid), 1.0, _TRIES if pairs > 3 else 3 * _TRIES)
        if sharing:
            tries /= 2
        least = projector.minimised(grid, int(tries * len(grid)), cloud.points, exact)
        return Projection(grid, least, projector.cutoff, cloud, projector.shares(grid))

    def _projector(self, level: int, waves: int) -> Projector:
        if (level, waves) not in self._projectors:
            then = self.history.after(waves)
            seeds = np.vstack([then.explored.closest, then.explored.points])
            self._projectors[level, waves] = Projector(
                then.region_at(level), seeds, self.rng, self.mapper
            )
        return self._projectors[level, waves]

    def _cloud(self, level: int, waves: int) -> Cloud:
        if (level, waves) not in self._clouds:
            self._clouds[level, waves] = self._sampled(level, waves)
        return self._clouds[level, waves]

    def _sampled(self, level: int, waves: int) -> Cloud:
        if level == self.history.problem.matched_level:
            found = self.history.waves[waves - 1].found
            return Cloud.uniform(found.points, found.volume)
        projector = self._projector(level, waves)
        draws = int(np.clip(projector.affordable() // 6, 2000, 6000))
        near = projector.nearest(150)
        domain = projector.region.domain

        def contains(charted: Array) -> Array:
            inside = domain.chart.contains(charted)
            if inside.any():
                inside[inside] = projector.contains(domain.lift(charted[inside]))
            return inside

        cloud = gather(contains, near[:, domain.columns], draws, self.rng)
        return Cloud(domain.lift(cloud.points), cloud.volumes / domain.volume)

    def _passes_exactly(self, level: int, waves: int, points: Array) -> Array:
        region = self._projector(level, waves).region

        def passes(tile: Array) -> Array:
            return np.asarray(region.cuts[-1].assess(tile, emulator_variance=False).excess <= 0)

        if not len(points):
            return np.zeros(0, bool)
        return np.concatenate(list(region.tiled(passes, points, self.mapper)))


def zoomed(points: Array) -> Array:
    """For each input, the points' range with a margin: a row (from, to)."""
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.12 * (high - low) + 1e-12
    return np.asarray(np.clip(np.column_stack([low - margin, high + margin]), 0, 1))

"""The least implausibility in each cell of a grid.

Every point tried counts for one cell of every pair, so the cells help each other. Each round, a
guide fitted to all the trials proposes a better point for each cell, and the most promising are
tried. An ample allowance also buys random steps, which need no smoothness.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array, Map, Rng
from nroy.report.projections.grid import Grid
from nroy.report.projections.guide import Guide

_SHARES = (0.15, 0.2, 0.25, 0.3, 0.35, 0.45, 0.6, 1.0)  # of what is left, for each guided round
_POLISHING_ROUNDS = 8
_GUIDING = 32  # the most implausibilities that a guide imitates
_WORTHWHILE, _FINE = 0.025, 0.002  # the least gain in shade: usually, and with an ample allowance
_TILE = 512


@dataclass(frozen=True, eq=False)
class Evaluations:
    """Points at which the implausibility is known exactly, a row each."""

    points: Array
    values: Array
    signed: Array  # the signed implausibilities that lie behind each value

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        fields = ((part.points, part.values, part.signed) for part in parts)
        return cls(*(np.concatenate(arrays) for arrays in zip(*fields, strict=True)))


def ceiling(cutoff: float, least: float) -> float:
    """The implausibility above which differences are not worth finding, or showing."""
    return max(4 * cutoff, 3 * least)


class CellSearch:
    """`continuous` marks the inputs along which a guide can steer."""

    def __init__(
        self,
        grid: Grid,
        trials: Evaluations,
        evaluate: Callable[[Array], Evaluations],
        continuous: Array,
        cutoff: float,
        rng: Rng,
        mapper: Map,
    ) -> None:
        self.grid, self.trials, self.evaluate = grid, trials, evaluate
        self.continuous, self.cutoff, self.rng, self.mapper = continuous, cutoff, rng, mapper
        self.ceiling = ceiling(cutoff, float(trials.values.min()))
        self.best = grid.best(trials.points, trials.values)
        self.reach = np.full(len(grid), 0.5)  # how far each cell trusts the guide
        self.settled = np.zeros(len(grid), bool)  # whether the guide sees no gain from its best
        self.confined = False  # whether the cells that have no trial are out of reach

    @property
    def values(self) -> Array:
        return np.where(self.best >= 0, self.trials.values[self.best], np.inf)

    def confine(self, allowed: Array) -> None:
        """To the cells that hold any of these points, each of which is given a trial."""
        holders = self.grid.best(allowed, np.zeros(len(allowed)))
        self._try(allowed[np.unique(holders[(holders >= 0) & np.isinf(self.values)])])
        self.confined = True

    def run(self, allowance: int, inside: Array) -> Array:
        """Try about `allowance` points. No cell that holds a point of `inside` is ruled out."""
        holders = self.grid.best(inside, np.zeros(len(inside)))
        self._try(inside[np.unique(holders[(holders >= 0) & (self.values > self.cutoff)])])
        end = len(self.trials.values) + allowance
        ample = allowance > 3 * len(self.grid)
        for share in _SHARES:
            self._guided_round(int(share * self._left(end)), last=share == 1)
        for rounds in range(_POLISHING_ROUNDS * ample, 0, -1):
            self._guided_round(min(len(self.grid), self._left(end) // rounds), fine=True)
            self._random_round(min(len(self.grid), self._left(end) // (2 * rounds)))
        return self.values

    def _left(self, end: int) -> int:
        return max(0, end - len(self.trials.values))

    def _try(self, points: Array) -> Array:
        if not len(points):
            return np.empty(0)
        found = self.evaluate(points)
        rivals = self.grid.best(found.points, found.values)
        won = (rivals >= 0) & (found.values[rivals] < self.values)
        self.best = np.where(won, len(self.trials.values) + rivals, self.best)
        self.trials = Evaluations.joined([self.trials, found])
        return found.values

    def _guided_round(self, count: int, last: bool = False, fine: bool = False) -> None:
        """The `last` leaves no cell unvisited. A `fine` one also starts from distant trials."""
        values, worthwhile = self.values, _FINE if fine else _WORTHWHILE
        cells = self._neediest(2 * count + last * int(np.isinf(values).sum()))
        distant = self.rng.choice(np.maximum(self.best, 0), (2 * fine, len(cells)))
        starts = np.vstack([self._sources(cells), distant])
        proposals, expected = self._propose(np.tile(cells, len(starts)), starts.ravel())
        kept = expected.reshape(starts.shape).argmin(axis=0) * len(cells) + np.arange(len(cells))
        sources, proposals, expected = starts.ravel()[kept], proposals[kept], expected[kept]
        gain = self._shade(values[cells]) - self._shade(expected)
        gain[(values[cells] > self.cutoff) & (expected < 1.05 * self.cutoff)] += 0.3
        self.settled[cells] = gain < worthwhile
        unvisited = np.isinf(values[cells])
        gain[unvisited] = np.inf if last else np.maximum(gain[unvisited], worthwhile)
        priority = gain * self.rng.uniform(0.3, 1, len(gain))
        chosen = np.argsort(-priority, kind="stable")[: max(count, last * unvisited.sum())]
        chosen = chosen[gain[chosen] >= worthwhile]
        found = self._try(proposals[chosen])
        misled = found > (expected[chosen] + values[cells[chosen]]) / 2
        steps = np.abs(proposals[chosen] - self.trials.points[sources[chosen]]).max(axis=1)
        self.reach[cells[chosen[misled]]] = np.maximum(steps[misled] / 2, 1e-3)

    def _shade(self, values: Array) -> Array:
        """A scale on which equal differences are equally visible."""
        return np.asarray(np.log(self.cutoff + np.minimum(values, 1.2 * self.ceiling)))

    def _neediest(self, count: int) -> Array:
        """The cells that stand above their neighbours or fail beside them, and some at random.

        The lowest few come too, since a tiny region is found by following them down.
        """
        values, beside = self.values, self.grid.neighbours
        shade, passing = self._shade(values), values <= self.cutoff
        need = shade - shade[beside].mean(axis=1) + 0.1 * self.rng.random(len(shade))
        need += 0.05 * ~passing * passing[beside].sum(axis=1) - 0.05 * self.settled
        need[np.argsort(values, kind="stable")[: 1 + len(values) // 50]] += 1
        cells = np.argsort(-need - 10 * np.isinf(values), kind="stable")
        return (cells[np.isfinite(values[cells])] if self.confined else cells)[: max(count, 1)]

    def _sources(self, cells: Array) -> Array:
        """The trial that each cell starts from: its own best, a neighbour's, or any cell's."""
        beside = self.grid.neighbours[cells]
        noisy = self.values[beside] * self.rng.uniform(1, 1.5, beside.shape)
        borrowed = self.best[beside[np.arange(len(cells)), noisy.argmin(axis=1)]]
        borrowed = np.where(borrowed >= 0, borrowed, self.trials.values.argmin())
        own = self.best[cells]
        rivalled = self.trials.values[borrowed] < 1.5 * self.values[cells]
        restless = self.settled[cells] | rivalled & (self.rng.random(len(cells)) < 0.3)
        roaming = self.settled[cells] & (self.rng.random(len(cells)) < 0.4)
        borrowed[roaming] = self.rng.choice(np.maximum(self.best, 0), roaming.sum())
        return np.where((own < 0) | restless, borrowed, own)

    def _propose(self, cells: Array, sources: Array) -> tuple[Array, Array]:
        """A point in each cell, and its likely value. The guide is made exact at each source."""
        trials, elite = self.trials, np.unique(self.best[self.best >= 0])
        elite = elite if len(elite) >= 50 else np.arange(len(trials.values))
        sizes = np.abs(trials.signed[elite])
        binding = (sizes >= 0.8 * sizes.max(axis=1, keepdims=True)).sum(axis=0)
        signed = trials.signed[:, np.argsort(-binding, kind="stable")[:_GUIDING]].astype(float)
        guide = Guide.fit(trials.points, signed, elite, self.rng)
        lower, upper = (corner[cells] for corner in self.grid.bounds)
        starts = np.clip(trials.points[sources], lower, upper)
        reach = np.where(sources == self.best[cells], self.reach[cells], 0.5)
        reach = reach[:, None] * self.continuous
        lower, upper = np.maximum(lower, starts - reach), np.minimum(upper, starts + reach)

        # One that stands above its trial's own value has been excused, as by a second maximum.
        known, values = signed[sources], trials.values[sources]
        known[np.abs(known) > 1.02 * values[:, None] + 0.05] = np.nan

        def descend(rows: slice) -> tuple[Array, Array]:
            return guide.descend(
                trials.points[sources[rows]], known[rows], lower[rows], upper[rows]
            )

        tiles = (slice(start, start + _TILE) for start in range(0, len(cells), _TILE))
        ends, largest = map(np.concatenate, zip(*self.mapper(descend, tiles), strict=True))
        before = np.abs(np.nan_to_num(known)).max(axis=1)
        return ends, values * (largest + 1e-9) / (before + 1e-9)

    def _random_round(self, most: int) -> None:
        if most <= 0:
            return
        cells = self._neediest(most)
        rng, points = self.rng, self.trials.points
        lower, upper = (corner[cells] for corner in self.grid.bounds)
        own = points[self.best[cells]]
        beside = points[self.best[self.grid.neighbours[cells, rng.integers(4, size=len(cells))]]]
        size = 10 ** rng.uniform(-2.5, -0.3, (len(cells), 1))
        moved = own + rng.uniform(-1, 1, size.shape) * (beside - own)
        moved += size * rng.standard_normal(own.shape) * np.sqrt(upper - lower)
        self._try(np.clip(moved, lower, upper))

"""Finding a region, however small: its volume, and uniform samples of it.

While the region is large it is swept with a scrambled Sobol' sequence. When hits are rare,
multilevel splitting lowers the slack on the cutoffs in steps, and multiplies the shares that
survive each.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import qmc

from nroy.arrays import Array, Map, Progress, Rng, silent
from nroy.matching.moves import Mixture, mix
from nroy.matching.region import TILE, Region

POPULATION = 2000
_SURVIVING = 0.25
_MOST_SWEPT = 2**20
_SMALLEST = 1e-60


@dataclass(frozen=True, eq=False)
class Exploration:
    volume: float  # as a share of the box
    volume_se: float
    points: Array  # uniform over the region; none if it is empty
    closest: Array  # if it is empty, the points that came nearest, best first

    @property
    def empty(self) -> bool:
        return not len(self.points)


def sobol_tiles(dimension: int, count: int, rng: Rng) -> Iterator[Array]:
    """`count` points in all, rounded up to whole tiles, of which only one exists at a time."""
    sequence = qmc.Sobol(dimension, rng=rng)
    for _ in range(-(-count // TILE)):
        yield sequence.random(TILE)


def _hits(region: Region, tile: Array) -> Array:
    return tile[region.contains(tile)]  # type: ignore[no-any-return]


def sweep(region: Region, count: int, enough: int, rng: Rng, mapper: Map) -> tuple[Array, int]:
    """The points in the region, and how many were tried: `count`, or fewer once `enough` hit."""
    hits, found = [], 0
    for points in mapper(partial(_hits, region), sobol_tiles(region.dimension, count, rng)):
        hits.append(points)
        found += len(points)
        if found >= enough:
            break
    return np.vstack(hits), len(hits) * TILE


def explore(
    region: Region,
    rng: Rng,
    mapper: Map = map,
    progress: Progress = silent,
    hints: Array | None = None,
    sweeper: Map | None = None,
) -> Exploration:
    """`hints` are points worth trying before the region is called empty, such as the runs.

    `sweeper` takes the place of `mapper` for the sweeps, which suit a cluster.
    """
    sweeper = sweeper or mapper
    nothing = np.empty((0, region.dimension))
    progress("Searching the region", 0, 1)
    points, tried = sweep(region, 4 * TILE, 2 * POPULATION, rng, sweeper)
    if len(points) / tried * _MOST_SWEPT > 1.2 * POPULATION:
        if len(points) < POPULATION:
            points, tried = sweep(region, 2 * _MOST_SWEPT, POPULATION, rng, sweeper)
        share = len(points) / tried
        points = points[rng.permutation(len(points))[: 2 * POPULATION]]
        found = Exploration(share, float(np.sqrt(share * (1 - share) / tried)), points, nothing)
    else:
        found = _split(region, rng, mapper, progress)
    if found.empty:  # a second search, since a first can be trapped in the wrong basin
        again = _split(region, rng, mapper, progress)
        nearer = again.empty and region.excess(again.closest[:1]) < region.excess(found.closest[:1])
        found = again if nearer or not again.empty else found
    if found.empty and hints is not None:
        hints = hints[((hints >= 0) & (hints <= 1)).all(axis=1)]
        if len(seeds := hints[region.contains(hints, mapper)]):
            found = _around(seeds, region, rng, mapper)
    progress("Searching the region", 1, 1)
    return found


def _split(region: Region, rng: Rng, mapper: Map, progress: Progress) -> Exploration:
    goal = region.slack
    pilot = region.excess(rng.random((1024, region.dimension)), mapper)
    slack = first = max(goal, float(np.sort(pilot)[20]) + 1e-9)
    points, tried = sweep(region.relaxed(slack), _MOST_SWEPT, POPULATION, rng, mapper)
    volume = len(points) / tried
    relative_variance = (1 - volume) / len(points)
    points = points[rng.permutation(len(points))[:POPULATION]]
    ancestors, stalled = np.arange(len(points)), 0

    while slack > goal:
        excess = region.excess(points, mapper)
        threshold = _next_threshold(excess, slack, goal)
        # Near a minimum the excess of the best of N points, in d dimensions, falls short of the
        # threshold by a share 1 - N^(-1/d) of the way to that minimum.
        room = (slack - excess.min()) / (1 - len(points) ** (-1 / region.dimension))
        stalled = stalled + 1 if slack - 3 * room > goal else 0
        kept = np.flatnonzero(excess <= threshold)
        if not len(kept) or stalled > 4 or volume < _SMALLEST:
            return Exploration(0.0, 0.0, points[:0], points[np.argsort(excess)[:200]])
        volume *= len(kept) / len(points)
        rows = rng.permutation(kept)[np.arange(POPULATION) % len(kept)]
        slack, ancestors = threshold, ancestors[rows]
        contains = partial(region.relaxed(slack).contains, mapper=mapper, nearby=True)
        memory, most = (0.25, 40) if slack == goal else (0.45, 12)
        points = mix(points[rows], contains, rng, memory, most)
        done = np.log((first - goal + 1) / (slack - goal + 1)) / np.log(first - goal + 1)
        progress("Searching the region", int(99 * done), 100)

    # Chan and Lai's estimator: the variance follows from how unevenly the ancestors prospered.
    relative_variance += max(
        0.0, ((np.bincount(ancestors) / len(points)) ** 2).sum() - 1 / POPULATION
    )
    return Exploration(volume, volume * float(np.sqrt(relative_variance)), points, points[:0])


def _next_threshold(excess: Array, slack: float, goal: float) -> float:
    if np.mean(excess <= goal) >= _SURVIVING / 2:
        return goal
    threshold = float(np.quantile(excess, _SURVIVING, method="lower"))
    if threshold + 2e-9 >= slack:  # a plateau, or a discrete input: step below it
        below = excess[excess < slack - 2e-9]
        threshold = float(below.max()) if len(below) else -np.inf
    return max(goal, threshold + 1e-9)


def _around(seeds: Array, region: Region, rng: Rng, mapper: Map) -> Exploration:
    """A region that the search missed: spread out from points in it, then measure by importance."""
    contains = partial(region.contains, mapper=mapper, nearby=True)
    points = seeds[np.arange(POPULATION) % len(seeds)]
    for scale in np.tile(np.logspace(-9, -1, 9), 2):
        proposed = points + scale * rng.standard_normal(points.shape)
        accepted = ((proposed >= 0) & (proposed <= 1)).all(axis=1) & contains(proposed)
        points[accepted] = proposed[accepted]
    for _ in range(5):
        points = mix(points, contains, rng, 0.1, 12)
    mixture = Mixture.fit(points, 4, rng)
    draws = mixture.draw(10 * POPULATION, rng)
    weights = np.where(contains(draws), np.exp(-mixture.log_density(draws)), 0.0)
    error = float(weights.std() / np.sqrt(len(weights)))
    return Exploration(max(float(weights.mean()), _SMALLEST), error, points, points[:0])


def sample(
    region: Region,
    found: Exploration,
    count: int,
    rng: Rng,
    mapper: Map = map,
    progress: Progress = silent,
) -> Array:
    """`count` distinct points, uniform over a region that is not empty."""
    if count / found.volume <= 4 * _MOST_SWEPT + 200 * count:
        # A generator of its own: how far the pool reads ahead must not change later draws.
        own = rng.spawn(1)[0]
        tiles = (own.random((TILE, region.dimension)) for _ in range(2**40))
        hits, total = [], 0
        for points in mapper(partial(_hits, region), tiles):
            hits.append(points)
            total += len(points)
            progress("Sampling", min(total, count), count)
            if total >= count:
                break
        return np.vstack(hits)[:count]

    contains = partial(region.contains, mapper=mapper, nearby=True)
    population, drawn = found.points, found.points[:0]
    while len(drawn) < count:
        progress("Sampling", len(drawn), count)
        population = mix(population, contains, rng, 0.15, 60)
        drawn = np.unique(np.vstack([drawn, population]), axis=0)
    progress("Sampling", count, count)
    return drawn[rng.permutation(len(drawn))[:count]]

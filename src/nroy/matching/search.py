"""Finding a region, however small: its volume, and uniform samples of it.

While the region is large it is swept with a scrambled Sobol' sequence. When hits are rare,
multilevel splitting lowers the slack on the cutoffs in steps, and multiplies the shares that
survive each.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.stats import qmc

from nroy.arrays import Array, Map, Progress, Rng, in_cube, silent
from nroy.matching.evolution import minimise
from nroy.matching.moves import bridged_volume, mix
from nroy.matching.region import LARGEST_TILE, TILE, Region

POPULATION = 2000
_SURVIVING = 0.25
_FEWEST_LEFT = 0.01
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


def _sizes(count: int) -> Iterator[int]:
    """Small tiles first, since a large region needs few, up to `count` in whole small tiles."""
    done = 0
    while done < count:
        size = LARGEST_TILE if 2 * LARGEST_TILE <= done <= count - LARGEST_TILE else TILE
        yield size
        done += size


def _inside(region: Region, points: Array) -> list[Array]:
    tiles = len(points) // TILE
    parts = zip(np.split(points, tiles), np.split(region.contains(points), tiles), strict=True)
    return [tile[inside] for tile, inside in parts]


def _hits(region: Region, draw: Callable[[int], Array], count: int, mapper: Map) -> Iterator[Array]:
    """Those in the region, of each TILE points drawn. Only a few tiles exist at a time."""
    for parts in mapper(partial(_inside, region), map(draw, _sizes(count))):
        yield from parts


def sweep(region: Region, count: int, enough: int, rng: Rng, mapper: Map) -> tuple[Array, int]:
    """The points in the region, and how many were tried: `count`, or fewer once `enough` hit."""
    hits, found = [], 0
    for points in _hits(region, qmc.Sobol(region.dimension, rng=rng).random, count, mapper):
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
    domain: Exploration | None = None,
) -> Exploration:
    """`hints` are points worth trying before the region is called empty, such as the runs.

    `sweeper` takes the place of `mapper` for the sweeps, which suit a cluster. `domain` is what
    the last wave was given to cut, from which the search starts if enough of it is left.
    """
    progress("Searching the region", 0, 1)
    found = _swept(region, rng, sweeper or mapper)
    if found is None and domain is not None and domain.volume < 0.1:
        found = _narrowed(region, domain, rng, mapper, progress)
    if found is None or found.empty:
        found = _from_the_box(region, rng, mapper, progress)
    if found.empty:  # a second search, since a first can be trapped in the wrong basin
        again = _from_the_box(region, rng, mapper, progress)
        nearer = again.empty and region.excess(again.closest[:1]) < region.excess(found.closest[:1])
        found = again if nearer or not again.empty else found
    if found.empty:
        best = minimise(partial(region.excess, mapper=mapper), found.closest, rng, region.slack)
        hints = best[None] if hints is None else np.vstack([best, hints])
        hints = hints[in_cube(hints)]
        if len(seeds := hints[region.contains(hints, mapper)]):
            found = _around(seeds, region, rng, mapper)
    if domain is not None and domain.volume < found.volume < domain.volume + 5 * found.volume_se:
        found = replace(found, volume=domain.volume)  # a part is no larger than the whole
    progress("Searching the region", 1, 1)
    return found


def _swept(region: Region, rng: Rng, mapper: Map) -> Exploration | None:
    """None if hits are too rare."""
    points, tried = sweep(region, 2 * TILE, 2 * POPULATION, rng, mapper)
    if len(points) / tried * _MOST_SWEPT < POPULATION:
        return None
    if len(points) < POPULATION:
        points, tried = sweep(region, 4 * _MOST_SWEPT, POPULATION, rng, mapper)
    return _tallied(points, tried, 2 * POPULATION, rng)


def _tallied(hits: Array, tried: int, most: int, rng: Rng) -> Exploration:
    """What a sweep found, with at most `most` of its hits."""
    share = len(hits) / tried
    points = hits[rng.permutation(len(hits))[:most]]
    return Exploration(share, float(np.sqrt(share * (1 - share) / tried)), points, points[:0])


def _narrowed(
    region: Region, domain: Exploration, rng: Rng, mapper: Map, progress: Progress
) -> Exploration | None:
    """Splitting on the last wave alone. None if so little passes it that a piece may be missed."""
    last = Region((replace(region.waves[-1], corrections={}),), region.dimension)
    excess = last.excess(domain.points, mapper)
    if np.mean(excess <= 0) < _FEWEST_LEFT:
        return None
    ladder = _Ladder(partial(last.excess, mapper=mapper), lambda s: replace(region, last_slack=s))
    return _split(ladder, domain, max(float(excess.max()), 0.0) + 1e-6, 0.0, rng, mapper, progress)


def _from_the_box(region: Region, rng: Rng, mapper: Map, progress: Progress) -> Exploration:
    pilot = region.excess(rng.random((1024, region.dimension)), mapper)
    slack = max(region.slack, float(np.sort(pilot)[10])) + 1e-6
    points, tried = sweep(region.relaxed(slack), _MOST_SWEPT, POPULATION, rng, mapper)
    start = _tallied(points, tried, POPULATION, rng)
    ladder = _Ladder(partial(region.excess, mapper=mapper), region.relaxed)
    return _split(ladder, start, slack, region.slack, rng, mapper, progress)


@dataclass(frozen=True)
class _Ladder:
    """Nested regions: the least slack at which each point is in one, and the one at a slack."""

    excess: Callable[[Array], Array]
    at: Callable[[float], Region]


def _split(
    ladder: _Ladder,
    start: Exploration,
    first: float,
    goal: float,
    rng: Rng,
    mapper: Map,
    progress: Progress,
) -> Exploration:
    """From `start`, the region at the slack `first`, down to the one at `goal`."""
    points, volume, slack = start.points, start.volume, first
    ancestors, stalled = np.arange(len(points)), 0
    while slack > goal:
        excess = ladder.excess(points)
        threshold = _next_threshold(excess, slack, goal)
        # Near a minimum the excess of the best of N points, in d dimensions, falls short of the
        # threshold by a share 1 - N^(-1/d) of the way to that minimum.
        room = (slack - excess.min()) / (1 - len(points) ** (-1 / points.shape[1]))
        stalled = stalled + 1 if slack - 3 * room > goal else 0
        kept = np.flatnonzero(excess <= threshold)
        if not len(kept) or stalled > 4 or volume < _SMALLEST:
            return Exploration(0.0, 0.0, points[:0], points[np.argsort(excess)[:200]])
        volume *= len(kept) / len(points)
        rows = rng.permutation(rng.permutation(kept)[np.arange(POPULATION) % len(kept)])
        slack, ancestors = threshold, ancestors[rows]
        contains = partial(ladder.at(slack).contains, mapper=mapper, nearby=True)
        memory, most = (0.25, 40) if slack == goal else (0.45, 12)
        points = mix(points[rows], contains, rng, memory, most)
        done = np.log1p(slack - goal) / np.log1p(first - goal)
        progress("Searching the region", int(99 * (1 - done)), 100)

    # Chan and Lai's estimator: the variance follows from how unevenly the ancestors prospered.
    uneven = max(0.0, ((np.bincount(ancestors) / len(points)) ** 2).sum() - 1 / len(start.points))
    error = volume * float(np.sqrt((start.volume_se / start.volume) ** 2 + uneven))
    bridged, bridged_error = bridged_volume(points, contains, rng)
    if 0 < bridged_error < error and abs(bridged - volume) < 3 * error:
        volume, error = bridged, bridged_error
    return Exploration(volume, error, points, points[:0])


def _next_threshold(excess: Array, slack: float, goal: float) -> float:
    if np.mean(excess <= goal) >= _SURVIVING / 2:
        return goal
    threshold = float(np.quantile(excess, _SURVIVING, method="lower"))
    if threshold + 2e-9 >= slack:  # a plateau, or a discrete input: step below it
        below = excess[excess < slack - 2e-9]
        threshold = float(below.max()) if len(below) else -np.inf
    return max(goal, threshold + 1e-9)


def _around(seeds: Array, region: Region, rng: Rng, mapper: Map) -> Exploration:
    """A region that the search missed: spread out from points in it, and then measure it."""
    contains = partial(region.contains, mapper=mapper, nearby=True)
    points = seeds[np.arange(POPULATION) % len(seeds)]
    for scale in np.tile(np.logspace(-9, -1, 9), 2):
        proposed = points + scale * rng.standard_normal(points.shape)
        accepted = in_cube(proposed) & contains(proposed)
        points[accepted] = proposed[accepted]
    for _ in range(5):
        points = mix(points, contains, rng, 0.1, 12)
    volume, error = bridged_volume(points, contains, rng)
    return Exploration(max(volume, _SMALLEST), error, points, points[:0])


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
        hits, total = [], 0
        for points in _hits(region, lambda n: own.random((n, region.dimension)), 2**60, mapper):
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

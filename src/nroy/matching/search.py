"""Correction a region, however small: its volume, and uniform samples of it.

While the region is large it is swept with a scrambled Sobol' sequence. When hits are rare,
multilevel splitting lowers the slack on the cutoffs in steps, and multiplies the shares that
survive each.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nroy.arrays import Array, Map, Progress, Rng, silent
from nroy.matching.region import LARGEST_TILE, TILE, Region
from nroy.sampling.moves import mix
from nroy.sampling.optimise import minimise
from nroy.sampling.splitting import POPULATION, Ladder, RegionSample, around, split

_FEWEST_LEFT = 0.01
_MOST_SWEPT = 2**20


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
    for points in _hits(region, region.domain.sequence(rng), count, mapper):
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
    domain: RegionSample | None = None,
) -> RegionSample:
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
        if len(seeds := hints[region.admits(hints, mapper)]):
            found = around(seeds, partial(region.admits, mapper=mapper), rng)
    if domain is not None and domain.volume < found.volume < domain.volume + 5 * found.volume_se:
        found = replace(found, volume=domain.volume)  # a part is no larger than the whole
    progress("Searching the region", 1, 1)
    return found


def _swept(region: Region, rng: Rng, mapper: Map) -> RegionSample | None:
    """None if hits are too rare."""
    points, tried = sweep(region, 2 * TILE, 2 * POPULATION, rng, mapper)
    if len(points) / tried * _MOST_SWEPT < POPULATION:
        return None
    if len(points) < POPULATION:
        points, tried = sweep(region, 4 * _MOST_SWEPT, POPULATION, rng, mapper)
    return _tallied(points, tried, 2 * POPULATION, rng)


def _tallied(hits: Array, tried: int, most: int, rng: Rng) -> RegionSample:
    """What a sweep found, with at most `most` of its hits."""
    share = len(hits) / tried
    points = hits[rng.permutation(len(hits))[:most]]
    return RegionSample(share, float(np.sqrt(share * (1 - share) / tried)), points, points[:0])


def _narrowed(
    region: Region, domain: RegionSample, rng: Rng, mapper: Map, progress: Progress
) -> RegionSample | None:
    """Splitting on the last wave alone. None if so little passes it that a piece may be missed."""
    last = Region(region.cuts[-1:], region.domain)
    excess = last.excess(domain.points, mapper)
    if np.mean(excess <= 0) < _FEWEST_LEFT:
        return None
    ladder = Ladder(
        partial(last.excess, mapper=mapper),
        lambda slack, points: replace(region, last_slack=slack).admits(points, mapper),
    )
    return split(ladder, domain, max(float(excess.max()), 0.0) + 1e-6, 0.0, rng, progress)


def _from_the_box(region: Region, rng: Rng, mapper: Map, progress: Progress) -> RegionSample:
    pilot = region.excess(region.domain.sample(1024, rng), mapper)
    slack = max(region.slack, float(np.sort(pilot)[10])) + 1e-6
    points, tried = sweep(region.relaxed(slack), _MOST_SWEPT, POPULATION, rng, mapper)
    start = _tallied(points, tried, POPULATION, rng)
    ladder = Ladder(
        partial(region.excess, mapper=mapper),
        lambda slack, points: region.relaxed(slack).admits(points, mapper),
    )
    return split(ladder, start, slack, region.slack, rng, progress)


def sample(
    region: Region,
    found: RegionSample,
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
        for points in _hits(region, lambda n: region.domain.sample(n, own), 2**60, mapper):
            hits.append(points)
            total += len(points)
            progress("Sampling", min(total, count), count)
            if total >= count:
                break
        return np.vstack(hits)[:count]

    contains = partial(region.admits, mapper=mapper)
    population, drawn = found.points, found.points[:0]
    while len(drawn) < count:
        progress("Sampling", len(drawn), count)
        population = mix(population, contains, rng, 0.15, 60)
        drawn = np.unique(np.vstack([drawn, population]), axis=0)
    progress("Sampling", count, count)
    return drawn[rng.permutation(len(drawn))[:count]]

"""Searching a region, however small: its volume, and uniform samples of it.

While the region is large it is swept with a scrambled Sobol' sequence. When hits are rare,
multilevel splitting lowers the slack on the cutoffs in steps, and multiplies the shares that
survive each.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nroy.arrays import Array, Map, Progress, Rng, silent
from nroy.context import Context
from nroy.matching.region import LARGEST_TILE, TILE, Region
from nroy.problem.domain import Domain
from nroy.sampling.chains import LAST_MEMORY
from nroy.sampling.moves import bridged_volume, mix
from nroy.sampling.optimise import minimise
from nroy.sampling.splitting import (
    POPULATION,
    ROUGH,
    THOROUGH,
    UNMEASURED,
    Ladder,
    RegionSample,
    Thoroughness,
    around,
    split,
)

_MOST_SWEPT = 2**20  # points, beyond which splitting is quicker
_WORTH_SWEEPING = 200  # further points for each that is wanted, before chains are quicker
_FREE_COST = 8  # the cost of a domain's draws that is slight beside that of the emulators
_LARGE = 0.02  # a region from which a search starts no better than from the box


def _most_swept(domain: Domain) -> int:
    return int(_MOST_SWEPT / max(domain.cost / _FREE_COST, 1))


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
    context: Context,
    hints: Array,
    earlier: Sequence[RegionSample] = (),
    thorough: bool = True,
) -> RegionSample:
    """`hints` are points worth trying, such as the runs, and `earlier` the regions before this.

    Unless it is `thorough`, the sample is smaller and only roughly uniform, which serves a design.
    """
    domain, columns = region.domain, region.domain.columns
    charted = [_mapped(one, lambda points: points[:, columns], domain.volume) for one in earlier]
    found = _explore(region.charted, rng, context, hints[:, columns], charted, thorough)
    found = _mapped(found, domain.lift, 1 / domain.volume)
    return found if domain.is_box else replace(found, volume=min(found.volume, 1.0))


def _mapped(found: RegionSample, change: Callable[[Array], Array], factor: float) -> RegionSample:
    volumes = factor * found.volume, factor * found.volume_se
    return RegionSample(*volumes, change(found.points), change(found.closest))


def _explore(
    region: Region,
    rng: Rng,
    context: Context,
    hints: Array,
    earlier: Sequence[RegionSample],
    thorough: bool,
) -> RegionSample:
    """In the domain's chart, where volumes are shares of the box."""
    mapper, progress = context.mapper, context.progress
    progress("Searching the region", 0, 1)
    hints = np.vstack([hints, *(one.points[:500] for one in earlier)])
    found = _swept(region, rng, context.bulk_mapper, thorough)
    if found is None and earlier and 0 < earlier[-1].volume < _LARGE * region.domain.volume:
        found = _from_the_last(region, earlier[-1], hints, rng, context, thorough)
    if found is None or found.empty:
        found = _from_the_box(region, rng, mapper, progress, THOROUGH if thorough else ROUGH)
    if found.empty:  # a second search, since a first can be trapped in the wrong basin
        again = _from_the_box(region, rng, mapper, progress)
        nearer = again.empty and region.excess(again.closest[:1]) < region.excess(found.closest[:1])
        found = again if nearer or not again.empty else found
    if found.empty:
        excess = partial(region.excess, mapper=mapper)
        best = least(excess, region.domain, found.closest, rng, region.slack)
        hints = np.vstack([best, hints])
        if len(seeds := hints[region.admits(hints, mapper)]):
            found = around(seeds, partial(region.admits, mapper=mapper), rng)
    progress("Searching the region", 1, 1)
    return found


def least(
    score: Callable[[Array], Array], domain: Domain, starts: Array, rng: Rng, enough: float
) -> Array:
    """`minimise`, within the domain. Some of the `starts` must be in it."""
    if domain.is_box:
        return minimise(score, starts, rng, enough)

    def restricted(charted: Array) -> Array:
        scores, inside = np.full(len(charted), np.inf), domain.chart.contains(charted)
        if inside.any():
            scores[inside] = score(domain.lift(charted[inside]))
        return scores

    best = minimise(restricted, starts[:, domain.columns], rng, enough)
    return np.asarray(domain.lift(best[None])[0])


def _swept(region: Region, rng: Rng, mapper: Map, thorough: bool) -> RegionSample | None:
    """None if hits are too rare."""
    domain = region.domain
    wanted, most = (POPULATION, _most_swept(domain)) if thorough else (ROUGH.population, 4 * TILE)
    points, tried = sweep(region, (1 + thorough) * TILE, 2 * wanted, rng, mapper)
    if len(points) / tried * most < wanted:
        return None
    if len(points) < wanted:
        points, tried = sweep(region, 4 * most, wanted, rng, mapper)
    return _tallied(points, tried, 2 * wanted, domain, rng)


def _tallied(hits: Array, tried: int, most: int, domain: Domain, rng: Rng) -> RegionSample:
    """What a sweep found, with at most `most` of its hits."""
    share = len(hits) / tried
    points = hits[rng.permutation(len(hits))[:most]]
    error = float(np.sqrt(share * (1 - share) / tried))
    return RegionSample(share * domain.volume, error * domain.volume, points, points[:0])


def _ladder(region: Region, mapper: Map) -> Ladder:
    return Ladder(
        partial(region.excess, mapper=mapper),
        lambda slack, points: region.relaxed(slack).admits(points, mapper),
    )


def _from_the_box(
    region: Region, rng: Rng, mapper: Map, progress: Progress, effort: Thoroughness = THOROUGH
) -> RegionSample:
    # It starts at the slack that keeps 1% of the box or, for a rough search, 5%.
    pilot = region.excess(region.domain.sample(1024, rng), mapper)
    slack = max(region.slack, float(np.sort(pilot)[10 if effort is THOROUGH else 50])) + 1e-6
    points, tried = sweep(region.relaxed(slack), _MOST_SWEPT, effort.population, rng, mapper)
    start = _tallied(points, tried, effort.population, region.domain, rng)
    return split(_ladder(region, mapper), start, slack, region.slack, rng, progress, effort)


def _from_the_last(
    region: Region, last: RegionSample, hints: Array, rng: Rng, context: Context, thorough: bool
) -> RegionSample:
    """The last region's points are near this one's, which may yet have grown or gained a piece.

    So they are joined by any hints that pass and, if it is to be thorough, by a search of the box.
    Moves then share them all out by volume.
    """
    mapper, progress = context.mapper, context.progress
    first = max(float(region.excess(last.points, mapper).max()), 0.0) + 1e-6
    parts = [split(_ladder(region, mapper), last, first, 0.0, rng, progress, UNMEASURED).points]
    if thorough:
        parts.append(_from_the_box(region, rng, mapper, progress, UNMEASURED).points)
    contains = partial(region.admits, mapper=mapper)
    points = np.vstack([*parts, hints[contains(hints)]])
    if not any(map(len, parts)):
        return RegionSample(0.0, 0.0, points[:0], last.points)
    effort = THOROUGH if thorough else ROUGH
    points = np.resize(rng.permutation(points), (effort.population, points.shape[1]))
    points = mix(points, contains, rng, LAST_MEMORY, effort.last_cycles if thorough else 2)
    return RegionSample(*bridged_volume(points, contains, rng), points, points[:0])


def sample(
    region: Region,
    found: RegionSample,
    count: int,
    rng: Rng,
    mapper: Map = map,
    progress: Progress = silent,
) -> Array:
    """`count` distinct points, uniform over a region that is not empty."""
    affordable = 4 * _MOST_SWEPT + _WORTH_SWEEPING * count
    if count / found.volume <= affordable * _most_swept(region.domain) / _MOST_SWEPT:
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

    contains = partial(region.charted.admits, mapper=mapper)
    population = found.points[:, region.domain.columns]
    drawn = population[:0]
    while len(drawn) < count:
        progress("Sampling", len(drawn), count)
        population = mix(population, contains, rng, 0.15, 60)
        drawn = np.unique(np.vstack([drawn, population]), axis=0)
    progress("Sampling", count, count)
    return region.domain.lift(drawn[rng.permutation(len(drawn))[:count]])

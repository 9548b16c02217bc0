"""Finding the part of the box that the constraints allow, however small, and its volume.

A linear constraint says how far off a point is, so multilevel splitting can close in on it. A
function says only yes or no, so it is swept for, among the points that meet the linear ones.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from nroy.arrays import Array, Rng, silent
from nroy.errors import InputError, spelled
from nroy.problem.constrained import ConstrainedDomain
from nroy.problem.domain import Domain
from nroy.problem.linear import quoted
from nroy.sampling.moves import bridged_volume, mix
from nroy.sampling.restricted import (
    MEMBERS,
    Draw,
    Measured,
    by_rejection,
    by_walking,
    drawing,
    sobol,
    spread,
)
from nroy.sampling.splitting import POPULATION, ROUGH, Ladder, RegionSample, around, split

_MOST_TRIED, _TILE = 2**25, 2**15  # points that a function is asked about: in all, and at a time
_ENOUGH_HITS = 2000  # which give a volume to about 2%
_FEWEST_HITS = 30  # below which the volume is measured around the hits, and not by their count
_MOST_REMEMBERED = 16
_remembered: dict[str, Measured] = {}
"""Every command reads the statement afresh, and a search may take seconds."""


def measure(domain: ConstrainedDomain) -> Measured:
    """The same statement always gives the same result."""
    relations = domain.relations
    key = repr([domain.inputs, domain.fixed, relations.constraints, relations.code])
    if (measured := _remembered.get(key)) is None:
        measured = _remembered[key] = _measure(domain, np.random.default_rng(0))
        for old in list(_remembered)[:-_MOST_REMEMBERED]:
            del _remembered[old]
    return measured


def _measure(domain: ConstrainedDomain, rng: Rng) -> Measured:
    if titles := domain.linear.conflict():
        raise _nothing_meets(domain, titles)
    width = len(domain.columns)
    if not width:
        if not domain.fixed:
            raise InputError(
                f"study.toml, [[constraints]]: {quoted(domain.linear.titles)} decide every input, "
                "so there is nothing to match. Remove one."
            )
        if title := domain.broken(domain.lift(np.empty((1, 0))))[0]:
            raise _nothing_meets(domain, [title])
        return Measured(0.0, 0.0)
    if easy := by_rejection(lambda u: domain.log_weight(domain.envelope.quantile(u)), width, rng):
        return easy
    found = _swept(domain, rng) if domain.functions else _split(domain, rng)
    contains = domain.chart.contains
    population = mix(np.resize(found.points, (POPULATION, width)), contains, rng, 0.05, 20)
    population = spread(domain.log_weight, population, rng)
    walking = by_walking(domain.log_weight, population, 0.0, rng)
    population = drawing(domain.log_weight, walking, sobol(width, rng), rng)(MEMBERS)
    population = mix(population, contains, rng, 0.05, 4)
    volume, error = bridged_volume(population, contains, rng)
    # A function may allow pieces that the bridge misses, and then the count of hits is surer.
    agrees = abs(volume - found.volume) / 3 < found.volume_se
    if domain.functions and not (agrees and error < found.volume_se):
        volume = found.volume
    return by_walking(domain.log_weight, population, float(np.log(volume)), rng)


def _excess(domain: ConstrainedDomain, charted: Array) -> Array:
    """How far each point breaks an inequality, or the range of an input that is decided."""
    points = domain.lift(charted)
    outside = np.abs(np.delete(points, domain.columns, axis=1).T - 0.5) - 0.5
    unequal = domain.linear.excess(points)[~domain.linear.equal]
    return np.asarray(np.vstack([outside, unequal]).max(axis=0, initial=-1.0))


def _split(domain: ConstrainedDomain, rng: Rng) -> RegionSample:
    def contains(slack: float, charted: Array) -> Array:
        inside = Domain(charted.shape[1]).contains(charted)
        inside[inside] = _excess(domain, charted[inside]) <= slack
        return inside

    points, excess = rng.random((POPULATION, len(domain.columns))), partial(_excess, domain)
    start, first = RegionSample(1.0, 0.0, points, points[:0]), max(excess(points).max(), 0) + 1e-6
    found = split(Ladder(excess, contains), start, first, 0.0, rng, silent, ROUGH)
    whole = domain.chart.contains(found.points)  # an integer's remainder may be a fraction
    if not whole.any():
        raise _nothing_meets(domain, domain.linear.titles)
    return replace(found, volume=found.volume * whole.mean(), points=found.points[whole])


def _swept(domain: ConstrainedDomain, rng: Rng) -> RegionSample:
    draw: Draw = sobol(len(domain.columns), rng)
    share, most = 1.0, _MOST_TRIED
    if stated := tuple(one for one in domain.relations.constraints if one.terms):
        linear = replace(domain, relations=replace(domain.relations, constraints=stated)).chart
        draw, share, most = linear.sequence(rng), linear.volume, int(_MOST_TRIED / linear.cost)
    hits: list[Array] = []
    while len(hits) * _TILE < most and sum(map(len, hits)) < _ENOUGH_HITS:
        points = draw(_TILE)
        hits.append(points[domain.chart.contains(points)])
    found, tried = np.vstack(hits), len(hits) * _TILE
    if not len(found):
        last = domain.lift(points)
        alone = [one.title for one in domain.functions if not domain.allowed_by(one, last).any()]
        titles = alone or [one.title for one in domain.functions]
        others = " that meet the other constraints" * bool(stated)
        raise InputError(
            f"study.toml, [[constraints]]: none of {tried:,} points{others} is allowed by "
            f"{quoted(titles)}{_where(domain)}. Correct it or, if it allows less than that, "
            "narrow the inputs' ranges."
        )
    if len(found) < _FEWEST_HITS:
        return around(found, domain.chart.contains, rng)
    volume = share * len(found) / tried
    return RegionSample(volume, volume / np.sqrt(len(found)), found, found[:0])


def _where(domain: ConstrainedDomain) -> str:
    return f", with {spelled(domain.fixed)}" if domain.fixed else ""


def _nothing_meets(domain: ConstrainedDomain, titles: list[str]) -> InputError:
    together = " together" * (len(titles) > 1)
    return InputError(
        f"study.toml, [[constraints]]: within the inputs' ranges, there is no room to meet "
        f"{quoted(titles)}{together}{_where(domain)}. Correct that, or widen the ranges."
    )

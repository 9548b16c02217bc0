"""Multilevel splitting: the volume of a set, however small, and uniform samples of it.

The set is reached through larger ones that hold it. The shares that survive each step multiply.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nroy.arrays import Array, Progress, Rng
from nroy.sampling.chains import LAST_MEMORY, MEMORY
from nroy.sampling.moves import bridged_volume, mix

POPULATION = 2000
_SURVIVING = 0.25  # the share of the points that each step keeps
_SMALLEST = 1e-60  # the volume below which a set counts as empty
_MOST_STALLED = 4  # steps in a row at which the goal seems out of reach
_CLOSEST = 200  # points that are kept of a search that fails


@dataclass(frozen=True, eq=False)
class RegionSample:
    volume: float  # as a share of the box
    volume_se: float
    points: Array  # uniform over the region; none if it is empty
    closest: Array  # if it is empty, the points that came nearest, best first

    @property
    def empty(self) -> bool:
        return not len(self.points)


@dataclass(frozen=True)
class Thoroughness:
    population: int
    cycles: int  # of moves, at most, on the way
    last_cycles: int  # and in the set itself
    bridged: bool = True  # whether the volume is worth measuring again at the end


THOROUGH, ROUGH = Thoroughness(POPULATION, 12, 40), Thoroughness(800, 2, 3)
UNMEASURED = replace(ROUGH, bridged=False)


@dataclass(frozen=True)
class Ladder:
    """Nested sets: the least slack at which each point is in one, and the test at a slack."""

    excess: Callable[[Array], Array]
    contains: Callable[[float, Array], Array]


def split(
    ladder: Ladder,
    start: RegionSample,
    first: float,
    goal: float,
    rng: Rng,
    progress: Progress,
    effort: Thoroughness = THOROUGH,
) -> RegionSample:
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
        if not len(kept) or stalled > _MOST_STALLED or volume < _SMALLEST:
            return RegionSample(0.0, 0.0, points[:0], points[np.argsort(excess)[:_CLOSEST]])
        volume *= len(kept) / len(points)
        rows = rng.permutation(rng.permutation(kept)[np.arange(effort.population) % len(kept)])
        slack, ancestors = threshold, ancestors[rows]
        contains = partial(ladder.contains, slack)
        memory, most = (
            (LAST_MEMORY, effort.last_cycles) if slack == goal else (MEMORY, effort.cycles)
        )
        points = mix(points[rows], contains, rng, memory, most)
        done = np.log1p(slack - goal) / np.log1p(first - goal)
        progress("Searching the region", int(99 * (1 - done)), 100)

    # Chan and Lai's estimator: the variance follows from how unevenly the ancestors prospered.
    uneven = max(0.0, ((np.bincount(ancestors) / len(points)) ** 2).sum() - 1 / len(start.points))
    error = volume * float(np.sqrt((start.volume_se / start.volume) ** 2 + uneven))
    if not effort.bridged:
        return RegionSample(volume, error, points, points[:0])
    bridged, bridged_error = bridged_volume(points, contains, rng)
    if 0 < bridged_error < error and abs(bridged - volume) < 3 * error:
        volume, error = bridged, bridged_error
    return RegionSample(volume, error, points, points[:0])


def _next_threshold(excess: Array, slack: float, goal: float) -> float:
    if np.mean(excess <= goal) >= _SURVIVING / 2:
        return goal
    threshold = float(np.quantile(excess, _SURVIVING, method="lower"))
    if threshold + 2e-9 >= slack:  # a plateau, or a discrete input: step below it
        below = excess[excess < slack - 2e-9]
        threshold = float(below.max()) if len(below) else -np.inf
    return max(goal, threshold + 1e-9)


def around(seeds: Array, contains: Callable[[Array], Array], rng: Rng) -> RegionSample:
    """A region that the search missed: spread out from points in it, and then measure it."""
    points = seeds[np.arange(POPULATION) % len(seeds)]
    for scale in np.tile(np.logspace(-9, -1, 9), 2):
        proposed = points + scale * rng.standard_normal(points.shape)
        accepted = contains(proposed)
        points[accepted] = proposed[accepted]
    for _ in range(5):
        points = mix(points, contains, rng, 0.1, 12)
    volume, error = bridged_volume(points, contains, rng)
    return RegionSample(max(volume, _SMALLEST), error, points, points[:0])

"""Why a region is empty: the closest input, and the observations that cannot be met together."""

from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import inf, prod

import numpy as np

from nroy.arrays import Array, Rng
from nroy.matching.reconciliation import reconciling_sds
from nroy.matching.region import Region
from nroy.matching.search import least
from nroy.matching.subsets import Subsets
from nroy.problem.inputs import Space
from nroy.sampling.optimise import MEMBERS

_MOST_ROUNDS = 25  # after which the set of observations is only added to
_POINTS = 200  # of the closest, and of the box, that the set must rule out at first
_AS_CLOSE = 1.002  # times the least excess, up to which the closest input may be polished
_COMFORTABLE = 2.0  # an implausibility that is not worth lowering
_SEARCHING = 20  # points run for each input, before a region is taken to be empty


@dataclass(frozen=True, eq=False)
class Conflict:
    closest: Array
    implausibility: float  # the largest there
    observations: list[str]  # a smallest set that no input meets
    extra_sd: dict[str, float]  # independent discrepancy that would let the closest input pass


def runs_to_search(made: Array, space: Space) -> int:
    """At how many more points runs should look through the box, before nothing is said to match.

    A peak that fills 3 / n of the box escapes n points one time in twenty.
    """
    settings = prod(spec.count or inf for spec in space.inputs.values())
    wanted = int(min(_SEARCHING * len(space.names), settings))
    return max(0, wanted - len(np.unique(made, axis=0)))


def diagnose(region: Region, closest: Array, rng: Rng) -> Conflict:
    """`closest` holds the points at which the search for the region stalled.

    The closest input is judged by the emulators' means. The least implausible one tends to be
    wherever they know least.
    """
    exact = partial(region.excess, emulator_variance=False)
    starts = _with_fresh(region, closest, exact(closest), rng)
    best = _polished(region, least(exact, region.domain, starts, rng, 0.0), rng)
    worst = float(Subsets(region, best[None]).implausibilities.max())
    observations = _smallest_set(region, best, closest, rng)
    return Conflict(best, worst, observations, reconciling_sds(region, best[None]))


def _polished(region: Region, best: Array, rng: Rng) -> Array:
    """As close, but also meeting whichever observations have no part in the conflict."""
    reached = float(region.excess(best[None], emulator_variance=False)[0])
    if reached <= 0:
        return best

    def score(points: Array) -> Array:
        subsets = Subsets(region, points, emulator_variance=False)
        beyond = np.maximum(subsets.implausibilities - _COMFORTABLE, 0)
        further = np.maximum(subsets.excess(subsets.names) - _AS_CLOSE * reached, 0)
        return np.asarray(beyond.sum(axis=0) + 10 * len(beyond) * further)

    moved = rng.random((4 * MEMBERS, len(best))) < 2 / (len(best) + 2)
    starts = np.vstack([best, np.where(moved, rng.random(moved.shape), best)])
    return least(score, region.domain, region.domain.moved_inside(starts), rng, 0.0)


def _with_fresh(region: Region, points: Array, scores: Array, rng: Rng) -> Array:
    """A starting population: the best of the points, and as many again from anywhere."""
    best = points[np.argsort(scores)[: MEMBERS // 2]]
    return np.vstack([best, region.domain.sample(MEMBERS - len(best), rng)])


def _smallest_set(region: Region, best: Array, closest: Array, rng: Rng) -> list[str]:
    """Alternate between a smallest set that rules out every known point, and a point that meets it.

    If that goes on too long, the set is only added to, which must end.
    """
    known = np.vstack([best, closest[:_POINTS], region.domain.sample(_POINTS, rng)])
    chosen: list[str] = []
    rounds = 0
    while True:
        subsets = Subsets(region, known)
        if (subsets.excess(subsets.names) <= 0).any():  # the region is not quite empty
            return chosen or subsets.by_importance()[:1]
        kept = chosen if (rounds := rounds + 1) > _MOST_ROUNDS else []
        needed = {*kept, *_ruling_out(subsets)}
        chosen = [name for name in subsets.names if name in needed]
        score = partial(_excess, region, chosen)
        starts = _with_fresh(region, known, subsets.excess(chosen), rng)
        witness = least(score, region.domain, starts, rng, 0.0)
        if score(witness[None])[0] > 0:
            return chosen
        known = np.vstack([known, witness])


def _excess(region: Region, names: Collection[str], points: Array) -> Array:
    return Subsets(region, points).excess(names)


def _ruling_out(subsets: Subsets) -> list[str]:
    """Few observations that rule out all of the points, and none that can be spared."""
    fails = np.array([subsets.excess([name]) > 0 for name in subsets.names])
    found = []
    if fails.any(axis=0).all():
        found.append(_irreducible(subsets, [subsets.names[row] for row in _hitting_set(fails)]))
    if subsets.has_joint_rules or not found:
        found.append(_irreducible(subsets, subsets.by_importance()))
    return min(found, key=len)


def _hitting_set(fails: Array) -> list[int]:
    """The fewest rows that hold a True in every column: exact up to three, and then greedy."""
    fails = np.unique(fails, axis=1)
    useful = np.argsort(-fails.sum(axis=1), kind="stable")
    for size, most in ((1, None), (2, 200), (3, 40)):
        for rows in combinations(useful[:most].tolist(), size):
            if fails[list(rows)].any(axis=0).all():
                return list(rows)
    chosen = []
    while fails.shape[1]:
        chosen.append(int(fails.sum(axis=1).argmax()))
        fails = fails[:, ~fails[chosen[-1]]]
    return chosen


def _irreducible(subsets: Subsets, candidates: list[str]) -> list[str]:
    """The shortest head of the list that rules out every point ends in one that is needed."""
    needed: list[str] = []

    def suffices(count: int) -> bool:
        return bool((subsets.excess([*needed, *candidates[:count]]) > 0).all())

    while count := bisect_left(range(len(candidates)), True, key=suffices):
        needed.append(candidates[count - 1])
        candidates = candidates[: count - 1]
    return needed

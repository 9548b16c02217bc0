"""Why a region is empty: the closest input, and the observations that cannot be met together."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from nroy.arrays import Array, Rng
from nroy.matching.region import Region

_MEMBERS, _GENERATIONS, _MOST_ROUNDS = 120, 60, 25


@dataclass(frozen=True, eq=False)
class Conflict:
    closest: Array
    implausibility: float  # the largest there
    observations: list[str]  # a smallest set that no input meets
    extra_sd: dict[str, float]  # independent discrepancy that would let the closest input pass


def minimise(score: Callable[[Array], Array], starts: Array, rng: Rng, enough: float) -> Array:
    """Differential evolution in the unit cube, until a point scores `enough`. The best point."""
    scores = score(starts)
    best = np.argsort(scores)[:_MEMBERS]
    points, scores = starts[best], scores[best]
    for _ in range(_GENERATIONS):
        if scores.min() <= enough:
            break
        leaders = points[np.argsort(scores)[rng.integers(len(points) // 8 + 1, size=len(points))]]
        spread = leaders - points + rng.permutation(points) - rng.permutation(points)
        trials = np.clip(points + rng.uniform(0.3, 0.9, (len(points), 1)) * spread, 0, 1)
        better = (tried := score(trials)) < scores
        points[better], scores[better] = trials[better], tried[better]
    return points[scores.argmin()]  # type: ignore[no-any-return]


def diagnose(region: Region, closest: Array, rng: Rng) -> Conflict:
    best = minimise(region.excess, closest, rng, 0.0)
    names = list(dict.fromkeys(n for wave in region.waves for n in wave.target.observations.names))

    def overshoot(points: Array) -> Array:
        """Each observation's implausibility over its cutoff, in the waves that judge the point."""
        over = np.full((len(names), len(points)), -np.inf)
        for wave, judged in zip(region.waves, region.trace(points)[1], strict=True):
            judged &= wave.explored.contains(points)
            cells = np.ix_([names.index(n) for n in wave.target.observations.names], judged)
            found = wave.assess(points[judged]).implausibilities
            over[cells] = np.maximum(over[cells], found - wave.rules.cutoffs.get("maximum", 3.0))
        return over

    # Every input fails some observations. A conflict is a set that holds one from each such
    # list, so alternate between the smallest set that does so far and an input that meets it.
    pool = np.vstack([best, closest, rng.random((1000, region.dimension))])
    over = overshoot(pool)
    chosen = [int(row) for row in np.argsort(-over[:, 0])[:3]]  # where only a joint rule objects
    for _ in range(_MOST_ROUNDS):
        if not (over > 0).any(axis=0).all():
            break
        chosen = _hitting_set(over > 0)
        starts = pool[np.argsort(over[chosen].max(axis=0))[:_MEMBERS]]
        starts = np.vstack([starts[: _MEMBERS // 2], rng.random((_MEMBERS // 2, region.dimension))])
        witness = minimise(lambda x, c=chosen: overshoot(x)[c].max(axis=0), starts, rng, 0.0)  # type: ignore[misc]
        failed = overshoot(witness[None])
        if failed[chosen].max() > 0:
            break
        pool, over = np.vstack([pool, witness]), np.hstack([over, failed])
    worst, extra = _reconciling(region, best[None])
    return Conflict(best, worst, [names[row] for row in sorted(chosen)], extra)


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


def _reconciling(region: Region, point: Array) -> tuple[float, dict[str, float]]:
    """The largest implausibility at the point, and the extra sds at which every wave passes it."""
    worst, extra = 0.0, dict[str, float]()
    for wave in region.waves:
        assessment = wave.assess(point)
        if not len(wave.target) or assessment.excess[0] <= 0:
            continue
        values = assessment.implausibilities[:, 0]
        worst = max(worst, float(values.max()))
        # A joint rule is met by shrinking every implausibility in the same proportion.
        cutoffs = [*wave.rules.ranked(0).values(), wave.rules.multivariate(0) or np.inf]
        goal = np.minimum(values, min(cutoffs))
        if set(wave.rules.cutoffs) != {"maximum"}:
            goal = values * min(cutoffs) / (min(cutoffs) + assessment.excess[0])
        centres = np.array(
            [
                wave.emulators[quantity.output].transform.backward(wave.predict(column, point).mean)
                for column, quantity in enumerate(wave.quantities)
            ]
        )
        for row in np.flatnonzero(goal < values):
            residual = abs(wave.target.residual(row, centres[wave.target.columns[row]])[0])
            name = wave.target.observations.names[row]
            sd = float(residual * np.sqrt(goal[row] ** -2 - values[row] ** -2))
            extra[name] = max(extra.get(name, 0.0), sd)
    return worst, extra

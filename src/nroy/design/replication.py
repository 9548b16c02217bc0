"""When to run the same inputs again.

A new point teaches at least as much about a simulator's mean. Replicates are made because they
show whether it is noisy, because they measure the noise, and because they add nothing to the cost
of a fit.
"""

import numpy as np

from nroy.arrays import Array
from nroy.design.allocation import REFERENCES
from nroy.matching.budget import SETTLED
from nroy.matching.history import History
from nroy.problem.replicates import Replicates, is_noisy
from nroy.problem.run_table import RunTable

_PROBES = 2  # repeated runs that ask whether the simulator is noisy
_SCATTERED = 4.0  # times the emulator's other variance: a nugget that looks like noise
_MINGLED = 0.15  # of the runs on the wrong side of a boundary: the regimes may then be modes
_DEGREES = (
    200  # degrees of freedom. They give the sd to 5%, as wanted if noise is all of the variance
)
_DEGREES_PER_INPUT = 15  # to follow how the noise changes across the inputs
_NEGLIGIBLE = 0.05  # noise, as a share of an observation's variance
# With this many points, and an emulator variance below this share of the noise, new points are no
# better than repeats.
_POINTS_PER_INPUT, _RESOLVED = 20, 0.1
_TO_MEASURE, _ONCE_RESOLVED = 0.5, 0.8  # the most of a batch that is repeats
_FEWEST_POINTS = 8  # among which repeats are shared
_FEWEST_WRONG = 8  # runs on the wrong side of a boundary, before they count at all


def probes(history: History, runs: RunTable, level: int, count: int) -> Array:
    """Inputs to repeat if none ever was, and scatter has held back two waves or regimes mingle.

    `runs` are all that stand, and `count` is the size of the batch.
    """
    tried, budgets = runs[runs.level == level], [w.summary.budget for w in history.waves[-2:]]
    scattered = [{name for name, own in budget.items() if _is_scatter(own)} for budget in budgets]
    if len(budgets) < 2 or _has_replicates(tried):
        return runs.unit[:0]
    if not set.intersection(*scattered) and _mingling(history) < _MINGLED:
        return runs.unit[:0]
    return _in_turn(history, tried, min(_PROBES, count // 2))[0]


def _mingling(history: History) -> float:
    """The share of runs on the wrong side of a boundary between regimes, as those of modes are."""
    shares = [0.0]
    for cut in (cut for cut in history.region.cuts if len(cut.branches) > 1):
        own = np.array([rows for _, rows in cut.emulator.regimes])
        unit = history.completed.named(cut.runs).unit
        likeliest = cut.emulator.regime_scores(unit).argmax(axis=0)
        wrong = (own.any(axis=0) & (own.argmax(axis=0) != likeliest)).sum()
        if wrong >= _FEWEST_WRONG:
            shares.append(wrong / own.sum())
    return max(shares)


def _is_scatter(sources: dict[str, float]) -> bool:
    least = max(_SCATTERED * sources["emulator"], SETTLED * sum(sources.values()))
    return sources["nugget"] > least


def _has_replicates(runs: RunTable) -> bool:
    return len(Replicates.of(runs).first) < len(runs)


def repeats(history: History, runs: RunTable, level: int, count: int) -> Array:
    """The inputs to run again in a batch of `count`, if the simulator is known to be noisy."""
    problem, tried = history.problem, runs[runs.level == level]
    noisy = is_noisy(history.runs, problem)
    if not (noisy and history.last and history.last.budget and len(tried)):
        return runs.unit[:0]
    unit, counts = _in_turn(history, tried, int(_ONCE_RESOLVED * count))
    width = len(problem.space.names)
    if len(counts) >= _POINTS_PER_INPUT * (width + 1) and _is_resolved(history, level):
        return unit
    share = max(
        (own["noise"] + own["nugget"]) / (sum(own.values()) + 1e-300)
        for own in history.last.budget.values()
    )
    matters = problem.compares_mean or share > _NEGLIGIBLE
    wanted = _DEGREES_PER_INPUT * (width + 2) if matters else 0
    lacking = max(wanted, _DEGREES * share**2) - (counts - 1).sum()
    return unit[: int(np.clip(lacking, 0, _TO_MEASURE * count))]


def _in_turn(history: History, tried: RunTable, count: int) -> tuple[Array, Array]:
    """Repeats that even out the points in or nearest the region, and how many runs each has had."""
    replicates = Replicates.of(tried)
    made = np.bincount(replicates.point, tried.among(history.runs.ids), len(replicates.first)) > 0
    unit, counts = tried.unit[replicates.first[made]], replicates.counts[made]
    inside = history.problem.space.box.contains(unit)
    unit, counts = unit[inside], counts[inside]
    if not len(unit):
        return unit, counts
    excess = history.region.excess(unit[:, history.problem.space.free_columns])
    chosen = np.argsort(excess, kind="stable")[: max(_FEWEST_POINTS, int((excess <= 0).sum()))]
    turns = counts[chosen] + np.arange(count)[:, None]
    order = np.argsort(turns.ravel(), kind="stable")[:count] % len(chosen)
    return unit[chosen[order]], counts[chosen]


def _is_resolved(history: History, level: int) -> bool:
    """Whether the emulators' errors are so far below the noise that any run is as good."""
    points = history.found.points[:REFERENCES]
    cut = history.region.cuts[-1].main_branch(points)
    unit = cut.space.complete(points, cut.space.control_setting())
    names = (o for o in cut.target.observations.outputs if cut.emulator.reaches(o, level))
    return all(
        np.mean(one.adjusted_variance + one.inactive) <= _RESOLVED * one.scatter.mean()
        for one in (cut.emulator.predict(name, unit, level) for name in names)
    )

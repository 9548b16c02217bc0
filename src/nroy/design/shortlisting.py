"""What an allocation works from: points for the region, points to run, and the runs made."""

from collections.abc import Mapping

import numpy as np

from nroy.arrays import Array, Rng
from nroy.design.aiming import likely_match
from nroy.design.aims import aims
from nroy.design.allocation import REFERENCES, Allocation, Shortlist
from nroy.matching.history import History
from nroy.problem.inputs import Space
from nroy.problem.run_table import RunTable

CANDIDATES = 400  # the points among which each run is chosen
_LIKELY = 0.5  # the share of the references, and of the candidates, at the likely match
_MOST_MADE = 600  # of the latest runs that an emulator has not seen, which a batch allows for
_NEARLY_AS_SAFE = 0.7  # a candidate's chance of success, as a share of the best one's
_SAFEST = 0.8  # the quantile of that chance, above which a candidate is kept in any case


def likely_to_succeed(history: History, points: Array, count: int, rng: Rng) -> tuple[Array, Array]:
    """Up to `count` of the points, as runs that should succeed, and the chance that each does."""
    unit = rng.permutation(np.unique(history.problem.space.with_any_controls(points, rng), axis=0))
    success = np.exp(history.failures.log_success(unit)).clip(min=0.01)
    least = min(_NEARLY_AS_SAFE * success.max(), np.quantile(success, _SAFEST))
    kept = np.flatnonzero(success >= least)[:count]
    return unit[kept], success[kept]


def allocate(
    history: History, runs: RunTable, levels: list[int], first: Mapping[int, Array], rng: Rng
) -> tuple[Allocation, Shortlist]:
    """An empty batch at these levels.

    `runs` are all that stand, and `first` holds those already chosen for this batch, by level.
    """
    problem, found, matched = history.problem, history.explored, history.problem.matched_level
    uniform = history.failures.viable(found.points[::-1])
    likely = likely_match(history, rng) if history.waves else uniform[:0]
    points, offered = (
        np.vstack([likely[: int(_LIKELY * size)], uniform, found.points])[:size]
        for size in (REFERENCES, CANDIDATES)
    )
    candidates, success = likely_to_succeed(history, offered, CANDIDATES, rng)
    settings = {quantity.controls for quantity in problem.observations.quantities}
    unit = np.vstack([_references(problem.space, points, settings, rng), candidates])
    wanted, chance = aims(history, unit)

    runs = runs[runs.level <= matched]
    unseen = ~runs.among({*history.completed.ids} - history.unused)
    counted = unseen if all(aim.fitted for aim in wanted) else unseen | _around(runs.unit, unit)
    made, made_at, unseen = _made(runs[counted], unseen[counted], first)
    rows = len(unit) + np.arange(len(made))
    shortlist = Shortlist(
        np.vstack([unit, made]),
        dict.fromkeys(levels, np.arange(REFERENCES, len(unit))),
        np.concatenate([np.ones(REFERENCES), success]) * chance,
        _by_level(rows[unseen], made_at[unseen]),
        _by_level(rows, made_at),
    )
    noisy = any(
        aim.emulator.predict(aim.output, unit[:1], level).scatter.any()
        for aim in wanted
        for level in range(matched + 1)
        if aim.emulator.reaches(aim.output, level)
    )
    return Allocation(wanted, shortlist, matched, replicates=noisy), shortlist


def _made(runs: RunTable, unseen: Array, first: Mapping[int, Array]) -> tuple[Array, Array, Array]:
    """The latest runs and those already chosen: their inputs, levels, and which no emulator saw."""
    chosen = [level for level, own in first.items() for _ in own]
    return (
        np.vstack([runs.unit[-_MOST_MADE:], *first.values()]),
        np.concatenate([runs.level[-_MOST_MADE:], chosen]).astype(int),
        np.concatenate([unseen[-_MOST_MADE:], np.ones(len(chosen), bool)]),
    )


def _references(space: Space, points: Array, settings: set[tuple[float, ...]], rng: Rng) -> Array:
    """Half have the controls at `settings` that were observed. The rest serve forecasts."""
    references = space.with_any_controls(points, rng)
    if settings and space.controls:
        observed = np.resize(sorted(settings), (REFERENCES // 2, len(space.controls)))
        references[::2] = space.complete(points[::2], observed)
    return references


def _around(unit: Array, points: Array) -> Array:
    """Which rows lie in a box twice as wide as the points'. A stand-in holds no further out."""
    middle = (points.max(axis=0) + points.min(axis=0)) / 2
    return np.asarray((np.abs(unit - middle) <= np.ptp(points, axis=0) + 1e-9).all(axis=1))


def _by_level(rows: Array, levels: Array) -> dict[int, Array]:
    return {level: rows[levels == level] for level in np.unique(levels).tolist()}

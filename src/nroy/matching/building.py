"""Assembling a cut from the outputs whose emulators pass their checks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nroy.arrays import Array, Map, Rng
from nroy.emulators.protocol import GroupEmulator
from nroy.errors import listing
from nroy.matching.cut import Cut
from nroy.matching.explored import Explored, untried_controls
from nroy.matching.rules import Rules, resolve_rules
from nroy.matching.sweep import most_variances
from nroy.matching.target import Target
from nroy.matching.variance import cutting_variances, squared_radius
from nroy.problem.inputs import Space
from nroy.problem.observations import Quantity
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem
from nroy.sampling.splitting import RegionSample


def assemble(
    problem: Problem,
    emulator: GroupEmulator,
    runs: RunTable,
    target: Target,
    rules: Sequence[str],
    domain: RegionSample,
    explored: Explored,
    rng: Rng,
    mapper: Map,
) -> Cut:
    """`runs` are those that the emulator was given, and `domain` is what it is to cut."""
    level, space, observations = problem.matched_level, problem.space, target.observations
    reasons = {name: _reason(problem, emulator, name, runs) for name in emulator.outputs}
    valid = {name for name, reason in reasons.items() if not reason}
    target = target.only(i for i in range(len(target)) if valid >= set(observations.outputs_of(i)))
    quantities, points = list(target.observations.quantities), domain.points
    cut = Cut(
        space=space,
        level=level,
        emulator=emulator,
        set_aside={**emulator.unfitted, **{name: why for name, why in reasons.items() if why}},
        runs=tuple(runs.ids),
        target=target,
        rules=Rules({}),
        correlation=quantity_correlation(emulator, quantities, level, space, points),
        variances=cutting_variances(
            emulator, quantities, level, runs, space, points, domain.volume == 1, rng, mapper
        ),
        order=np.arange(len(target)),
        screened=0,
        explored=explored,
    )
    return _with_rules(problem, cut, rules, points[:1000]) if len(target) else cut


def objection(problem: Problem, emulator: GroupEmulator, output: str, level: int) -> str | None:
    """Why a cut at this level would set the output aside, whatever the observations."""
    if not emulator.reaches(output, level):
        name = problem.settings.level_names[level]
        return f'it has too few runs at level "{name}", and no stated link'
    return emulator.objection(output, level)


def _reason(problem: Problem, emulator: GroupEmulator, output: str, runs: RunTable) -> str | None:
    settings = [q.controls for q in problem.observations.quantities if q.output == output]
    cheapest = min(emulator.levels(output) or [0])
    tried = runs.unit[np.isfinite(runs.column(output)) & (runs.level >= cheapest)]
    if untried := untried_controls(problem.space, tried, settings):
        return f"no run has the setting of {listing(untried)} at which it was observed"
    return objection(problem, emulator, output, problem.matched_level)


def quantity_correlation(
    emulator: GroupEmulator, quantities: Sequence[Quantity], level: int, space: Space, points: Array
) -> Array:
    """The correlation between outputs, times that between settings of the controls."""
    outputs = list(dict.fromkeys(quantity.output for quantity in quantities))
    settings = list(dict.fromkeys(quantity.controls for quantity in quantities))
    by_output, by_setting = emulator.correlation(outputs, level), np.eye(len(settings)) * 1e-9
    for name in outputs if len(settings) > 1 else ():
        for point in points[:8]:
            unit = space.complete(np.tile(point, (len(settings), 1)), np.array(settings))
            variance = emulator.predict(name, unit, level).variance
            covariance = emulator.covariance(name, unit, np.full(len(unit), level))
            np.fill_diagonal(covariance, variance)
            by_setting += covariance / max(variance.mean(), 1e-300)
    by_setting /= np.sqrt(np.outer(by_setting.diagonal(), by_setting.diagonal()))
    rows = np.array([outputs.index(quantity.output) for quantity in quantities], int)
    columns = np.array([settings.index(quantity.controls) for quantity in quantities], int)
    correlation: Array = by_output[np.ix_(rows, rows)] * by_setting[np.ix_(columns, columns)]
    return correlation


def _with_rules(problem: Problem, cut: Cut, rules: Sequence[str], points: Array) -> Cut:
    """Set the cutoffs from a typical V, and order the observations by what they cut."""
    target, predictions = cut.target, cut.predictions(points)
    means, variances = cut.moments(points, predictions)
    weighted = target.observations.incidence * np.median(cut.sds(means, variances), axis=1)
    typical = weighted @ cut.correlation @ weighted.T + target.fixed
    resolved = resolve_rules(
        problem.settings.matching,
        rules,
        len(problem.observations),
        typical,
        target.observations.is_interval,
    )
    limit = max([*resolved.ranked(0).values()] or [resolved.multivariate(0) or np.inf])
    limit = resolved.ranked(0).get(1, limit)
    exact = cut.assess_predictions(points, predictions).implausibilities
    radii = squared_radius(points)
    least = np.abs(
        [
            cut.standardised(row, [means[c] for c in columns], most_variances(cut, row, radii))
            for row, columns in enumerate(target.columns)
        ]
    )
    screened = list(_best_cutters(least > limit))
    rest = np.argsort(-np.mean(exact > limit, axis=1), kind="stable")
    order = dict.fromkeys([*screened, *_best_cutters(exact > limit), *rest])
    return replace(cut, rules=resolved, order=np.array(list(order)), screened=len(screened))


def _best_cutters(cuts: Array) -> Iterable[int]:
    """Greedily, each observation that cuts a worthwhile share of what those before it leave."""
    while cuts.size and (shares := cuts.mean(axis=1)).max() > 0.1:
        yield int(shares.argmax())
        cuts = cuts[:, ~cuts[shares.argmax()]]

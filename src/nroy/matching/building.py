"""Assembling a cut from the outputs whose emulators pass their checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nroy.arrays import Array, Rng
from nroy.emulators.protocol import GroupEmulator
from nroy.emulators.transforms import LOGIT, Transform
from nroy.errors import listing
from nroy.matching.cut import Cut
from nroy.matching.explored import Explored, untried_controls
from nroy.matching.fronts import Evidence, allowing_for_fronts
from nroy.matching.ordering import best_cutters
from nroy.matching.rules import Rules, resolve_rules
from nroy.matching.surprises import Surprises
from nroy.matching.target import Target
from nroy.matching.variance import CuttingVariance, cutting_variance, with_ceiling
from nroy.problem.inputs import Space
from nroy.problem.observations import Quantity
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

_PROBES = 256  # points, from which the cutoffs and the order of the observations are set
_CORRELATED = 8  # points, over which the correlation between settings is averaged
_SCREENED = 5  # the best cutters, which are tried for a screen


@dataclass(frozen=True)
class Instruction:
    """Some outputs, and the rules by which they cut."""

    outputs: frozenset[str]
    rules: tuple[str, ...]

    def covers(self, other: "Instruction") -> bool:
        return self.outputs >= other.outputs and self.rules == other.rules


def assemble(
    problem: Problem,
    emulator: GroupEmulator,
    evidence: Evidence,
    target: Target,
    instruction: Instruction,
    points: Array,
    explored: Explored,
    surprises: Surprises,
) -> Cut:
    """`points` sample what it is to cut."""
    runs = evidence.table
    level, space, observations = problem.matched_level, problem.space, target.observations
    reasons = {
        name: _reason(problem, emulator, name, runs) or surprises.reasons.get(name)
        for name in emulator.outputs
        if name in instruction.outputs
    }
    valid = {name for name, reason in reasons.items() if not reason}
    target = target.only(i for i in range(len(target)) if valid >= set(observations.outputs_of(i)))
    quantities, outputs = target.observations.quantities, target.observations.outputs
    together = "multivariate" in instruction.rules
    variances = []
    for regime, rows in emulator.regimes:
        own, by_output = runs if rows.all() else runs.showing(runs[rows]), {}
        shown = evidence.in_regime(rows)
        for name in outputs:
            rest = _rest(target, name, regime.transform(name), together)
            variance = cutting_variance(regime, name, level, own).beside(rest)
            floor = max(variance.floor, surprises.floors.get(name, 0.0))
            variance = replace(variance, floor=floor)
            by_output[name] = allowing_for_fronts(variance, regime, name, level, shown, target)
        variances.append(by_output)
    cut = Cut(
        space=space,
        level=level,
        emulator=emulator,
        set_aside={
            k: why
            for k, why in (reasons | dict(emulator.unfitted)).items()
            if why and k in instruction.outputs
        },
        runs=tuple(runs.ids),
        target=target,
        rules=Rules({}),
        correlation=quantity_correlation(emulator, quantities, level, space, points),
        variances=tuple(variances),
        order=np.arange(len(target)),
        screened=0,
        explored=explored,
    )
    return _with_rules(problem, cut, instruction.rules, points[:_PROBES]) if len(target) else cut


def _rest(target: Target, output: str, transform: Transform, together: bool) -> float:
    """The least normal variance that is added to the output's in any observation, on its scale.

    Where the observations are judged `together`, only what the others cannot explain counts.
    """
    observations, rests = target.observations, [np.inf]
    for row in range(len(target)):
        if output not in observations.outputs_of(row):
            continue
        if len(target.columns[row]) > 1 or row in observations.not_normal:
            return 0.0
        weight, *ends, below, above = target.rows[row]
        share = target.unexplained[row] if together else 1.0
        sd = np.sqrt(min(below, above) * share) / abs(weight)
        places = _flattest(transform, np.array([end for end in ends if abs(end) < Target.OPEN]), sd)
        if not transform.takes(places).all():
            return 0.0
        rests.append(float(min(sd * transform.slope(places).min(), 1e100)) ** 2)
    return min(rests)


def _flattest(transform: Transform, values: Array, sd: float) -> Array:
    """Within one sd of each value, where the transform makes least of an error.

    A logit is flattest at a half. The others flatten away from zero, whatever the sign.
    """
    if transform.kind == LOGIT:
        return np.asarray(np.clip(transform.unit / 2, values - sd, values + sd))
    return np.asarray(np.abs(values) + sd)


def objection(problem: Problem, emulator: GroupEmulator, output: str, level: int) -> str | None:
    """Why a cut at this level would set the output aside, whatever the observations."""
    if not emulator.reaches(output, level):
        name = problem.settings.level_names[level]
        return f'it has too few runs at level "{name}", and no stated link'
    return emulator.objection(output, level)


def _reason(problem: Problem, emulator: GroupEmulator, output: str, runs: RunTable) -> str | None:
    """Why the output is set aside, if it is."""
    cheapest = min(emulator.levels(output) or [0])
    tried = runs.unit[np.isfinite(runs.column(output)) & (runs.level >= cheapest)]
    if untried := untried_controls(problem, output, tried):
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
        for point in points[:_CORRELATED]:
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
    target, branch = cut.target, cut.main_branch(points)
    if cut.emulator.has_modes:
        own = quantity_correlation(branch.emulator, cut.quantities, cut.level, cut.space, points)
        cut = replace(cut, correlation=own)
    residuals, scales, sds = branch.comparison(points, branch.predictions(points)[0])
    weighted = target.observations.incidence * np.minimum(np.median(sds, axis=1), 1e140)
    typical = weighted @ cut.correlation @ weighted.T + target.fixed
    resolved = resolve_rules(
        problem.settings.matching,
        rules,
        len(problem.observations),
        typical,
        target.observations.is_interval,
    )
    cuts = np.abs(residuals / scales) > _limit(resolved)
    order = dict.fromkeys([*best_cutters(cuts), *np.argsort(-cuts.mean(axis=1), kind="stable")])
    return replace(cut, rules=resolved, order=np.array(list(order)))


def _limit(rules: Rules) -> float:
    """The implausibility at which one observation rules a point out, or helps to."""
    ranked = rules.ranked(0)
    return ranked.get(1, max([*ranked.values()] or [rules.multivariate(0) or np.inf]))


def with_screen(cut: Cut, points: Array, rng: Rng) -> Cut:
    """For a cut of the whole box: with ceilings, where they let means alone rule much out.

    The observations that then do so are its screen, which a sweep tries first.
    """
    if len(cut.branches) > 1 or not cut.rules.cutoffs:
        return cut
    variances, least = dict(cut.variances[0]), []
    for row in cut.order[:_SCREENED]:
        for name in cut.target.observations.outputs_of(row):
            own = [column for column, one in enumerate(cut.quantities) if one.output == name]
            largest = partial(_largest_variance, cut, own)
            variances[name] = with_ceiling(variances[name], largest, cut.space.free.domain, rng)
        columns = cut.target.columns[row]
        most = [variances[cut.quantities[column].output].most() for column in columns]
        means = [cut.mean(column, points[:_PROBES]) for column in columns]
        least.append(cut.comparer.implausibility(row, means, most))
    screened = cut.order[list(best_cutters(np.array(least) > _limit(cut.rules)))]
    if not len(screened):
        return cut
    order = np.array(list(dict.fromkeys([*screened, *cut.order])))
    return replace(cut, variances=(variances,), order=order, screened=len(screened))


def _largest_variance(cut: Cut, columns: Sequence[int], points: Array) -> Array:
    """Over the settings at which one output is observed, before any factor, floor or thinning."""
    own = cut.variance(columns[0])
    plain = CuttingVariance(margin=own.margin, noise=max(own.noise, 1.0), fronts=own.fronts)
    return np.asarray(np.max([plain(cut.predict(c, points), points) for c in columns], axis=0))

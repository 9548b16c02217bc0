"""Fitting a wave's emulators, and assembling the wave from those that pass."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from nroy.arrays import Array, Map, Progress, Rng
from nroy.emulation.fitting import TooFewRunsError, Training, fit_output
from nroy.emulation.output import OutputEmulator
from nroy.errors import listing
from nroy.matching import checks
from nroy.matching.bounds import variance_bounds
from nroy.matching.encoding import Encoding
from nroy.matching.explored import Explored, untried_controls
from nroy.matching.rules import Rules, resolve_rules
from nroy.matching.search import Exploration
from nroy.matching.target import Target
from nroy.matching.wave import Wave, remoteness
from nroy.problem.observations import Quantity
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

Fits: TypeAlias = dict[str, OutputEmulator | str]
"""Each output's emulator, or why it has none."""


def _fit(training: Training) -> OutputEmulator | str:
    try:
        return fit_output(training)
    except TooFewRunsError as error:
        return str(error)


def fit_outputs(
    encoding: Encoding,
    outputs: Sequence[str],
    runs: RunTable,
    distance: Array,
    domain: Array,
    mapper: Map,
    progress: Progress,
) -> Fits:
    """`domain` is a sample over all the inputs."""
    trainings = (encoding.training(name, runs, distance, domain) for name in outputs)
    fitted: Fits = {}
    progress("Fitting emulators", 0, len(outputs))
    for name, result in zip(outputs, mapper(_fit, trainings), strict=True):
        fitted[name] = result
        progress("Fitting emulators", len(fitted), len(outputs))
    return fitted


def assemble(
    encoding: Encoding,
    fitted: Fits,
    runs: RunTable,
    target: Target,
    rules: Sequence[str],
    found: Exploration,
    explored: Explored,
    rng: Rng,
    mapper: Map,
) -> tuple[Wave, dict[str, str]]:
    """The wave, and why each output that it leaves out was set aside."""
    problem = encoding.problem
    level, domain = problem.matched_level, found.points
    emulators, rejected, set_aside = {}, {}, {}
    for name, result in fitted.items():
        if isinstance(result, str):
            set_aside[name] = result
        elif reason := _objection(problem, name, result, runs):
            set_aside[name], rejected[name] = reason, result
        else:
            emulators[name] = result
    observations = target.observations
    usable = (i for i in range(len(target)) if emulators.keys() >= set(observations.outputs_of(i)))
    target = target.only(usable)
    quantities = target.observations.quantities
    matched = np.isfinite(runs.y[runs.level == level])
    counts = dict(zip(runs.outputs, matched.sum(axis=0).tolist(), strict=True))
    floor, ceiling, envelopes = variance_bounds(
        encoding, emulators, quantities, domain, found.volume == 1, rng, mapper
    )

    wave = Wave(
        encoding=encoding,
        level=level,
        emulators=emulators,
        rejected=rejected,
        runs=tuple(runs.ids),
        target=target,
        rules=Rules({}),
        correlation=quantity_correlation(encoding, emulators, quantities, len(runs), level, domain),
        caution={name: checks.caution(emulators[name], level, counts[name]) for name in ceiling},
        floor=floor,
        ceiling=ceiling,
        order=np.arange(len(target)),
        screened=0,
        explored=explored,
        corrections={},
        envelopes=envelopes,
    )
    return (_with_rules(wave, rules, domain[:1000]) if len(target) else wave), set_aside


def _objection(problem: Problem, name: str, emulator: OutputEmulator, runs: RunTable) -> str | None:
    settings = [q.controls for q in problem.observations.quantities if q.output == name]
    tried = runs.unit[np.isfinite(runs.column(name)) & (runs.level >= emulator.cheapest)]
    if untried := untried_controls(problem.space, tried, settings):
        return f"no run has the setting of {listing(untried)} at which it was observed"
    level = problem.matched_level
    return checks.objection(emulator, level, problem.settings.level_names[level])


def quantity_correlation(
    encoding: Encoding,
    emulators: Mapping[str, OutputEmulator],
    quantities: Sequence[Quantity],
    runs: int,
    level: int,
    points: Array,
) -> Array:
    """The correlation between outputs, times that between settings of the controls."""
    outputs = list(dict.fromkeys(quantity.output for quantity in quantities))
    settings = list(dict.fromkeys(quantity.controls for quantity in quantities))
    by_output = checks.error_correlation([emulators[name] for name in outputs], runs, level)
    by_setting = np.eye(len(settings)) * 1e-9
    for name in outputs if len(settings) > 1 else ():
        for point in points[:8]:
            x = encoding.at(name, np.tile(point, (len(settings), 1)), np.array(settings))
            prediction = emulators[name].predict(x, level)
            covariance = emulators[name].covariance(x, level)
            np.fill_diagonal(covariance, prediction.variance)
            by_setting += covariance / max(prediction.variance.mean(), 1e-300)
    by_setting /= np.sqrt(np.outer(by_setting.diagonal(), by_setting.diagonal()))
    rows = np.array([outputs.index(quantity.output) for quantity in quantities], int)
    columns = np.array([settings.index(quantity.controls) for quantity in quantities], int)
    correlation: Array = by_output[np.ix_(rows, rows)] * by_setting[np.ix_(columns, columns)]
    return correlation


def _with_rules(wave: Wave, rules: Sequence[str], points: Array) -> Wave:
    """Set the cutoffs from a typical V, and order the observations by what they cut."""
    target, problem = wave.target, wave.encoding.problem
    predictions = [wave.predict(column, points) for column in range(len(wave.quantities))]
    sds = []
    for column, (quantity, p) in enumerate(zip(wave.quantities, predictions, strict=True)):
        sides = wave.emulators[quantity.output].transform.reach(
            p.mean, wave.cutting_variance(column, p)
        )
        sds.append(np.sqrt(np.median(np.maximum(*sides))))
    weighted = target.observations.incidence * sds
    typical = weighted @ wave.correlation @ weighted.T + target.fixed
    resolved = resolve_rules(
        problem.settings.matching,
        rules,
        len(problem.observations),
        typical,
        target.observations.is_interval,
    )
    limit = max([*resolved.ranked(0).values()] or [resolved.multivariate(0) or np.inf])
    limit = resolved.ranked(0).get(1, limit)
    exact = wave.assess_predictions(points, predictions).implausibilities
    distances = remoteness(points)
    least = np.abs(
        [
            wave.standardised(
                row,
                [predictions[column].mean for column in columns],
                wave.most_variances(row, distances),
            )
            for row, columns in enumerate(target.columns)
        ]
    )
    screened = list(_best_cutters(least > limit))
    rest = np.argsort(-np.mean(exact > limit, axis=1), kind="stable")
    order = dict.fromkeys([*screened, *_best_cutters(exact > limit), *rest])
    return replace(wave, rules=resolved, order=np.array(list(order)), screened=len(screened))


def _best_cutters(cuts: Array) -> Iterable[int]:
    """Greedily, each observation that cuts a worthwhile share of what those before it leave."""
    while cuts.size and (shares := cuts.mean(axis=1)).max() > 0.1:
        yield int(shares.argmax())
        cuts = cuts[:, ~cuts[shares.argmax()]]

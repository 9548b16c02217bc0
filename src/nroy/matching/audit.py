"""New runs are a true test of the waves that came before them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc, chdtrc

from nroy.arrays import Array
from nroy.errors import listing
from nroy.matching.cut import Cut
from nroy.matching.region import Region
from nroy.matching.runs import compare
from nroy.matching.target import Target
from nroy.matching.variance import CuttingVariance
from nroy.problem.run_table import RunTable

_FALSE_ALARM = 0.002
_ROOM = 1.25  # beyond the least widening that lets a matching run back in


@dataclass(frozen=True)
class Correction:
    wave: int
    factors: dict[str, float]  # on the sds of its outputs, as they stood
    evidence: str


def overconfident(region: Region, runs: RunTable) -> list[Correction]:
    """The cuts whose cutting variance, margin and all, is too small for the runs made since."""
    points, corrections = runs.unit[:, region.cuts[0].space.free_columns], []
    for number, (cut, judged) in enumerate(
        zip(region.cuts, region.domains(points), strict=True), 1
    ):
        tests = runs[judged & ~np.isin(runs.ids, cut.runs) & cut.explored.contains(points)]
        factors = {name: _shortfall(cut, name, tests) for name in cut.variances}
        if factors := {name: factor for name, factor in factors.items() if factor > 1.05}:
            evidence = f"{len(tests)} later runs show it overconfident about {listing(factors)}"
            corrections.append(Correction(number, factors, evidence))
    return corrections


def _shortfall(cut: Cut, output: str, tests: RunTable) -> float:
    """The factor on the output's cutting sd that the runs call for, at their worst level."""
    emulator, stated, factor = cut.emulator, cut.variances[output], 1.0
    if stated.released:
        return factor

    def cutting(unit: Array, level: int) -> Array:
        bare = CuttingVariance(emulator.widening(output, level, 0).margin)
        return np.maximum(bare(emulator.predict(output, unit, level), unit), 1e-300)

    for level in (k for k in range(cut.level + 1) if emulator.reaches(output, k)):
        runs = tests[(tests.level == level) & np.isfinite(tests.column(output))]
        if not len(runs):
            continue
        mean = emulator.mean(output, runs.unit, level)
        errors = np.abs(emulator.transform(output).forward(runs.column(output)) - mean)
        if emulator.is_constant(output):
            if (errors > 1e-12 * np.abs(mean)).any():
                return np.inf
            continue
        variance = cutting(runs.unit, level)
        errors /= np.sqrt(variance) * stated.factor * stated.correction
        misses = int((errors > 3).sum())
        chance = min(
            chdtrc(len(errors), (errors**2).sum() / 1.2),
            bdtrc(misses - 1, len(errors), 0.01) if misses else 1.0,
        )
        if chance < _FALSE_ALARM / len(cut.variances):
            needed = max(np.sqrt(np.mean(errors**2)), np.quantile(errors, 0.99) / 3)
            inherited = emulator.inheritance(output, level, cut.level) ** 2
            share = min(1.0, inherited * variance.mean() / cutting(runs.unit, cut.level).mean())
            factor = max(factor, float(np.sqrt(1 + (needed**2 - 1) * share)))
    return factor


def applied(region: Region, correction: Correction) -> Region:
    """The cuts after the corrected one were fitted to what it left, so they stay within that."""
    before, old, after = (
        region.cuts[: correction.wave - 1],
        region.cuts[correction.wave - 1],
        region.cuts[correction.wave :],
    )
    variances = {
        name: replace(one, correction=one.correction * correction.factors.get(name, 1.0))
        for name, one in old.variances.items()
    }
    confined = (replace(cut, within=(*cut.within, old)) for cut in after)
    return replace(region, cuts=(*before, replace(old, variances=variances), *confined))


def readmitted(region: Region, runs: RunTable, target: Target) -> tuple[Region, list[Correction]]:
    """With as many corrections as keep every run that meets the observations."""
    last, corrections = region.cuts[-1], []
    inside = region.domain.contains(runs.unit[:, last.space.free_columns])
    for compared in compare(
        runs[inside & (runs.level == last.level)], target, last.rules, last.space
    ):
        matches = compared.matching
        points = matches.unit[:, last.space.free_columns]
        for index in range(len(region.cuts)):
            names = region.cuts[index].target.observations.names
            cut = region.cuts[index].only(
                i for i, n in enumerate(names) if n in compared.observations
            )
            if (lost := cut.assess(points).excess > 0).any():
                evidence = f"it ruled out {listing(matches.ids[lost])}, which met every observation"
                corrections.append(Correction(index + 1, _readmitting(cut, points[lost]), evidence))
                region = applied(region, corrections[-1])
    return region, corrections


def _readmitting(cut: Cut, points: Array) -> dict[str, float]:
    """The widening, of the outputs at fault if that is enough, at which all the points pass."""
    predictions = cut.predictions(points)
    worst = cut.assess_predictions(points, predictions).implausibilities.max(axis=1)
    at_fault = np.flatnonzero(worst > min(cut.rules.ranked(0).values(), default=2.0)).tolist()
    blamed = {name for row in at_fault for name in cut.target.observations.outputs_of(row)}
    for outputs in (sorted(blamed), list(cut.variances)):
        for factor in 1.1 ** np.arange(1, 150):
            widened = cut.widened(dict.fromkeys(outputs, factor))
            if (widened.assess_predictions(points, predictions).excess <= 0).all():
                return dict.fromkeys(outputs, float(factor * _ROOM))
    return dict.fromkeys(cut.variances, np.inf)

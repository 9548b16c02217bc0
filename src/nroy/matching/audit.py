"""New runs are a true test of the waves that came before them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc, chdtrc

from nroy.arrays import Array, in_cube
from nroy.errors import listing
from nroy.matching.region import Region
from nroy.matching.target import Target
from nroy.matching.wave import Wave
from nroy.problem.inputs import Space
from nroy.problem.run_table import RunTable

_FALSE_ALARM = 0.002
_ROOM = 1.25  # beyond the least widening that lets a matching run back in


@dataclass(frozen=True)
class Finding:
    wave: int
    factors: dict[str, float]  # on the sds of its outputs, as they stood
    evidence: str


def overconfident(region: Region, runs: RunTable, space: Space) -> list[Finding]:
    """The waves whose cutting variance, margin and all, is too small for the runs made since."""
    _, judged = region.trace(runs.unit[:, space.free_columns])
    findings = []
    for number, wave in enumerate(region.waves, start=1):
        wave = wave.widened(region.corrected(number))
        unseen = judged[number - 1] & ~np.isin(runs.ids, wave.runs)
        tests = runs[unseen & wave.explored.contains(runs.unit[:, space.free_columns])]
        factors = {name: _shortfall(wave, name, tests) for name in wave.caution}
        if factors := {name: factor for name, factor in factors.items() if factor > 1.05}:
            evidence = f"{len(tests)} later runs show it overconfident about {listing(factors)}"
            findings.append(Finding(number, factors, evidence))
    return findings


def _shortfall(wave: Wave, output: str, tests: RunTable) -> float:
    """The factor on the output's cutting sd that the runs call for, at their worst level."""
    emulator, factor = wave.emulators[output], 1.0
    if np.isinf(wave.caution[output]):
        return factor
    for level in (k for k in emulator.stages if k <= wave.level and emulator.reaches(k)):
        runs = tests[(tests.level == level) & np.isfinite(tests.column(output))]
        if not len(runs):
            continue
        x = wave.encoding.columns(output, runs.unit)
        prediction = emulator.predict(x, level)
        errors = np.abs(emulator.transform.forward(runs.column(output)) - prediction.mean)
        if emulator.constant:
            if (errors > 1e-12 * np.abs(prediction.mean)).any():
                return np.inf
            continue
        variance = np.maximum(emulator.cutting_variance(prediction, level), 1e-300)
        errors /= np.sqrt(variance) * wave.caution[output]
        misses = int((errors > 3).sum())
        chance = min(
            chdtrc(len(errors), (errors**2).sum() / 1.2),
            bdtrc(misses - 1, len(errors), 0.01) if misses else 1.0,
        )
        if chance < _FALSE_ALARM / len(wave.caution):
            needed = max(np.sqrt(np.mean(errors**2)), np.quantile(errors, 0.99) / 3)
            matched = emulator.cutting_variance(emulator.predict(x, wave.level), wave.level)
            inherited = emulator.stages[wave.level].gains[level - emulator.cheapest] ** 2
            share = min(1.0, inherited * variance.mean() / matched.mean())
            factor = max(factor, float(np.sqrt(1 + (needed**2 - 1) * share)))
    return factor


def matching_runs(runs: RunTable, target: Target, wave: Wave, space: Space) -> RunTable:
    """The runs at the matched level whose own outputs meet every observation."""
    quantities = target.observations.quantities
    if not quantities:
        return runs[:0]
    controls = np.delete(runs.unit, space.free_columns, axis=1)
    points = runs.unit[:, space.free_columns]
    y = np.array(
        [
            np.where(np.isclose(controls, q.controls).all(axis=1), runs.column(q.output), np.nan)
            for q in quantities
        ]
    )
    complete = np.isfinite(y).all(axis=0) & (runs.level == wave.level)
    complete &= in_cube(points)
    signed = target.standardised_runs(y[:, complete])
    form = None
    if "multivariate" in wave.rules.cutoffs:
        exact = replace(wave, target=target, correlation=np.eye(len(quantities)))
        form = exact.multivariate(signed, np.zeros((len(quantities), signed.shape[1])))
    within = np.abs(signed).max(axis=0) <= wave.rules.cutoffs.get("maximum", 3.0)
    return runs[complete][within & (wave.rules.excess(np.abs(signed), form) <= 0)]


def corrected(
    earlier: Region, wave: Wave, findings: Sequence[Finding], matches: RunTable, space: Space
) -> tuple[Wave, list[Finding]]:
    """The new wave with the audit's corrections, and as many more as keep every matching run."""
    number, points = len(earlier.waves) + 1, matches.unit[:, space.free_columns]
    made = list(findings)
    for finding in findings:
        wave = _applied(earlier, wave, finding)
    for _ in range(number + 1):
        region = replace(earlier, waves=(*earlier.waves, wave))
        ruled_out_in, _ = region.trace(points)
        if not ruled_out_in.any():
            break
        first = int(ruled_out_in[ruled_out_in > 0].min())
        lost = ruled_out_in == first
        culprit = region.waves[first - 1].widened(region.corrected(first))
        evidence = f"it ruled out {listing(matches.ids[lost])}, which met every observation"
        made.append(Finding(first, _readmitting(culprit, points[lost]), evidence))
        wave = _applied(earlier, wave, made[-1])
    return wave, made


def _applied(earlier: Region, wave: Wave, finding: Finding) -> Wave:
    if finding.wave > len(earlier.waves):
        return wave.widened(finding.factors)
    standing = wave.corrections.get(finding.wave) or earlier.corrected(finding.wave)
    factors = standing | {k: v * standing.get(k, 1.0) for k, v in finding.factors.items()}
    return replace(wave, corrections=wave.corrections | {finding.wave: factors})


def _readmitting(wave: Wave, points: Array) -> dict[str, float]:
    """The widening, of the outputs at fault if that is enough, at which all the points pass."""
    predictions = [wave.predict(column, points) for column in range(len(wave.quantities))]
    worst = wave.assess_predictions(points, predictions).implausibilities.max(axis=1)
    at_fault = np.flatnonzero(worst > min(wave.rules.ranked(0).values(), default=2.0)).tolist()
    blamed = {name for row in at_fault for name in wave.target.observations.outputs_of(row)}
    for outputs in (sorted(blamed), list(wave.caution)):
        for factor in 1.1 ** np.arange(1, 150):
            widened = wave.widened(dict.fromkeys(outputs, factor))
            if (widened.assess_predictions(points, predictions).excess <= 0).all():
                return dict.fromkeys(outputs, float(factor * _ROOM))
    return dict.fromkeys(wave.caution, np.inf)

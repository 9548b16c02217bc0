"""Making one wave: audit those before it, choose runs, fit, check, cut and measure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.emulation.output import OutputEmulator
from nroy.errors import StateError, listing
from nroy.matching import audit
from nroy.matching.budget import SETTLED, variance_budget
from nroy.matching.building import assemble, fit_outputs
from nroy.matching.checks import SAFELY_CONSTANT
from nroy.matching.conflict import diagnose
from nroy.matching.explored import Explored
from nroy.matching.region import Region
from nroy.matching.search import Exploration, explore
from nroy.matching.selection import distances, near
from nroy.matching.wave import Wave
from nroy.problem.run_table import RunTable
from nroy.storage.waves import Summary
from nroy.workflows.fitted import Fitted, typical_values
from nroy.workflows.staleness import fingerprints


@dataclass(frozen=True, eq=False)
class History:
    region: Region
    found: Exploration
    summaries: list[Summary]


def next_wave(
    fitted: Fitted,
    history: History,
    event: int,
    options: dict[str, list[str] | None],
    ranges: Mapping[str, list[float]],
) -> History | None:
    """With the runs finished by `event`. None if the region is empty and stays so."""
    workspace, earlier = fitted.workspace, history.region
    problem, space, progress = workspace.problem, workspace.space, workspace.console.progress
    number, level = len(earlier.waves) + 1, problem.matched_level
    rng = workspace.rng("wave", number)
    runs, notes = fitted.usable(workspace.completed(event))
    if not problem.outputs:
        raise StateError("study.toml declares no outputs. List them under [outputs].")
    if not len(runs):
        raise StateError("The study has no completed runs. Use `nroy design` and `run`, or `add`.")
    points = runs.unit[:, space.free_columns]

    domain, found, findings = _audited(fitted, history, runs)
    if found.empty:
        return None
    distance = distances(domain, runs, points)
    chosen = near(runs, distance, len(space.names))
    outputs = options["outputs"] or list(problem.outputs)
    spread = fitted.with_controls(found.points[:512], rng)
    fits = fit_outputs(
        fitted.encoding,
        outputs,
        runs[chosen],
        distance[chosen],
        spread,
        workspace.bulk_mapper,
        progress,
    )
    _require_an_emulator(fitted, fits)
    simulated = typical_values(runs[chosen]) | _emulated_means(fitted, fits, found.points[:200])
    target = fitted.target(level, simulated)
    before = {
        name: tuple(np.nan_to_num(space.inputs[name].to_unit(ends), nan=-np.inf))
        for name, ends in ranges.items()
        if name in space.inputs and not space.inputs[name].choices
    }
    explored = Explored.by(points[chosen], found.points, space.free, before)
    rules = options["rules"] or problem.settings.matching.rules
    wave, set_aside = assemble(
        fitted.encoding,
        fits,
        runs[chosen],
        target,
        rules,
        found,
        explored,
        rng,
        fitted.mapper,
    )
    wave = replace(wave, corrections=domain.waves[-1].corrections if findings else {})
    wave, own = audit.corrected(
        earlier, wave, [], audit.matching_runs(runs, target, wave, space), space
    )

    region = replace(earlier, waves=(*earlier.waves, wave))
    if wave.rules.cutoffs or own:
        hints = np.vstack([points, found.points])
        given = None if own else found
        left = explore(region, rng, fitted.mapper, progress, hints, workspace.bulk_mapper, given)
    else:
        left = found
    notes += [_audit_note(finding, number) for finding in (*findings, *own)]
    notes += _cautions(wave, fitted)
    counts = np.bincount(runs.level[chosen], minlength=len(problem.settings.all_levels))
    declared = {k: [s.min, s.max] for k, s in space.inputs.items() if s.choices is None}
    summary = Summary(
        number=number,
        volume=left.volume,
        volume_se=left.volume_se,
        level=problem.settings.level_names[level],
        cutoffs=wave.rules.cutoffs,
        runs=dict(zip(problem.settings.level_names, counts.tolist(), strict=True)),
        cost=workspace.cost,
        refocused=False,
        observations=list(wave.target.observations.names),
        set_aside=set_aside,
        notes=notes,
        simulated=simulated,
        options=options,
        ranges=declared | {name: ranges[name] for name in before},  # type: ignore[arg-type]
        event=event,
        run_ids=list(wave.runs),
        emulated=outputs,
        fingerprints=fingerprints(
            problem, workspace.ledger, set(outputs), set(wave.target.observations.names)
        ),
        versions={name: version(name) for name in ("nroy", "numpy", "scipy", "numba")},
        **_outcome(fitted, region, found, left),
    )
    return History(region, left, [*history.summaries, summary])


def _audited(
    fitted: Fitted, history: History, runs: RunTable
) -> tuple[Region, Exploration, list[audit.Finding]]:
    """The new wave's domain: the region so far, and whatever the audit gives back."""
    earlier, space = history.region, fitted.workspace.space
    if not earlier.waves:
        return earlier, history.found, []
    last = earlier.waves[-1]
    target = fitted.target(last.level, history.summaries[-1].simulated)
    matches = audit.matching_runs(runs, target, last, space)
    blank = replace(last.without_cuts(), corrections={})
    overconfident = audit.overconfident(earlier, runs, space)
    blank, findings = audit.corrected(earlier, blank, overconfident, matches, space)
    if not findings:
        return earlier, history.found, []
    domain = replace(earlier, waves=(*earlier.waves, blank))
    rng = fitted.workspace.rng("audit", len(domain.waves))
    hints = np.vstack([runs.unit[:, space.free_columns], history.found.points])
    found = explore(domain, rng, fitted.mapper, fitted.workspace.console.progress, hints)
    return domain, found, findings


def _require_an_emulator(fitted: Fitted, fits: Mapping[str, OutputEmulator | str]) -> None:
    problem = fitted.workspace.problem
    emulators = [result for result in fits.values() if not isinstance(result, str)]
    if not emulators:
        name, reason = next(iter(fits.items()))
        raise StateError(f"No output can be emulated yet. For {name}, {reason}. Add runs.")
    level = problem.matched_level
    if len(problem.observations) and not any(emulator.reaches(level) for emulator in emulators):
        name = problem.settings.level_names[level]
        raise StateError(
            f'Nothing links the matched level "{name}" to the runs. Make runs at that level, or '
            "state its link in study.toml, as link = { a_sd = 0.2, b_sd = 0.1, gamma = 0.3 }."
        )


def _emulated_means(
    fitted: Fitted, fits: Mapping[str, OutputEmulator | str], points: Array
) -> dict[str, float]:
    problem, means = fitted.workspace.problem, {}
    for name, emulator in fits.items():
        if not isinstance(emulator, str) and emulator.reaches(problem.matched_level):
            x = fitted.encoding.at(name, points, problem.space.control_setting())
            values = emulator.transform.backward(emulator.mean(x, problem.matched_level))
            means[name] = float(values.mean())
    return means


def _audit_note(finding: audit.Finding, number: int) -> str:
    largest = max(finding.factors.values())
    how = "released" if np.isinf(largest) else f"widened by up to {largest:.2g} times"
    returned = ", and the space given back" if finding.wave < number else ""
    return f"Wave {finding.wave} was {how}{returned}: {finding.evidence}."


def _cautions(wave: Wave, fitted: Fitted) -> list[str]:
    notes = []
    for name, caution in wave.caution.items():
        if wave.emulators[name].constant:
            effect = "is taken to be constant, since so many agree"
            if np.isinf(caution):
                effect = f"rules nothing out until {SAFELY_CONSTANT} agree"
            notes.append(f"{name} is the same in every run, and {effect}.")
    intervals = np.array(wave.target.observations.names)[wave.target.observations.is_interval]
    if len(wave.target) and not wave.rules.cutoffs:
        notes.append('No rule applies to these observations, so nothing is cut. Use "maximum".')
    elif len(intervals) and not wave.rules.ranked(0):
        notes.append(f'The multivariate rule cannot use {listing(intervals)}. Add "maximum".')
    if unexplored := wave.explored.inputs(fitted.workspace.space.free):
        notes.append(f"No run reaches part of the range of {listing(unexplored)}; it is not cut.")
    return notes


def _outcome(
    fitted: Fitted, region: Region, domain: Exploration, left: Exploration
) -> dict[str, Any]:
    """The verdict, and the figures behind it."""
    workspace, wave = fitted.workspace, region.waves[-1]
    names = wave.target.observations.names
    if not names:
        return {"verdict": "continue", "cuts": {}, "budget": {}, "removable": {}, "conflict": None}
    cutoff = wave.rules.cutoffs.get("maximum", 3.0)
    cuts = np.mean(wave.assess(domain.points[:500]).implausibilities > cutoff, axis=1)
    points = left.closest if left.empty else left.points[:500]
    budget = variance_budget(wave, points)
    sources = {"emulator": budget.emulator, "nugget": budget.nugget, "noise": budget.noise}
    sources |= {f"discrepancy: {name}": values for name, values in budget.discrepancy.items()}
    sources["measurement"] = budget.measurement

    conflict = None
    if left.empty:
        found = diagnose(region, left.closest, workspace.rng("conflict", len(region.waves)))
        conflict = {
            "closest": workspace.space.free.frame(found.closest[None]).to_dict("records")[0],
            "implausibility": found.implausibility,
            "observations": found.observations,
            "extra_sd": found.extra_sd,
        }
    settled = (
        len(names) == len(workspace.problem.observations)
        and budget.removable.max() <= SETTLED
        and wave.explored.contains(points).mean() > 0.99
        and not (np.isinf(list(wave.caution.values())).any() and _would_cut(wave, points))
    )
    return {
        "verdict": "empty" if left.empty else "converged" if settled else "continue",
        "cuts": dict(zip(names, cuts.tolist(), strict=True)),
        "budget": {
            name: {source: float(values[row]) for source, values in sources.items()}
            for row, name in enumerate(names)
        },
        "removable": dict(zip(names, budget.removable.tolist(), strict=True)),
        "conflict": conflict,
    }


def _would_cut(wave: Wave, points: Array) -> bool:
    """Whether an output that is not yet trusted to be constant would rule the points out."""
    trusted = replace(wave, caution={k: 1.0 if np.isinf(v) else v for k, v in wave.caution.items()})
    return bool((trusted.assess(points).excess > 0).mean() > 0.5)

"""Making one wave: audit those before it, choose runs, fit, check, cut and measure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np

from nroy.arrays import Array
from nroy.errors import StateError
from nroy.matching import audit
from nroy.matching.building import Fits, assemble
from nroy.matching.explored import Explored
from nroy.matching.region import Region
from nroy.matching.search import Exploration, explore
from nroy.problem.run_table import RunTable
from nroy.storage.waves import Summary
from nroy.workflows.fitted import Fitted, typical_values
from nroy.workflows.outcome import audit_note, cautions, outcome
from nroy.workflows.staleness import fingerprints


class MoreRunsNeededError(StateError):
    """The runs give no emulator yet, or none that reaches the matched level."""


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
    workspace.require_outputs()
    if not len(runs):
        raise MoreRunsNeededError(
            "The study has no completed runs. Use `nroy design` and `run`, or `add`."
        )

    domain, found, findings = _audited(fitted, history, runs)
    if found.empty:
        return None
    used, distance = fitted.near_region(domain, runs)
    outputs = options["outputs"] or list(problem.outputs)
    fits = fitted.fit(outputs, used, distance, fitted.with_controls(found.points[:512], rng))
    _require_an_emulator(fitted, fits)
    simulated = typical_values(used) | _emulated_means(fitted, fits, found.points[:200])
    target = fitted.target(level, simulated)
    before = {
        name: tuple(np.nan_to_num(space.inputs[name].to_unit(ends), nan=-np.inf))
        for name, ends in ranges.items()
        if name in space.inputs and not space.inputs[name].choices
    }
    explored = Explored.by(used.unit[:, space.free_columns], found.points, space.free, before)
    rules = options["rules"] or problem.settings.matching.rules
    wave, set_aside = assemble(
        fitted.encoding, fits, used, target, rules, found, explored, rng, fitted.mapper
    )
    wave = replace(wave, corrections=domain.waves[-1].corrections if findings else {})
    wave, own = audit.corrected(
        earlier, wave, [], audit.matching_runs(runs, target, wave, space), space
    )

    region = replace(earlier, waves=(*earlier.waves, wave))
    if wave.rules.cutoffs or own:
        hints = np.vstack([runs.unit[:, space.free_columns], found.points])
        given = None if own else found
        left = explore(region, rng, fitted.mapper, progress, hints, workspace.bulk_mapper, given)
    else:
        left = found
    notes += [audit_note(finding, number) for finding in (*findings, *own)]
    notes += cautions(wave, fitted)
    counts = np.bincount(used.level, minlength=len(problem.settings.all_levels))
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
        **outcome(fitted, region, found, left),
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


def _require_an_emulator(fitted: Fitted, fits: Fits) -> None:
    problem = fitted.workspace.problem
    emulators = [result for result in fits.values() if not isinstance(result, str)]
    if not emulators:
        name, reason = next(iter(fits.items()))
        raise MoreRunsNeededError(f"No output can be emulated yet. For {name}, {reason}. Add runs.")
    gaps = [emulator.first_unlinked(problem.matched_level) for emulator in emulators]
    if len(problem.observations) and None not in gaps:
        name = problem.settings.level_names[gaps[0] or 0]
        raise MoreRunsNeededError(
            f'Nothing links the level "{name}" to the runs. Make runs at that level, or '
            "state its link in study.toml, as link = { a_sd = 0.2, b_sd = 0.1, gamma = 0.3 }."
        )


def _emulated_means(fitted: Fitted, fits: Fits, points: Array) -> dict[str, float]:
    problem, means = fitted.workspace.problem, {}
    for name, emulator in fits.items():
        if not isinstance(emulator, str) and emulator.reaches(problem.matched_level):
            x = fitted.encoding.at(name, points, problem.space.control_setting())
            values = emulator.transform.backward(emulator.mean(x, problem.matched_level))
            means[name] = float(values.mean())
    return means

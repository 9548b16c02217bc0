"""Making one wave: audit those before it, choose runs, fit, check, cut and measure."""

import numpy as np

from nroy.arrays import Array
from nroy.emulators.protocol import GroupEmulator
from nroy.errors import StateError
from nroy.interface import command
from nroy.matching import audit
from nroy.matching.building import assemble
from nroy.matching.explored import Explored
from nroy.matching.history import History, first_unlinked
from nroy.matching.outcome import audit_note, cautions, outcome
from nroy.matching.region import Region
from nroy.matching.search import explore
from nroy.matching.wave import Summary, Wave, WaveOptions
from nroy.problem.statement import Problem
from nroy.sampling.splitting import RegionSample


class MoreRunsNeededError(StateError):
    """The runs give no emulator yet, or none that reaches the matched level."""


def next_wave(history: History, options: WaveOptions) -> Wave | None:
    """None if the region is empty and stays so."""
    problem, context, space = history.problem, history.context, history.problem.space
    number, level = len(history.waves) + 1, problem.matched_level
    rng, (runs, notes) = context.rng("wave", number), history.screened
    problem.require_outputs()
    if not len(runs):
        raise MoreRunsNeededError(
            f"The study has no completed runs. Use {command('design')} and {command('run')}, "
            f"or {command('add')}."
        )
    earlier, found, corrections = _audited(history)
    if found.empty:
        return None
    used, distance = history.near_region(earlier)
    outputs = options.outputs or list(problem.outputs)
    emulator = history.kind.fit(history.ensemble(outputs, used, distance, found.points, rng))
    _require_an_emulator(problem, emulator)
    simulated = used.typical_values() | _emulated_means(problem, emulator, found.points[:200])
    target = history.target(level, simulated)
    before = {
        name: tuple(np.nan_to_num(space.inputs[name].to_unit(ends), nan=-np.inf))
        for name, ends in options.ranges.items()
        if name in space.inputs and not space.inputs[name].choices
    }
    explored = Explored.by(used.unit[:, space.free_columns], found.points, space.free, before)
    rules = options.rules or problem.settings.matching.rules
    cut = assemble(problem, emulator, used, target, rules, found, explored, rng, context.mapper)
    region, own = audit.readmitted(earlier.with_cut(cut), runs, target)
    left = found
    if cut.rules.cutoffs or own:
        hints = np.vstack([runs.unit[:, space.free_columns], found.points])
        given = None if own else found
        left = explore(
            region, rng, context.mapper, context.progress, hints, context.bulk_mapper, given
        )
    counts = np.bincount(used.level, minlength=len(problem.settings.all_levels))
    declared = {k: [s.min, s.max] for k, s in space.inputs.items() if s.choices is None}
    summary = Summary(
        number=number,
        volume=left.volume,
        volume_se=left.volume_se,
        level=problem.settings.level_names[level],
        cutoffs=cut.rules.cutoffs,
        runs=dict(zip(problem.settings.level_names, counts.tolist(), strict=True)),
        observations=list(cut.target.observations.names),
        set_aside=dict(cut.set_aside),
        notes=[
            *notes,
            *(audit_note(correction, number) for correction in (*corrections, *own)),
            *cautions(region.cuts[-1]),
        ],
        simulated=simulated,
        options={"outputs": options.outputs, "rules": options.rules},
        ranges=declared | {name: options.ranges[name] for name in before},  # type: ignore[arg-type]
        run_ids=list(cut.runs),
        emulated=outputs,
        **outcome(problem, region, found, left, context.rng("conflict", number)),
    )
    return Wave(summary, lambda: (region, left))


def _audited(history: History) -> tuple[Region, RegionSample, list[audit.Correction]]:
    """The new wave's domain: the region so far, and whatever the audit gives back."""
    region, runs, context = history.region, history.runs, history.context
    if not history.last:
        return region, history.explored, []
    corrections = audit.overconfident(region, runs)
    for correction in corrections:
        region = audit.applied(region, correction)
    target = history.target(history.problem.matched_level, history.last.simulated)
    region, more = audit.readmitted(region, runs, target)
    if not corrections + more:
        return region, history.explored, []
    rng = context.rng("audit", len(region.cuts) + 1)
    hints = np.vstack([runs.unit[:, history.problem.space.free_columns], history.explored.points])
    return region, explore(region, rng, context.mapper, context.progress, hints), corrections + more


def _require_an_emulator(problem: Problem, emulator: GroupEmulator) -> None:
    level = problem.matched_level
    if not emulator.outputs:
        name, reason = next(iter(emulator.unfitted.items()))
        raise MoreRunsNeededError(f"No output can be emulated yet. For {name}, {reason}. Add runs.")
    if len(problem.observations) and not any(emulator.reaches(o, level) for o in emulator.outputs):
        name = problem.settings.level_names[first_unlinked(emulator, emulator.outputs[0], level)]
        raise MoreRunsNeededError(
            f'Nothing links the level "{name}" to the runs. Make runs at that level, or '
            "state its link in study.toml, as link = { a_sd = 0.2, b_sd = 0.1, gamma = 0.3 }."
        )


def _emulated_means(problem: Problem, emulator: GroupEmulator, points: Array) -> dict[str, float]:
    level, unit = (
        problem.matched_level,
        problem.space.complete(points, problem.space.control_setting()),
    )
    return {
        name: float(emulator.transform(name).backward(emulator.mean(name, unit, level)).mean())
        for name in emulator.outputs
        if emulator.reaches(name, level)
    }

"""Making one wave: a new region from all the runs so far, measured and summarised."""

from collections.abc import Mapping

import numpy as np

from nroy.interface import command
from nroy.matching.building import Instruction
from nroy.matching.cascade import Cascade, MoreRunsNeededError
from nroy.matching.history import History
from nroy.matching.outcome import cautions, doubt_of_emptiness, given_back, outcome
from nroy.matching.search import explore
from nroy.matching.wave import Summary, Wave, WaveOptions
from nroy.problem.inputs import Space


def next_wave(history: History, options: WaveOptions) -> Wave:
    """What earlier waves were told to cut with goes on cutting, whatever this one is told."""
    problem, context, space = history.problem, history.context, history.problem.space
    number, (runs, suspects) = len(history.waves) + 1, history.screened
    problem.require_outputs()
    if not len(runs):
        raise MoreRunsNeededError(
            f"The study has no completed runs. Use {command('design')} and {command('run')}, "
            f"or {command('add')}."
        )
    finest, rng = options.outputs or list(problem.outputs), context.rng("wave", number)
    ranges = {
        k: v for k, v in options.ranges.items() if k in space.inputs and not space.inputs[k].choices
    }
    cascade = Cascade(history, runs, _in_units(space, ranges), rng)
    region = cascade.build(_instructions(history, finest, options.rules))
    suspects = suspects | cascade.outliers
    cut, left = region.cuts[-1], history.after(0).explored
    if region.rules_out:
        earlier = [wave.found for wave in history.waves]
        left = explore(
            region, rng, context, runs.unit[:, space.free_columns], earlier, options.thorough
        )
    counts = np.bincount(cascade.runs.level, minlength=len(problem.settings.all_levels))
    declared = {k: [s.min, s.max] for k, s in space.inputs.items() if s.choices is None}
    returned = given_back(history.region, left, context.mapper)
    failing = history.failures.describe(
        space.with_any_controls(history.after(0).explored.points, rng)
    )
    summary = Summary(
        number=number,
        volume=left.volume,
        volume_se=left.volume_se,
        level=problem.settings.level_names[problem.matched_level],
        cutoffs=cut.rules.cutoffs,
        runs=dict(zip(problem.settings.level_names, counts.tolist(), strict=True)),
        observations=list(cut.target.observations.names),
        set_aside=dict(cut.set_aside),
        notes=[
            *(f"Set aside run {run}: {reason}" for run, reason in suspects.items()),
            *cascade.notes,
            *cautions(region, returned),
            *filter(None, [doubt_of_emptiness(history, left), failing]),
        ],
        simulated=cascade.simulated,
        options={"outputs": options.outputs, "rules": options.rules},
        ranges=declared | ranges,  # type: ignore[arg-type]
        run_ids=history.completed.ids[~history.completed.failed].tolist(),
        emulated=finest,
        suspects=[{"run": run, "reason": reason} for run, reason in suspects.items()],
        given_back=returned,
        regimes=max(len(one.branches) for one in region.cuts),
        **outcome(history, region, left, context.rng("conflict", number)),
    )
    return Wave(summary, lambda: (region, left))


def _instructions(
    history: History, outputs: list[str], rules: list[str] | None
) -> list[Instruction]:
    """This wave's comes last. An earlier one is dropped if a later one covers it."""
    usual, declared = history.problem.settings.matching.rules, history.problem.outputs.keys()
    told = [(wave.summary.emulated, wave.summary.options["rules"]) for wave in history.waves]
    every = [
        Instruction(frozenset(declared & set(o)), tuple(r or usual))
        for o, r in [*told, (outputs, rules)]
    ]
    return [
        one for k, one in enumerate(every, 1) if not any(later.covers(one) for later in every[k:])
    ]


def _in_units(space: Space, ranges: Mapping[str, list[float]]) -> dict[str, tuple[float, float]]:
    units = {
        k: np.nan_to_num(space.inputs[k].to_unit(ends), nan=-np.inf) for k, ends in ranges.items()
    }
    return {name: (low, high) for name, (low, high) in units.items()}

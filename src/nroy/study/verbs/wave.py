"""`wave`, `undo` and `redo`."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import get_args

from nroy.errors import InputError, StateError, counted, listing, suggestion
from nroy.interface import command, option
from nroy.matching.next_wave import next_wave
from nroy.matching.wave import Summary, WaveOptions
from nroy.problem.outputs import select
from nroy.problem.settings import Rule
from nroy.study.deriving import field_notes, projection_files
from nroy.study.storage.fits import wave_files
from nroy.study.storage.staleness import fingerprints
from nroy.study.storage.waves import replace_waves
from nroy.study.wording import describe_wave
from nroy.study.workspace import Workspace


def wave(
    workspace: Workspace,
    outputs: Sequence[str] | None = None,
    rules: Sequence[str] | None = None,
    thorough: bool = True,
) -> Summary:
    for rule in rules or ():
        if rule not in get_args(Rule):
            raise InputError(f'There is no rule "{rule}". {suggestion(rule, get_args(Rule))}')
    standing, workspace = workspace, workspace.derived(afresh=True)
    options = WaveOptions(
        select(outputs, workspace.problem.outputs, option("outputs")) if outputs else None,
        list(rules) if rules else None,
        workspace.summaries[-1].ranges if workspace.summaries else {},
        thorough,
    )
    history = workspace.history
    last, count = history.last, len(history.waves)
    told = {"outputs": options.outputs, "rules": options.rules}
    refocused = last is not None and last.options == told and not has_news(standing)
    if last and refocused and last.refocused and last.verdict != "empty":
        raise StateError(
            f"Waves {count - 1} and {count} already used these runs, and a third would only fit "
            f"their noise. Make more runs first, with {command('design')}."
        )
    made = next_wave(history, options)
    summary = _completed(workspace, made.summary, workspace.ledger.events, refocused)
    files = wave_files(made) | projection_files(workspace.problem)
    replace_waves(workspace.store, workspace.wave_names, count, [(summary, files)])
    workspace.console.say(describe_wave(summary, bool(workspace.settings.constraints)))
    return summary


def _completed(workspace: Workspace, summary: Summary, event: int, refocused: bool) -> Summary:
    """With what the wave rests on."""
    used = set(summary.emulated), set(summary.observations)
    return replace(
        summary,
        cost=workspace.cost,
        notes=[*summary.notes, *field_notes(workspace.problem)],
        refocused=refocused,
        event=event,
        fingerprints=fingerprints(workspace.problem, workspace.ledger, *used),
        versions={name: version(name) for name in ("nroy", "numpy", "scipy", "numba")},
    )


def has_news(workspace: Workspace) -> bool:
    """Whether there are runs, outputs or observations that the last wave did not have."""
    if workspace.unused() or not workspace.summaries:
        return bool(workspace.unused())
    last, observations = workspace.summaries[-1], workspace.problem.observations
    tried = set(last.options["outputs"] or workspace.problem.outputs) <= set(last.emulated)
    usable = set(last.emulated) - set(last.set_aside)
    return not tried or any(
        name not in last.observations and usable >= set(observations.outputs_of(row))
        for row, name in enumerate(observations.names)
    )


def redo(workspace: Workspace) -> list[Summary]:
    """Each wave gets the runs that had finished by its time, and the last gets them all."""
    workspace = workspace.derived(afresh=True)
    if not workspace.stale:
        workspace.console.say("No wave is stale, so there is nothing to redo.")
        return []
    history, new = workspace.history_without_stale_waves, []
    kept = len(history.waves)
    for old in workspace.summaries[kept:]:
        is_last = old.number == len(workspace.summaries)
        outputs = [o for o in old.options["outputs"] or () if o in workspace.problem.outputs]
        options = WaveOptions(outputs or None, old.options["rules"], old.ranges)
        event = workspace.ledger.events if is_last else old.event
        try:
            made = next_wave(replace(history, completed=workspace.completed(event)), options)
        except StateError as error:
            if is_last:
                raise StateError(
                    f"{error} Or drop the stale waves: {command('undo', to=kept)}."
                ) from None
            continue  # too few of that wave's runs are left, but later waves have more
        history = replace(history, waves=(*history.waves, made))
        summary = _completed(workspace, made.summary, event, old.refocused and event == old.event)
        new.append((summary, wave_files(made) | projection_files(workspace.problem)))
        workspace.console.say(describe_wave(summary, bool(workspace.settings.constraints)))
    replace_waves(workspace.store, workspace.wave_names, kept, new)
    archived = listing(f"waves/{name}" for name in workspace.wave_names[kept:])
    workspace.console.say(f"The old waves stay in {archived}.")
    return [summary for summary, _ in new]


def undo(workspace: Workspace, to: int | None = None) -> None:
    if not (count := len(workspace.wave_names)):
        workspace.require_study()
    if to is not None and not 0 <= to <= count:
        raise InputError(
            f"{option('to')} is {to}, but the study has {counted(count, 'wave')}. "
            f"Give 0 to {count}."
        )
    if to is None and not count:
        raise StateError("There is no wave to undo.")
    kept = count - 1 if to is None else to
    replace_waves(workspace.store, workspace.wave_names, kept)
    workspace.console.say(f"Withdrew {count - kept} of {counted(count, 'wave')}. All runs stay.")

"""`wave`, `undo` and `redo`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from nroy.errors import InputError, StateError, counted, listing, suggestion
from nroy.problem.outputs import select
from nroy.problem.settings import Rule
from nroy.storage.archive import pack
from nroy.storage.waves import Summary, replace_waves
from nroy.workflows.fitted import Fitted
from nroy.workflows.next_wave import History, next_wave
from nroy.workflows.wording import describe_wave
from nroy.workflows.workspace import Workspace


def wave(
    workspace: Workspace,
    outputs: Sequence[str] | None = None,
    rules: Sequence[str] | None = None,
) -> Summary:
    for rule in rules or ():
        if rule not in get_args(Rule):
            raise InputError(f'There is no rule "{rule}". {suggestion(rule, get_args(Rule))}')
    options = {
        "outputs": select(outputs, workspace.problem.outputs, "--outputs") if outputs else None,
        "rules": list(rules) if rules else None,
    }
    workspace.require_fresh()
    fitted, count = Fitted(workspace), len(workspace.summaries)
    last = workspace.summaries[-1] if count else None
    refocused = last is not None and last.options == options and not has_news(workspace)
    if last and refocused and last.refocused and last.verdict != "empty":
        raise StateError(
            f"Waves {count - 1} and {count} already used these runs, and a third would only fit "
            "their noise. Make more runs first, with `nroy design`."
        )
    history = History(*fitted.after(count), workspace.summaries)
    made = next_wave(fitted, history, workspace.ledger.events, options, last.ranges if last else {})
    if made is None:
        assert last is not None
        workspace.console.say("The region is empty, and no new run gives any of it back.")
        return last
    summary = replace(made.summaries[-1], refocused=refocused)
    files = pack((made.region.waves[-1], made.found))
    replace_waves(workspace.folder, workspace.wave_names, count, [(summary, files)])
    workspace.console.say(describe_wave(summary))
    return summary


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
    workspace.require_study()
    if not workspace.stale:
        workspace.console.say("No wave is stale, so there is nothing to redo.")
        return []
    fitted, kept = Fitted(workspace), min(workspace.stale) - 1
    history = History(*fitted.after(kept), workspace.summaries[:kept])
    new = []
    for old in workspace.summaries[kept:]:
        is_last = old.number == len(workspace.summaries)
        outputs = [o for o in old.options["outputs"] or () if o in workspace.problem.outputs]
        options = old.options | {"outputs": outputs or None}
        event = workspace.ledger.events if is_last else old.event
        try:
            made = next_wave(fitted, history, event, options, old.ranges)
        except StateError as error:
            if is_last:
                raise StateError(
                    f"{error} Or drop the stale waves: `nroy undo --to {kept}`."
                ) from None
            continue  # too few of that wave's runs are left, but later waves have more
        if made is not None:
            history = made
            summary = replace(made.summaries[-1], refocused=old.refocused and event == old.event)
            new.append((summary, pack((made.region.waves[-1], made.found))))
            workspace.console.say(describe_wave(summary))
    replace_waves(workspace.folder, workspace.wave_names, kept, new)
    archived = listing(f"waves/{name}" for name in workspace.wave_names[kept:])
    workspace.console.say(f"The old waves stay in {archived}.")
    return [summary for summary, _ in new]


def undo(workspace: Workspace, to: int | None = None) -> None:
    if not (count := len(workspace.wave_names)):
        workspace.require_study()
    if to is not None and not 0 <= to <= count:
        raise InputError(
            f"--to is {to}, but the study has {counted(count, 'wave')}. Give 0 to {count}."
        )
    if to is None and not count:
        raise StateError("There is no wave to undo.")
    kept = count - 1 if to is None else to
    replace_waves(workspace.folder, workspace.wave_names, kept)
    workspace.console.say(f"Withdrew {count - kept} of {counted(count, 'wave')}. All runs stay.")

"""`runs` and `withdraw`."""

from collections.abc import Sequence

import pandas as pd

from nroy.errors import InputError, listing
from nroy.interface import command, option
from nroy.problem.settings import MOST_OUTPUTS, UNNAMED
from nroy.problem.shaped import as_point
from nroy.runners.jobs import is_running
from nroy.runners.notices import notices_to
from nroy.study.storage.ledger import Event, Run, event, numbers
from nroy.study.workspace import Workspace


def inputs_frame(workspace: Workspace, runs: Sequence[Run]) -> pd.DataFrame:
    names = workspace.settings.level_names
    columns = {
        "run": [run.id for run in runs],
        "level": [names[workspace.level_of(run)] or UNNAMED for run in runs],
    }
    inputs = {
        name: [workspace.input_of(run, name) for run in runs] for name in workspace.space.names
    }
    return pd.DataFrame(columns | inputs)


def live_state(workspace: Workspace, run: Run) -> str:
    """A pending run is "running" while a process or the queue has it."""
    running = run.pending and is_running(workspace.store.run_folder(run.id))
    return "running" if running else workspace.state(run)


def list_runs(workspace: Workspace, details: bool = False) -> pd.DataFrame:
    """With `details`, also each run's seed, error, provenance and undeclared columns."""
    runs = list(workspace.ledger.runs.values())
    frame = inputs_frame(workspace, runs)
    frame.insert(2, "state", [live_state(workspace, run) for run in runs])
    stored, stated = dict.fromkeys(name for run in runs for name in run.values), workspace.stated
    outputs = [k for k in stated.results(stored) if k in stored or k not in stated.settings.curves]
    outputs = [k for k in outputs if k in stored or not as_point(k)][:MOST_OUTPUTS]
    columns = [*outputs, *(f"{name}_sd" for name in outputs if f"{name}_sd" in stored)]
    parts = [frame, pd.DataFrame(numbers(runs, columns), columns=columns)]
    if details:
        shown = {*frame.columns, *columns}
        rows = [{"seed": r.seed, "error": r.error, **r.provenance, **r.values} for r in runs]
        extra = pd.DataFrame([{k: row[k] for k in row if k not in shown} for row in rows])
        parts.append(extra.convert_dtypes())
    return pd.concat(parts, axis=1)


def cancel_runs(workspace: Workspace, ids: Sequence[str]) -> None:
    """Stop them, wherever they are waiting or running."""
    from nroy.runners.execute import cancel

    with notices_to(workspace.console.say):
        for run in ids:
            cancel(workspace.store.run_folder(run))


def withdraw(
    workspace: Workspace, ids: Sequence[str], restore: bool = False, outdated: bool = False
) -> None:
    """With `outdated`, also the runs that another version of the simulator made."""
    ledger, changing = workspace.ledger, list[str]()
    if outdated and restore:
        raise InputError(
            f"{option('restore')} needs the runs' ids. Leave out {option('outdated')}."
        )
    if outdated:
        from nroy.study.versions.current import CurrentSimulator

        ids = [*ids, *CurrentSimulator(workspace).outdated()]

    def decide() -> Event | None:
        if unknown := [str(run) for run in ids if run not in ledger.runs]:
            known = f"r0001 to {ledger.new_id(-1)}" if ledger.runs else "none"
            raise InputError(
                f"There is no run {listing(unknown)}. The study has {known}; see {command('runs')}."
            )
        changing[:] = [run for run in dict.fromkeys(ids) if ledger.runs[run].withdrawn == restore]
        return event("restoration" if restore else "withdrawal", ({"run": run} for run in changing))

    ledger.commit(decide)
    verb = "Restored" if restore else "Withdrew"
    workspace.console.say(f"{verb} {listing(changing) or 'nothing: it was so already'}.")
    # Also those withdrawn before, whose jobs the queue may have failed to end.
    if not restore and (unfinished := [run for run in ids if not ledger.runs[run].settled]):
        cancel_runs(workspace, unfinished)
    if workspace.stale:
        workspace.console.say(f"Wave {min(workspace.stale)} is stale. Run {command('redo')}.")

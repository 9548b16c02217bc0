"""`runs` and `withdraw`."""

from collections.abc import Sequence

import pandas as pd

from nroy.errors import InputError, listing, suggestion
from nroy.running.jobs import is_running
from nroy.storage.ledger import Run
from nroy.workflows.workspace import Workspace


def inputs_frame(workspace: Workspace, runs: Sequence[Run]) -> pd.DataFrame:
    names = workspace.settings.level_names
    columns = {
        "run": [run.id for run in runs],
        "level": [names[workspace.level_of(run)] or "default" for run in runs],
    }
    inputs = {
        name: [run.values.get(name, spec.default) for run in runs]
        for name, spec in workspace.settings.inputs.items()
    }
    return pd.DataFrame(columns | inputs)


def list_runs(workspace: Workspace, details: bool = False) -> pd.DataFrame:
    """With `details`, also each run's seed, error, provenance and undeclared columns."""
    runs = list(workspace.ledger.runs.values())
    frame = inputs_frame(workspace, runs)
    states = [
        "running"
        if run.pending and is_running(workspace.folder.run_folder(run.id))
        else workspace.state(run)
        for run in runs
    ]
    frame.insert(2, "state", states)
    outputs = list(workspace.problem.outputs)
    stored = {name for run in runs for name in run.values}
    columns = [*outputs, *(f"{name}_sd" for name in outputs if f"{name}_sd" in stored)]
    parts = [frame, pd.DataFrame({name: [run.number(name) for run in runs] for name in columns})]
    if details:
        rows = [{"seed": r.seed, "error": r.error, **r.provenance, **r.values} for r in runs]
        extra = pd.DataFrame(rows)
        parts.append(extra.drop(columns=[*frame.columns, *columns], errors="ignore"))
    return pd.concat(parts, axis=1)


def withdraw(workspace: Workspace, ids: Sequence[str], restore: bool = False) -> None:
    workspace.problem  # noqa: B018  (refuse a folder that is no study before locking it)
    ledger = workspace.ledger
    with workspace.folder.locked():
        ledger.refresh()
        for run in ids:
            if run not in ledger.runs:
                remedy = suggestion(run, ledger.runs)
                raise InputError(f'There is no run "{run}"; `nroy runs` lists them. {remedy}')
        changing = [run for run in dict.fromkeys(ids) if ledger.runs[run].withdrawn == restore]
        if changing:
            ledger.append(
                "restoration" if restore else "withdrawal", [{"run": r} for r in changing]
            )
    for run in changing:
        folder = workspace.folder.run_folder(run)
        if not restore and not ledger.runs[run].settled and is_running(folder):
            from nroy.running.execute import cancel

            cancel(folder)
    verb = "Restored" if restore else "Withdrew"
    workspace.console.say(f"{verb} {listing(changing) or 'nothing: it was so already'}.")
    if workspace.stale:
        workspace.console.say(f"Wave {min(workspace.stale)} is stale. Run `nroy redo`.")

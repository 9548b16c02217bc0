"""Storing what the simulator returns. A finished result is kept, whatever befell its run."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nroy.problem.field_errors import Grid
from nroy.runners.jobs import Job, Result
from nroy.study.importing.rounding import same_result
from nroy.study.storage.ledger import IMPORTED_ID, Event, Run, event
from nroy.study.verbs.runs import cancel_runs
from nroy.study.workspace import Workspace


def job_for(workspace: Workspace, run: Run) -> Job:
    """At the design's inputs, even if a row with rounded ones has settled the run since."""
    level = workspace.settings.all_levels[workspace.level_of(run)]
    designed = replace(run, values=run.values | run.designed)
    inputs = {name: workspace.input_of(designed, name) for name in workspace.settings.inputs}
    folder = workspace.store.run_folder(run.id)
    return Job(run.id, level.name, inputs, run.seed or 0, folder, level.command, level.resources)


def store_results(workspace: Workspace, results: Sequence[Result]) -> None:
    """The results of one call, as one event."""
    results = [_with_fields_kept(workspace, result) for result in results]
    ledger, entries = workspace.ledger, list[dict[str, Any]]()
    own = ("seed", "unusable") if len(results) > 1 else ()
    shared = {key: value for key, value in results[0].provenance.items() if key not in own}

    def decide() -> Event | None:
        entries.clear()
        for result in results:
            free = ledger.new_id(sum("started_as" in entry for entry in entries))
            if entry := _entry(workspace, result, free):
                unusable = result.provenance.get("unusable") if own else None
                entries.append(entry | ({"unusable": unusable} if unusable else {}))
        return event("result", entries, provenance=shared)

    ledger.commit(decide)
    for entry in (entry for entry in entries if "started_as" in entry):
        workspace.console.say(
            f"Run {entry['started_as']} had been given another result meanwhile, so the "
            f"simulator's own is stored as {entry['run']}."
        )


def _with_fields_kept(workspace: Workspace, result: Result) -> Result:
    """With each field in a file of its own, and that file's number in its place."""
    outputs, error, store = dict(result.outputs), result.error, workspace.fields
    for name in (name for name in workspace.settings.fields if outputs.get(name) is not None):
        values = np.array(outputs[name], float)
        grid = store.grid(name) or Grid.plain(values.squeeze().shape or (1,))
        if values.squeeze().shape == tuple(n for n in grid.shape if n > 1):
            outputs[name] = store.put(name, grid, values, named=grid.dims[0] != "dim_0")
        else:
            outputs[name] = None
            error = f"The simulator gave the shape {values.shape} for {name}, not {grid.shape}."
    store.save()
    return replace(result, outputs=outputs, error=error)


def _entry(workspace: Workspace, result: Result, free: str) -> dict[str, Any] | None:
    """For its own run, unless that has another result by now: then for a new run, `free`."""
    runs, settings = workspace.ledger.runs, workspace.settings
    run, renamed = runs[result.run], settings.renamed_columns
    values = {renamed.get(name, name): v for name, v in result.outputs.items() if v is not None}
    values = {name: value for name, value in values.items() if name not in settings.inputs}
    if not run.settled:
        return {"run": run.id, "values": values, "error": result.error}
    names = workspace.stated.results(values) or values
    found = {name: values[name] for name in names if name in values}
    if not found or _holds(run, found):
        return None
    unmoved = run.values | run.designed == run.values
    if unmoved and all(same_result(run.number(name), value) for name, value in found.items()):
        lacking = {k: v for k, v in values.items() if not math.isfinite(run.number(k))}
        return {"run": run.id, "values": lacking}
    if any(r.values.get(IMPORTED_ID) == run.id and _holds(r, found) for r in runs.values()):
        return None
    whole = run.designed | values | {IMPORTED_ID: run.id}
    return {"run": free, "level": run.level, "values": whole, "started_as": run.id}


def _holds(run: Run, outputs: dict[str, float]) -> bool:
    stored = ((run.number(name), value) for name, value in outputs.items())
    return all(math.isfinite(old) and same_result(old, new) for old, new in stored)


def begun_runs(workspace: Workspace) -> set[str]:
    """The ids of those that have a folder, which a run made in this process has not."""
    return {folder.name for folder in workspace.store.run_folder("any").parent.glob("*")}


def _with_folders(workspace: Workspace, ids: Collection[str]) -> list[Run]:
    """Those of the runs that a table settled, and that nroy had begun to work on."""
    begun = begun_runs(workspace)
    runs = (workspace.ledger.runs[run] for run in ids if run in begun)
    return [run for run in runs if run.designed and "file" in run.provenance and not run.withdrawn]


def stop_work_on(workspace: Workspace, ids: Collection[str]) -> None:
    """Cancel the jobs of runs that a table has settled, and collect any that had finished."""
    if runs := _with_folders(workspace, ids):
        cancel_runs(workspace, [run.id for run in runs])
        collect_overtaken(workspace, ids)


def collect_overtaken(workspace: Workspace, ids: Collection[str]) -> None:
    """Store the simulator's own results for runs that a table settled first."""
    from nroy.runners.dispatch import stored_result

    for job in (job_for(workspace, run) for run in _with_folders(workspace, ids)):
        if result := stored_result(job):
            store_results(workspace, [result])

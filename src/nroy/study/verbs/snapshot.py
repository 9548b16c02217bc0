"""Reading a study into the snapshot that figures are drawn from. Nothing is fitted or stored."""

import platform
from bisect import bisect_left
from importlib.metadata import version

from nroy.problem.surveys import COLUMNS, Survey, read_surveys
from nroy.report.snapshot import Snapshot
from nroy.runners.paths import without_paths
from nroy.study.results import recall
from nroy.study.storage.statement import read_text
from nroy.study.verbs.status import status
from nroy.study.workspace import Workspace
from nroy.tables import read_table

_RESULTS = ("posterior", "forecast", "sensitivity", "experiments")
_LIBRARIES = ("nroy", "numpy", "scipy", "numba", "matplotlib")


def snapshot(workspace: Workspace) -> Snapshot:
    problem, summaries = workspace.problem, workspace.summaries
    history = workspace.history_without_stale_waves.after(0 if workspace.stale else len(summaries))
    runs, stored = history.completed, workspace.ledger.runs
    simulated = runs.typical_values() | (summaries[-1].simulated if summaries else {})
    events = [summary.event for summary in summaries]
    first_waves = {run: bisect_left(events, stored[run].settled) + 1 for run in runs.ids}
    results = {name: recall(workspace, name) for name in _RESULTS}
    return Snapshot(
        title=problem.settings.title or workspace.store.name,
        statement=read_text(workspace.store),
        history=history,
        target=history.target(problem.matched_level, simulated),
        status=status(workspace),
        summaries=tuple(summaries),
        smoothed=runs.smoothed(problem) if problem.settings.runs.smooth and len(runs) else None,
        fields={
            name: (grid, workspace.fields.observed(name))
            for name in problem.settings.fields
            if (grid := workspace.fields.grid(name))
        },
        run_waves={run: wave * (wave <= len(events)) for run, wave in first_waves.items()},
        errors={run.id: without_paths(run.error, run.id) for run in stored.values() if run.error},
        surveys=_surveys(workspace),
        results={name: kept for name, kept in results.items() if kept is not None},
        versions={name: version(name) for name in _LIBRARIES}
        | {"Python": platform.python_version()},
    )


def _surveys(workspace: Workspace) -> dict[str, list[Survey]]:
    files, store = workspace.settings.observations, workspace.store
    return {
        curve: read_surveys(read_table(store.table(file), COLUMNS), {}, [])
        for curve, file in (files.surveys if files else {}).items()
    }

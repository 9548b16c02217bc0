"""Reading a study into the snapshot that figures are drawn from. Nothing is fitted or stored."""

import platform
from bisect import bisect_left
from importlib.metadata import version

from charset_normalizer import from_bytes

from nroy.problem.surveys import COLUMNS, Survey, read_surveys
from nroy.reporting.snapshot import Snapshot
from nroy.tables import read_table
from nroy.workflows.fitted import Fitted, typical_values
from nroy.workflows.points import region_at
from nroy.workflows.results import recall
from nroy.workflows.status import status
from nroy.workflows.workspace import Workspace

_RESULTS = ("posterior", "forecast", "sensitivity", "experiments")
_LIBRARIES = ("nroy", "numpy", "scipy", "numba", "matplotlib")


def snapshot(workspace: Workspace) -> Snapshot:
    problem, summaries, fitted = workspace.problem, workspace.summaries, Fitted(workspace)
    runs, stored = workspace.completed(), workspace.ledger.runs
    waves = range(1, len(summaries) + 1) if not workspace.stale else ()
    levels = range(len(problem.settings.all_levels)) if waves else ()
    simulated = typical_values(runs) | (summaries[-1].simulated if summaries else {})
    events = [summary.event for summary in summaries]
    first_waves = {run: bisect_left(events, stored[run].settled) + 1 for run in runs.ids}
    results = {name: recall(workspace, name) for name in _RESULTS}
    return Snapshot(
        title=problem.settings.title or workspace.folder.path.resolve().name,
        statement=str(from_bytes(workspace.folder.settings_file.read_bytes()).best()),
        problem=problem,
        target=fitted.target(problem.matched_level, simulated),
        status=status(workspace),
        summaries=tuple(summaries),
        regions={level: region_at(fitted, level) for level in levels},
        found=tuple(fitted.stored(number)[1] for number in waves),
        runs=runs,
        smoothed=fitted.runs if problem.settings.runs.smooth and len(runs) else None,
        run_waves={run: wave * (wave <= len(events)) for run, wave in first_waves.items()},
        errors={run.id: run.error for run in stored.values() if run.error},
        surveys=_surveys(workspace),
        results={name: kept for name, kept in results.items() if kept is not None},
        versions={name: version(name) for name in _LIBRARIES}
        | {"Python": platform.python_version()},
        mapper=workspace.mapper,
    )


def _surveys(workspace: Workspace) -> dict[str, list[Survey]]:
    files, path = workspace.settings.observations, workspace.folder.path
    return {
        curve: read_surveys(read_table(path / file, COLUMNS), {}, [])
        for curve, file in (files.surveys if files else {}).items()
    }

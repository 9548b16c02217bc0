"""`run`: calling the simulator on what is pending, and storing each result as it arrives."""

from contextlib import closing
from typing import Any

import numpy as np

from nroy.emulation.threads import allowed_cores
from nroy.errors import InputError, counted
from nroy.problem.simulator import Simulator
from nroy.running.execute import execute, require_queue
from nroy.running.jobs import Job, Result
from nroy.running.preparing import prepare
from nroy.storage.ledger import Run
from nroy.workflows.workspace import Workspace

_FAILURES_SHOWN = 5


def require_simulator(workspace: Workspace, detach: bool = False) -> None:
    """Refuse, before any run is designed, a simulator or an executor that could not make it."""
    simulator, settings = _simulator(workspace), workspace.settings
    if detach:
        require_queue(settings.executor)
    (middle,) = workspace.space.frame(np.full((1, len(settings.inputs)), 0.5)).to_dict("records")
    levels = settings.level_names[: workspace.problem.matched_level + 1]
    jobs = [_job(workspace, Run(workspace.ledger.new_id(), level, middle)) for level in levels]
    prepare(jobs, simulator, settings.executor, workspace.folder.path, (), "", trial=True)


def _simulator(workspace: Workspace) -> Simulator:
    settings = workspace.settings
    if settings.simulator is None and not any(level.command for level in settings.levels):
        raise InputError(
            'study.toml has no [simulator]. Add one, as python = "model.py:simulate" or '
            'command = ["{study}/model"], or make the runs yourself and store them with `nroy add`.'
        )
    return settings.simulator or Simulator()


def run(workspace: Workspace, detach: bool = False) -> int:
    """How many of the runs that were pending still are."""
    simulator, console, ledger = _simulator(workspace), workspace.console, workspace.ledger
    if detach:
        require_queue(workspace.settings.executor)
    if not (batch := workspace.pending()):
        console.say("No run is pending. Propose some with `nroy design`.")
        return 0
    workspace.table(batch)  # refuses a run that lacks an input added since
    results = execute(
        [_job(workspace, pending) for pending in batch],
        simulator,
        workspace.settings.executor,
        workspace.folder.path,
        outputs=list(workspace.problem.outputs),
        workers=workspace.jobs or allowed_cores(),
        detach=detach,
    )
    finished = failed = 0
    console.progress("Running the simulator", 0, len(batch))
    with closing(results):
        for finished, result in enumerate(results, start=1):
            _store(workspace, result)
            failed += bool(result.error)
            if result.error and failed <= _FAILURES_SHOWN:
                console.say(f"Run {result.run} failed: {result.error}")
            console.progress("Running the simulator", finished, len(batch))
    ledger.refresh()
    waiting = sum(one.pending for one in batch)
    console.say(_describe(finished, failed, waiting))
    return waiting


def _describe(finished: int, failed: int, waiting: int) -> str:
    text = f"Finished {counted(finished, 'run')}"
    if failed:
        text += f", of which {failed:,} failed (see `nroy runs --details`)"
    if waiting:
        text += f". {waiting:,} in the queue: repeat this command to collect them"
    return f"{text}."


def _job(workspace: Workspace, pending: Run) -> Job:
    level = workspace.settings.all_levels[workspace.level_of(pending)]
    specs = workspace.settings.inputs.items()
    inputs: dict[str, Any] = {name: pending.values.get(name, spec.default) for name, spec in specs}
    folder = workspace.folder.run_folder(pending.id)
    return Job(
        pending.id, level.name, inputs, pending.seed or 0, folder, level.command, level.resources
    )


def _store(workspace: Workspace, result: Result) -> None:
    ledger = workspace.ledger
    outputs = {k: v for k, v in result.outputs.items() if k not in workspace.settings.inputs}
    with workspace.folder.locked():
        ledger.refresh()
        if not ledger.runs[result.run].settled:
            entry = {"run": result.run, "values": outputs, "error": result.error}
            ledger.append("result", [entry], provenance=result.provenance)

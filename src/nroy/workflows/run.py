"""`run`: calling the simulator on what is pending, and storing each result as it arrives."""

from contextlib import closing

from nroy.emulation.threads import allowed_cores
from nroy.errors import InputError
from nroy.problem.simulator import Simulator
from nroy.running.execute import execute
from nroy.running.jobs import Job, Result
from nroy.storage.ledger import Run
from nroy.workflows.workspace import Workspace


def require_simulator(workspace: Workspace) -> Simulator:
    settings = workspace.settings
    if settings.simulator is None and not any(level.command for level in settings.levels):
        raise InputError(
            'study.toml has no [simulator]. Add one, as python = "model.py:simulate" or '
            'command = ["{study}/model"], or make the runs yourself and store them with `nroy add`.'
        )
    return settings.simulator or Simulator()


def run(workspace: Workspace, detach: bool = False) -> int:
    """The number of runs still pending afterwards."""
    simulator, console = require_simulator(workspace), workspace.console
    jobs = [_job(workspace, pending) for pending in workspace.pending()]
    if not jobs:
        console.say("No run is pending. Propose some with `nroy design`.")
        return 0
    results = execute(
        jobs,
        simulator,
        workspace.settings.executor,
        workspace.folder.path,
        outputs=list(workspace.problem.outputs),
        workers=workspace.jobs or allowed_cores(),
        detach=detach,
    )
    finished = failed = 0
    console.progress("Running the simulator", 0, len(jobs))
    with closing(results):
        for result in results:
            _store(workspace, result)
            finished += 1
            if workspace.state(workspace.ledger.runs[result.run]) == "failed":
                failed += 1
                console.say(f"Run {result.run} failed: {result.error or 'no output is finite'}")
            console.progress("Running the simulator", finished, len(jobs))
    workspace.ledger.refresh()
    waiting = len(workspace.pending())
    parts = [f"Finished {finished} runs"]
    parts += [f"{failed} failed"] if failed else []
    parts += [f"{waiting} are queued or running"] if waiting else []
    console.say("; ".join(parts) + ".")
    return waiting


def _job(workspace: Workspace, pending: Run) -> Job:
    level = workspace.settings.all_levels[workspace.level_of(pending)]
    workspace.table([pending])  # refuses a run that lacks an input added since
    specs = workspace.settings.inputs.items()
    inputs = {name: pending.values.get(name, spec.default) for name, spec in specs}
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

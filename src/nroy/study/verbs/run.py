"""`run`: calling the simulator on what is pending, and storing each result as it arrives."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from nroy.errors import InputError, counted
from nroy.interface import command
from nroy.numerics.threads import allowed_cores
from nroy.problem.simulator import Simulator
from nroy.problem.validation_errors import validated
from nroy.runners.execute import execute, require_queue
from nroy.runners.functions import load_function
from nroy.runners.in_process import InProcess
from nroy.runners.jobs import Job, Result
from nroy.runners.preparing import prepare
from nroy.study.storage.ledger import Run
from nroy.study.workspace import Workspace

_FAILURES_SHOWN = 5


class _Runner:
    """The study's simulator, and where it runs."""

    def __init__(self, workspace: Workspace, detach: bool) -> None:
        settings, given = workspace.settings, dict(workspace.handle.simulator)
        if not (given or settings.simulator or any(level.command for level in settings.levels)):
            raise InputError(
                'study.toml has no [simulator]. Add one, as python = "model.py:simulate" or '
                'command = ["{study}/model"]; or give a function to Study.open, as simulator; or '
                f"make the runs yourself and store them with {command('add')}."
            )
        if detach:
            require_queue(settings.executor)
        self.workspace, self.detach = workspace, detach
        stated = settings.simulator.model_dump(exclude_defaults=True) if settings.simulator else {}
        if given.keys() & {"python", "command"}:
            stated |= {"python": None, "command": None}
        self.function = given.pop("python") if callable(given.get("python")) else None
        self.simulator = validated(Simulator, stated | given, "The simulator")
        self.here = self._in_process()

    def _in_process(self) -> InProcess | None:
        """A function is called here, unless something is asked of it that needs a process."""
        workspace, simulator, function = self.workspace, self.simulator, self.function
        executor = workspace.settings.executor
        elsewhere = executor.kind != "local" or (executor.workers or 1) > 1
        if simulator.vectorised and executor.kind != "local":
            raise InputError(
                "study.toml: a vectorised simulator is called in this process, but [executor] "
                "names a cluster. Remove either."
            )
        if simulator.vectorised and simulator.python:
            function = load_function(simulator.python, workspace.store.home)
        if function is None:
            return None
        here = InProcess(
            function, simulator, workspace.space.names, list(workspace.problem.outputs)
        )
        apart = elsewhere or simulator.timeout or simulator.template
        return here if simulator.vectorised or not apart else None

    def _elsewhere(self, jobs: Sequence[Job]) -> list[Job]:
        return [job for job in jobs if job.command or not self.here]

    def try_out(self, jobs: Sequence[Job]) -> None:
        executor, home = self.workspace.settings.executor, self.workspace.store.home
        function = None if self.here else self.function
        prepare(self._elsewhere(jobs), self.simulator, executor, home, (), "", True, function)

    def results(self, jobs: Sequence[Job]) -> Generator[list[Result], None, None]:
        workspace = self.workspace
        if self.here:
            yield from self.here.results([job for job in jobs if not job.command])
        if others := self._elsewhere(jobs):
            results = execute(
                others,
                self.simulator,
                workspace.settings.executor,
                workspace.store.home,
                outputs=list(workspace.problem.outputs),
                workers=workspace.handle.jobs or allowed_cores(),
                detach=self.detach,
                function=None if self.here else self.function,
            )
            with closing(results):
                yield from ([result] for result in results)


def require_simulator(workspace: Workspace, detach: bool = False) -> None:
    """Refuse, before any run is designed, a simulator or an executor that could not make it."""
    runner, settings = _Runner(workspace, detach), workspace.settings
    (middle,) = workspace.space.frame(np.full((1, len(settings.inputs)), 0.5)).to_dict("records")
    levels = settings.level_names[: workspace.problem.matched_level + 1]
    runner.try_out([_job(workspace, Run(workspace.ledger.new_id(), k, middle)) for k in levels])


def run(workspace: Workspace, detach: bool = False) -> int:
    """How many of the runs that were pending still are."""
    runner, console, ledger = _Runner(workspace, detach), workspace.console, workspace.ledger
    if not (batch := workspace.pending()):
        console.say(f"No run is pending. Propose some with {command('design')}.")
        return 0
    workspace.table(batch)  # refuses a run that lacks an input added since
    finished = failed = 0
    console.progress("Running the simulator", 0, len(batch))
    with closing(runner.results([_job(workspace, pending) for pending in batch])) as calls:
        for results in calls:
            _store(workspace, results)
            for result in (result for result in results if result.error):
                failed += 1
                if failed <= _FAILURES_SHOWN:
                    console.say(f"Run {result.run} failed: {result.error}")
            finished += len(results)
            console.progress("Running the simulator", finished, len(batch))
    ledger.refresh()
    waiting = sum(one.pending for one in batch)
    console.say(_describe(finished, failed, waiting))
    return waiting


def _describe(finished: int, failed: int, waiting: int) -> str:
    text = f"Finished {counted(finished, 'run')}"
    if failed:
        text += f", of which {failed:,} failed (see {command('runs', details=True)})"
    if waiting:
        text += f". {waiting:,} in the queue: repeat this command to collect them"
    return f"{text}."


def _job(workspace: Workspace, pending: Run) -> Job:
    level = workspace.settings.all_levels[workspace.level_of(pending)]
    specs = workspace.settings.inputs.items()
    inputs: dict[str, Any] = {name: pending.values.get(name, spec.default) for name, spec in specs}
    folder = workspace.store.run_folder(pending.id)
    return Job(
        pending.id, level.name, inputs, pending.seed or 0, folder, level.command, level.resources
    )


def _store(workspace: Workspace, results: Sequence[Result]) -> None:
    """The results of one call, as one event."""
    ledger, inputs = workspace.ledger, workspace.settings.inputs
    with workspace.store.locked():
        ledger.refresh()
        entries = [
            {
                "run": result.run,
                "values": {k: v for k, v in result.outputs.items() if k not in inputs},
                "error": result.error,
            }
            for result in results
            if not ledger.runs[result.run].settled
        ]
        shared = {k: v for k, v in results[0].provenance.items() if k != "seed" or not results[1:]}
        if entries:
            ledger.append("result", entries, provenance=shared)

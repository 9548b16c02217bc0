"""`run`: calling the simulator on what is pending, and storing each result as it arrives."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from nroy.errors import InputError, counted
from nroy.interface import command
from nroy.numerics.threads import allowed_cores
from nroy.runners.execute import execute, require_queue
from nroy.runners.functions import load_function
from nroy.runners.in_process import InProcess
from nroy.runners.jobs import Job, Result, has_result, is_running
from nroy.runners.notices import notices_to
from nroy.runners.preparing import prepare
from nroy.study.storage.ledger import Run
from nroy.study.verbs.collecting import begun_runs, collect_overtaken, job_for, store_results
from nroy.study.versions.current import CurrentSimulator, stated_simulator
from nroy.study.workspace import Workspace

_FAILURES_SHOWN = 5


class _Runner:
    """The study's simulator, and where it runs."""

    def __init__(self, workspace: Workspace, detach: bool) -> None:
        self.simulator, self.function = stated_simulator(workspace)
        if detach:
            require_queue(workspace.settings.executor)
        self.workspace, self.detach = workspace, detach
        self.outputs = self._wanted()
        self.here = self._in_process()

    def _wanted(self) -> dict[str, Any]:
        """The outputs, with a form for each curve and field."""
        settings, forms = self.workspace.settings, dict[str, Any]()
        for name, grid in settings.all_curves.grids.items():
            forms[name] = {"points": list(grid.items())}
        for name in settings.fields:
            forms[name] = {"shape": (cells := self.workspace.fields.grid(name)) and cells.shape}
        return dict.fromkeys(self._output_names()) | forms

    def _output_names(self) -> list[str]:
        """With their former ones, unless a bare number may stand for the only output."""
        stated = self.workspace.stated
        outputs = {
            k: v for k, v in stated.outputs.items() if k in stated.settings.outputs or not v.group
        }
        if len(outputs) == 1 and (self.function or self.simulator.python):
            return list(outputs)
        return [*outputs, *(old for spec in outputs.values() for old in spec.formerly)]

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
        here = InProcess(function, simulator, workspace.space.names, self.outputs)
        apart = elsewhere or simulator.timeout or simulator.template
        return here if simulator.vectorised or not apart else None

    def _elsewhere(self, jobs: Sequence[Job]) -> list[Job]:
        """Those for other processes, and any that one has made, or is making, already."""
        if not self.here:
            return list(jobs)
        begun = begun_runs(self.workspace)
        return [job for job in jobs if job.command or (job.run in begun and self._is_in_hand(job))]

    def _is_in_hand(self, job: Job) -> bool:
        """A worker takes over a run whose holder dies, and cannot call a vectorised function."""
        return has_result(job.folder) or (is_running(job.folder) and not self.simulator.vectorised)

    def try_out(self, jobs: Sequence[Job]) -> None:
        executor, home = self.workspace.settings.executor, self.workspace.store.home
        prepare(self._elsewhere(jobs), self.simulator, executor, home, (), "", True, self.function)

    def results(self, jobs: Sequence[Job]) -> Generator[list[Result], None, None]:
        workspace, others = self.workspace, self._elsewhere(jobs)
        if self.here:
            apart, runs = {job.run for job in others}, workspace.ledger.runs
            own = [job for job in jobs if job.run not in apart]
            yield from self.here.results(own, lambda job: runs[job.run].pending)
        if others:
            results = execute(
                others,
                self.simulator,
                workspace.settings.executor,
                workspace.store.home,
                outputs=self.outputs,
                workers=workspace.handle.jobs or allowed_cores(),
                detach=self.detach,
                function=self.function,
            )
            with closing(results):
                yield from ([result] for result in results)


def require_simulator(workspace: Workspace, detach: bool = False) -> None:
    """Refuse, before any run is designed, a simulator or an executor that could not make it."""
    runner, settings = _Runner(workspace.trusting(), detach), workspace.settings
    CurrentSimulator(workspace).require_unchanged()
    (middle,) = workspace.space.frame(np.full((1, len(settings.inputs)), 0.5)).to_dict("records")
    levels = settings.level_names[: workspace.problem.matched_level + 1]
    runner.try_out([job_for(workspace, Run(workspace.ledger.new_id(), k, middle)) for k in levels])


def run(workspace: Workspace, detach: bool = False, keep_outdated: bool = False) -> int:
    """How many of the runs that were pending still are."""
    workspace = workspace.as_stored()
    runner, console, ledger = _Runner(workspace, detach), workspace.console, workspace.ledger
    before = CurrentSimulator(workspace)
    if not keep_outdated:
        before.require_unchanged()
    elif kept := before.outdated():
        before.stamp([ledger.runs[one] for one in kept])
        console.say(f"Kept {counted(len(kept), 'run')}, as if today's simulator had made them.")
    collect_overtaken(workspace, ledger.runs)
    if not (batch := workspace.pending()):
        console.say(f"No run is pending. Propose some with {command('design')}.")
        return 0
    workspace.table(batch)  # refuses a run that lacks an input added since
    made = (one for one in ledger.runs.values() if one.simulated and not one.withdrawn)
    before.stamp([*batch, *(one for one in made if not one.version)])
    try:
        finished, failed = _make(runner, [job_for(workspace, pending) for pending in batch])
    finally:
        then, now = before.function_parts, CurrentSimulator(workspace).function_parts
        before.stamp(batch, varying=[part for part in then if now.get(part) != then[part]])
    ledger.refresh()
    waiting = sum(one.pending for one in batch)
    console.say(_describe(finished, failed, waiting))
    CurrentSimulator(workspace).require_unchanged()  # It may have been edited meanwhile.
    return waiting


def _make(runner: _Runner, jobs: Sequence[Job]) -> tuple[int, int]:
    """How many finished, and how many of those failed."""
    console, finished, failed = runner.workspace.console, 0, 0
    console.progress("Running the simulator", 0, len(jobs))
    with notices_to(console.say), closing(runner.results(jobs)) as calls:
        for results in calls:
            store_results(runner.workspace, results)
            for result in (result for result in results if result.error):
                failed += 1
                if failed <= _FAILURES_SHOWN:
                    console.say(f"Run {result.run} failed: {result.error}")
            finished += len(results)
            console.progress("Running the simulator", finished, len(jobs))
    return finished, failed


def _describe(finished: int, failed: int, waiting: int) -> str:
    text = f"Finished {counted(finished, 'run')}"
    if failed:
        text += f", of which {failed:,} failed (see {command('runs', details=True)})"
    if waiting:
        text += (
            f". {waiting:,} in the queue, or waiting to join it: "
            "repeat this command to collect them"
        )
    return f"{text}."

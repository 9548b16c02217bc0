"""Makes pending runs, so that none is lost and none is made twice."""

import json
import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from nroy.errors import InputError
from nroy.interface import option
from nroy.problem.simulator import Executor, Resources, Simulator
from nroy.runners.dispatch import Dispatch, settle_if_answered, stored_result
from nroy.runners.files import reporting_disk_errors
from nroy.runners.folders import RunFolder
from nroy.runners.jobs import Job, Result
from nroy.runners.notices import UnusableOutputs
from nroy.runners.pools import LocalPool, Pool
from nroy.runners.preparing import prepare
from nroy.runners.requests import requested
from nroy.runners.submissions import submit
from nroy.runners.tracking import cancel_job


def execute(
    jobs: Sequence[Job],
    simulator: Simulator,
    executor: Executor,
    study: Path,
    *,
    outputs: Collection[str],
    workers: int,
    detach: bool = False,
    function: Callable[..., Any] | None = None,
) -> Generator[Result, None, None]:
    """Yield each job's result: first those already in their folders, then others as they finish.

    Runs that another process or the queue has in hand are waited for. With `detach`, those are
    skipped and the rest are submitted to Slurm. A run cancelled meanwhile yields nothing. Closing
    the iterator stops the runs that it started, and they stay pending. A `function` takes the place
    of the one that `simulator` names.
    """
    if detach:
        require_queue(executor)
    study, batch = study.resolve(), uuid.uuid4().hex[:12]
    with reporting_disk_errors(study):
        pending, noted = list(jobs), UnusableOutputs().noted
        yield from map(noted, _collect(pending))
        settle_if_answered(pending, simulator.retries)
        yield from _collect(pending)
        if not pending:
            return
        orders = prepare(pending, simulator, executor, study, outputs, batch, function=function)
        if detach:
            submit(list(zip(pending, orders, strict=True)), executor, study)
            return
        # The orders go first on the way out: that stops the runs for which the pools then wait.
        with (
            closing(_Pools(pending, executor, study, batch, workers)) as pools,
            ExitStack() as stop,
        ):
            for job, order in zip(pending, orders, strict=True):
                path = RunFolder(job.folder).order(batch)
                path.parent.mkdir(parents=True, exist_ok=True)
                stop.callback(path.unlink, missing_ok=True)
                path.write_text(json.dumps(vars(order)), encoding="utf-8")
            yield from map(noted, Dispatch(pending, batch, simulator, pools.for_job).results())


def require_queue(executor: Executor) -> None:
    """Refuse unless runs can be detached from here."""
    if executor.kind != "slurm":
        raise InputError(
            f'{option("detach")} submits to Slurm, but the executor is "{executor.kind}". '
            f'Set kind = "slurm" under [executor] in study.toml, or leave {option("detach")} out.'
        )
    if not shutil.which("sbatch"):
        raise InputError(
            f"{option('detach')} needs sbatch, which is not installed here. Use a login node."
        )


def cancel(folder: Path) -> None:
    """Stop a run that is no longer wanted, wherever it is waiting or running."""
    run = RunFolder(folder)
    run.withdraw_orders()
    cancel_job(run)


def _collect(pending: list[Job]) -> Iterator[Result]:
    """Yield the results that are there, and leave only the other jobs in `pending`."""
    results = [stored_result(job) for job in pending]
    pending[:] = [job for job, result in zip(pending, results, strict=True) if not result]
    yield from filter(None, results)


class _Pools:
    """Opens pools when they are first needed: on a queue one for each kind of resources."""

    def __init__(
        self, jobs: Sequence[Job], executor: Executor, study: Path, batch: str, workers: int
    ) -> None:
        self._executor, self._study, self._batch, self._workers = executor, study, batch, workers
        self._sizes = Counter(map(self._resources, jobs))
        self._open: dict[Resources, Pool] = {}

    def for_job(self, job: Job) -> Pool:
        resources = self._resources(job)
        if resources not in self._open:
            self._open[resources] = self._new(resources)
        return self._open[resources]

    def close(self) -> None:
        with ExitStack() as stack:
            for pool in self._open.values():
                stack.callback(pool.close)

    def _resources(self, job: Job) -> Resources:
        if self._executor.kind in ("local", "dask"):
            return self._executor.resources
        return requested(self._executor, job.resources)

    def _new(self, resources: Resources) -> Pool:
        if self._executor.kind == "local":
            workers = min(self._workers, self._executor.workers or self._workers)
            return LocalPool(self._batch, max(1, workers))
        from nroy.runners.clusters import DaskPool

        return DaskPool(self._executor, resources, self._study, self._batch, self._sizes[resources])

"""Feeds a batch's orders to pools, and yields each result as it appears."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from nroy.errors import NroyError, StateError
from nroy.problem.simulator import Simulator
from nroy.runners.files import read_record
from nroy.runners.folders import RunFolder
from nroy.runners.jobs import Job, Result
from nroy.runners.notices import notify
from nroy.runners.pacing import Backoff
from nroy.runners.pools import Pool, WorkersLostError
from nroy.runners.queue_commands import QueueSilentError
from nroy.runners.tracking import settle_dead_jobs
from nroy.runners.worker import cut_off

_POLL_SECONDS = 0.2
_LONGEST_POLL_SECONDS = 60
_LONGEST_QUEUE_POLL_SECONDS = 120  # Slurm remembers how a job ended for 300 s, by default.
_FOLDERS_A_SECOND = 25


def stored_result(job: Job) -> Result | None:
    """The result in the job's folder, if it has one."""
    if (record := read_record(RunFolder(job.folder).result)) is None:
        return None
    if any(job.inputs.get(name, value) != value for name, value in record.pop("inputs").items()):
        raise StateError(
            f"{job.folder} holds the result of a run with other inputs, perhaps of an earlier "
            "study. Move that folder away, and run again."
        )
    return Result(**record)


def settle_if_answered(jobs: Sequence[Job], retries: int, quietly: bool = False) -> bool:
    """Settle the dead jobs, and return True. If the queue is silent, all are taken to be live."""
    try:
        settle_dead_jobs(jobs, retries)
    except QueueSilentError as error:
        if not quietly:
            notify(f"{error} Until the queue answers, its jobs are taken to be alive.")
        return False
    return True


def stop_if_all_failed(
    errors: Mapping[str, str | None], stop_after: int, cause: BaseException | None = None
) -> None:
    """Judged by the first runs to start: the first to end are the likeliest to have failed."""
    if not (errors and len(errors) == stop_after and all(errors.values())):
        return
    run, error = next(iter(errors.items()))
    raise StateError(
        f"The first {len(errors)} runs all failed, so the rest are left pending. Correct "
        f"the simulator, or set stop_after = 0 under [simulator] to go on.\n{run}: {error}"
    ) from cause


class Dispatch:
    """Each run is ready (by level), in a pool, or in the hands of another process or the queue."""

    def __init__(
        self, jobs: Sequence[Job], batch: str, simulator: Simulator, pool: Callable[[Job], Pool]
    ) -> None:
        self._batch, self._simulator, self._pool = batch, simulator, pool
        self._ready: dict[str, deque[Job]] = defaultdict(deque)
        self._active: dict[Future[None], tuple[Job, Pool]] = {}
        self._pools: set[Pool] = set()
        self._elsewhere = list(jobs)
        self._first_runs: dict[str, dict[str, str | None]] = defaultdict(dict)
        self._error: NroyError | None = None
        self._looks = Backoff(_POLL_SECONDS, _LONGEST_POLL_SECONDS)
        self._queue_polls, self._answered = Backoff(1, _LONGEST_QUEUE_POLL_SECONDS), True
        self._queue_polls.pause()
        self._finished = 0
        self._finished_before: dict[str, int] = {}  # by run, as it went to its pool

    def results(self) -> Iterator[Result]:
        """All the results. After an error, the runs under way finish and then it is raised."""
        while self._active or (not self._error and (self._elsewhere or any(self._ready.values()))):
            try:
                if not self._error:
                    yield from self._look_elsewhere()
                    self._start_runs()
            except NroyError as error:
                self._error = error
            self._tend_pools()
            if self._active:
                for future in wait(self._active, _POLL_SECONDS, FIRST_COMPLETED).done:
                    yield from self._finish(future)
            elif self._elsewhere and not self._error:
                time.sleep(_POLL_SECONDS)
        if self._error:
            raise self._error

    def _tend_pools(self) -> None:
        """A pool whose runs can never finish is given up. The other pools' runs go on."""
        for pool in list(self._pools):
            try:
                pool.capacity()
            except NroyError as error:
                self._error = self._error or error
                self._pools.remove(pool)
                self._active = {k: run for k, run in self._active.items() if run[1] is not pool}

    def _look_elsewhere(self) -> Iterator[Result]:
        if not (self._elsewhere and self._looks.is_due()):
            return
        if self._queue_polls.is_due():
            retries = self._simulator.retries
            self._answered = settle_if_answered(self._elsewhere, retries, not self._answered)
            self._queue_polls.pause()
        jobs, self._elsewhere = self._elsewhere, []
        for job in jobs:
            folder = RunFolder(job.folder)
            if result := self._collect(job):
                yield result
            elif not folder.order(self._batch).exists():
                # It was cancelled, unless a job of 0.1.0 has just left its result.
                yield from filter(None, [self._collect(job)])
            elif folder.submission.exists() or folder.is_claimed():
                self._elsewhere.append(job)
            else:
                self._ready[job.level].append(job)
        self._looks.pause(at_least=len(self._elsewhere) / _FOLDERS_A_SECOND)

    def _start_runs(self) -> None:
        for level, jobs in self._ready.items():
            if not jobs:
                continue
            first_runs = self._first_runs[level]
            stop_if_all_failed(first_runs, self._simulator.stop_after)
            self._pools.add(pool := self._pool(jobs[0]))
            held = sum(other is pool for _, other in self._active.values())
            for _ in range(min(len(jobs), pool.capacity() - held)):
                job = jobs.popleft()
                self._active[pool.submit(RunFolder(job.folder).order(self._batch))] = job, pool
                self._finished_before[job.run] = self._finished
                if len(first_runs) < self._simulator.stop_after:
                    first_runs[job.run] = None

    def _collect(self, job: Job) -> Result | None:
        if result := stored_result(job):
            self._finished += 1
            if job.run in self._first_runs[job.level]:
                self._first_runs[job.level][job.run] = result.error
        return result

    def _finish(self, future: Future[None]) -> Iterator[Result]:
        job, _ = self._active.pop(future)
        if result := self._collect(job):
            yield result
            return
        try:
            future.result()
            self._elsewhere.append(job)
        except WorkersLostError:
            # If those workers finished other runs, this one may only have been waiting its turn.
            if self._finished > self._finished_before[job.run]:
                self._elsewhere.append(job)
            else:
                self._error = self._error or cut_off(job.run)
        except NroyError as error:
            self._error = self._error or error
        except Exception as error:
            self._error = self._error or StateError(
                f"The executor lost run {job.run}, which is still pending: "
                f"{type(error).__name__}: {error}. Check its workers, then run again."
            )

"""Feeds a batch's orders to pools, and yields each result as it appears."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from nroy.errors import NroyError, StateError
from nroy.problem.simulator import Simulator
from nroy.runners.folders import RunFolder, read_record
from nroy.runners.jobs import Job, Result
from nroy.runners.pools import Pool
from nroy.runners.submissions import settle_dead_jobs

_POLL_SECONDS = 0.2
_LONGEST_QUEUE_POLL_SECONDS = 60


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


def all_failed(errors: Mapping[str, str | None]) -> StateError:
    """Given the error of each of the first runs."""
    run, error = next(iter(errors.items()))
    return StateError(
        f"The first {len(errors)} runs all failed, so the rest are left pending. Correct "
        f"the simulator, or set stop_after = 0 under [simulator] to go on.\n{run}: {error}"
    )


class Dispatch:
    """Each run is ready (by level), in a pool, or in the hands of another process or the queue."""

    def __init__(
        self, jobs: Sequence[Job], batch: str, simulator: Simulator, pool: Callable[[Job], Pool]
    ) -> None:
        self._batch, self._simulator, self._pool = batch, simulator, pool
        self._ready: dict[str, deque[Job]] = defaultdict(deque)
        self._active: dict[Future[None], tuple[Job, Pool]] = {}
        self._elsewhere = list(jobs)
        self._first_runs: dict[str, dict[str, str | None]] = defaultdict(dict)
        self._error: NroyError | None = None
        self._began = self._queue_polled = time.monotonic()
        self._looked_elsewhere = -_POLL_SECONDS

    def results(self) -> Iterator[Result]:
        """All the results. After an error, the runs under way finish and then it is raised."""
        while self._active or (not self._error and (self._elsewhere or any(self._ready.values()))):
            try:
                if not self._error:
                    yield from self._look_elsewhere()
                    self._start_runs()
            except NroyError as error:
                self._error = error
            if self._active:
                for pool in {pool for _, pool in self._active.values()}:
                    pool.capacity()  # It raises if its runs can never finish.
                for future in wait(self._active, _POLL_SECONDS, FIRST_COMPLETED).done:
                    yield from self._finish(future)
            elif self._elsewhere and not self._error:
                time.sleep(_POLL_SECONDS)
        if self._error:
            raise self._error

    def _look_elsewhere(self) -> Iterator[Result]:
        now = time.monotonic()
        if now - self._looked_elsewhere < _POLL_SECONDS:
            return
        self._looked_elsewhere = now
        if now - self._queue_polled > min(1 + (now - self._began) / 5, _LONGEST_QUEUE_POLL_SECONDS):
            settle_dead_jobs(self._elsewhere, self._simulator.retries)
            self._queue_polled = now
        jobs, self._elsewhere = self._elsewhere, []
        for job in jobs:
            folder = RunFolder(job.folder)
            wanted = folder.order(self._batch).exists()  # First, since a result removes the order.
            if result := stored_result(job):
                yield result
            elif wanted and (folder.submission.exists() or folder.is_claimed()):
                self._elsewhere.append(job)
            elif wanted:
                self._ready[job.level].append(job)

    def _start_runs(self) -> None:
        for level, jobs in self._ready.items():
            if not jobs:
                continue
            first_runs = self._first_runs[level]
            self._stop_if_all_failed(first_runs)
            pool = self._pool(jobs[0])
            held = sum(other is pool for _, other in self._active.values())
            for _ in range(min(len(jobs), pool.capacity() - held)):
                job = jobs.popleft()
                self._active[pool.submit(RunFolder(job.folder).order(self._batch))] = job, pool
                if len(first_runs) < self._simulator.stop_after:
                    first_runs[job.run] = None

    def _stop_if_all_failed(self, errors: dict[str, str | None]) -> None:
        """Judged by the first runs to start: the first to end are the likeliest to have failed."""
        if errors and len(errors) == self._simulator.stop_after and all(errors.values()):
            raise all_failed(errors)

    def _finish(self, future: Future[None]) -> Iterator[Result]:
        job, _ = self._active.pop(future)
        if result := stored_result(job):
            if job.run in self._first_runs[job.level]:
                self._first_runs[job.level][job.run] = result.error
            yield result
            return
        try:
            future.result()
            self._elsewhere.append(job)
        except NroyError as error:
            self._error = self._error or error
        except Exception as error:
            self._error = self._error or StateError(
                f"The executor lost run {job.run}, which is still pending: "
                f"{type(error).__name__}: {error}. Check its workers, then run again."
            )

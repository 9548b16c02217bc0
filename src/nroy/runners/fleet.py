"""Keeps as many of a queue's jobs as there is work for, and notices those that die."""

import re
import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from distributed import SchedulerPlugin

from nroy.errors import InputError, StateError
from nroy.runners import queue_commands, slurm
from nroy.runners.folders import end_of
from nroy.runners.notices import notify
from nroy.runners.pacing import Backoff
from nroy.runners.queue_commands import QueueFullError, QueueSilentError
from nroy.runners.queues import Queue

_MOST_FAILURES = 3
_IDLE_SECONDS = 10
_RETRY_SECONDS = (5, 300)
_POLL_SECONDS = (1, 120)


@dataclass(frozen=True)
class _Job:
    id: str
    cluster: str | None = None


class _Arrivals(SchedulerPlugin):
    """The workers that have ever connected, by name, however briefly."""

    def __init__(self) -> None:
        self.addresses: dict[str, str] = {}

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self.addresses[scheduler.workers[worker].name] = worker


class Fleet:
    """Up to `most` jobs. Dask's own scaling never learns of a refusal, or of an early death."""

    def __init__(self, queue: Queue, client: Any, most: int) -> None:
        self._queue, self._client, self._most = queue, client, most
        self._arrivals, self._job_name = _Arrivals(), queue.cluster.job_name
        queue.cluster.scheduler.add_plugin(self._arrivals)
        prefix = f"worker-{uuid.uuid4().hex[:8]}"
        self._names = (f"{prefix}-{number}" for number in count())
        self._jobs: dict[str, _Job] = {}  # by the worker's name
        self._polls, self._retries = Backoff(*_POLL_SECONDS), Backoff(*_RETRY_SECONDS)
        self._all_needed = time.monotonic()
        self._failures = 0
        self.obstacle = ""  # why the last job was not submitted, or did not connect

    def tend(self, tasks: int) -> None:
        """Call it every second or so. Raises if there is no worker, and no hope of one."""
        # In this order, so that a worker that is just connecting is not taken to have left.
        addresses, present = dict(self._arrivals.addresses), self._client.nthreads()
        seen = [name for name in self._jobs if name in addresses]
        self._end([name for name in seen if addresses[name] not in present])
        if present:
            self._failures = 0
        self._find_dead()
        if not present and self._failures >= min(_MOST_FAILURES, self._most):
            raise StateError(self.obstacle)
        wanted = min(tasks, self._most)
        if len(self._jobs) <= wanted:
            self._all_needed = time.monotonic()
            self._grow(wanted)
        elif time.monotonic() - self._all_needed > _IDLE_SECONDS:
            self._shrink(len(self._jobs) - wanted)

    def close(self) -> None:
        self._end(list(self._jobs))

    def _waiting(self) -> list[str]:
        return [name for name in self._jobs if name not in self._arrivals.addresses]

    def _grow(self, wanted: int) -> None:
        while len(self._jobs) < wanted and self._retries.is_due():
            name = next(self._names)
            try:
                self._jobs[name] = self._submit(name)
            except (QueueFullError, QueueSilentError) as error:
                self._back_off(
                    f"The queue takes no more jobs for now, and will be retried. {error}"
                )
            except InputError as error:
                if not self._jobs:
                    raise StateError(str(error)) from None
                self._back_off(str(error))

    def _back_off(self, obstacle: str) -> None:
        if obstacle != self.obstacle:
            notify(obstacle)
        self.obstacle = obstacle
        self._retries.pause()

    def _shrink(self, excess: int) -> None:
        """Jobs that still wait go first. An idle worker hands over what it holds, and ends."""
        waiting = self._waiting()[::-1][:excess]
        self._end(waiting)
        idle = [address for address, tasks in self._client.processing().items() if not tasks]
        if spare := idle[: excess - len(waiting)]:
            self._client.retire_workers(spare, close_workers=True)

    def _find_dead(self) -> None:
        if not (self._waiting() and self._polls.is_due()):
            return
        with suppress(QueueSilentError):
            live = self._live()
            dead = [name for name in self._waiting() if self._jobs[name] not in live]
            if dead:
                self._failures += len(dead)
                self._back_off(
                    f"Job {self._jobs[dead[0]].id} ended before its worker connected. Check setup "
                    "and options under [executor], and that the nodes can reach this machine. "
                    + end_of(self._queue.log(dead[0]))
                )
                self._end(dead)
        self._polls.pause()

    def _submit(self, name: str) -> _Job:
        log = self._queue.log(name)
        script = log.with_suffix(".sh")
        script.write_text(self._queue.script(name), encoding="utf-8")
        try:
            job, cluster = self._hand_in(script, log)
        except QueueFullError:
            script.unlink()
            raise
        if not job:
            raise StateError(
                f"The queue took {script} but named no job, so nroy cannot follow it. Remove any "
                "directive that silences it, such as --quiet."
            )
        return _Job(job, cluster)

    def _hand_in(self, script: Path, log: Path) -> tuple[str | None, str | None]:
        if self._queue.kind != "slurm":
            printed = queue_commands.submit(["qsub", str(script)])
            found = re.search(r"^(?:Your job )?(\d+)", printed, re.MULTILINE)
            return found[1] if found else None, None
        output = f"--output={str(log).replace('%', '%%')}"
        options = [f"--job-name={self._job_name}", output, "--open-mode=append"]
        job, cluster = slurm.submit(script, options)
        return job, cluster or slurm.stated_clusters(script.read_text(encoding="utf-8"))

    def _live(self) -> set[_Job]:
        if self._queue.kind != "slurm":
            # PBS and SGE both list a job's id first, and its state fifth. C and F are PBS's
            # words for a job that has ended, and Eqw is SGE's for one that could not start.
            rows = [line.split() for line in queue_commands.ask(["qstat"]).splitlines()]
            live = [row[0] for row in rows if row[4:] and row[4] not in ("C", "F", "Eqw")]
            return {_Job(job.partition(".")[0]) for job in live}
        return {
            _Job(task.id, cluster)
            for cluster in {job.cluster for job in self._jobs.values()}
            for task in slurm.tasks([self._job_name], cluster)
            if task.is_live
        }

    def _end(self, names: Collection[str]) -> None:
        """Cancel these jobs. One that is missed finds no work, or no scheduler, and ends."""
        jobs = [self._jobs.pop(name) for name in names]
        for cluster in {job.cluster for job in jobs}:
            ids = [job.id for job in jobs if job.cluster == cluster]
            with suppress(StateError):
                if self._queue.kind == "slurm":
                    slurm.cancel(ids, cluster)
                else:
                    queue_commands.ask(["qdel", *ids])

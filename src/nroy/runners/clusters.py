"""Dask clusters: one that is reached by address, or one started through a batch queue."""

import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from nroy.arrays import Map
from nroy.errors import InputError, NroyError, StateError
from nroy.problem.simulator import Executor, Resources
from nroy.runners.pools import WorkersLostError, carry_out, dismiss_workers
from nroy.runners.queues import open_queue
from nroy.runners.requests import requested

if TYPE_CHECKING:
    from nroy.runners.fleet import Fleet

_T = TypeVar("_T")
_U = TypeVar("_U")

_DEFAULT_QUEUE_JOBS = 20
_COUNT_SECONDS = 1.0


@contextmanager
def cluster_map(executor: Executor, study: Path) -> Iterator[Map]:
    """An ordered `map` on the study's cluster, which holds only a few items at a time."""
    with closing(_Cluster(executor, None, study)) as cluster:
        yield cluster.map


class _Cluster:
    """A client, and the queue's jobs if they are ours to start and stop."""

    def __init__(
        self, executor: Executor, resources: Resources | None, study: Path, most: int | None = None
    ) -> None:
        if executor.kind == "local":
            raise InputError("study.toml names no cluster. Set kind under [executor].")
        self._executor = executor
        self._fleet: Fleet | None = None
        self._unfinished: list[Any] = []
        self._jobs = 0 if executor.address else executor.workers or _DEFAULT_QUEUE_JOBS
        self._jobs = min(self._jobs, most or self._jobs)
        self._threads, self._counted, self._last_worker = 0, -_COUNT_SECONDS, time.monotonic()
        with ExitStack() as stack:
            try:
                self.client = self._connect(resources, study, stack)
            except ImportError as error:
                raise InputError(
                    f'The executor "{executor.kind}" needs {error.name}. '
                    'Install it with: pip install "nroy[cluster]"'
                ) from None
            except NroyError:
                raise
            except (OSError, RuntimeError, TypeError, ValueError) as error:
                raise StateError(
                    f"The {executor.kind} cluster cannot be reached or started: {error}\n"
                    "Check [executor] and the resources in study.toml."
                ) from None
            self._stack = stack.pop_all()

    def _connect(self, resources: Resources | None, study: Path, stack: ExitStack) -> Any:
        from distributed import Client

        if self._executor.address:
            options = self._executor.options
            return stack.enter_context(
                Client(self._executor.address, set_as_default=False, **options)
            )
        from nroy.runners.fleet import Fleet

        queue = stack.enter_context(
            open_queue(self._executor, resources or requested(self._executor), study)
        )
        client = stack.enter_context(Client(queue.cluster, set_as_default=False))
        self._fleet = stack.enter_context(closing(Fleet(queue, client, self._jobs)))
        return client

    def capacity(self) -> int:
        """How many tasks can run at once. Raises if there is no worker, nor likely to be one."""
        now = time.monotonic()
        if now - self._counted > _COUNT_SECONDS:
            self._unfinished = [future for future in self._unfinished if not future.done()]
            try:
                self._threads, self._counted = sum(self.client.nthreads().values()), now
            except Exception as error:  # What a closed client raises depends on when it noticed.
                raise StateError(f"The Dask scheduler is lost: {error}. Restart it.") from None
            if self._threads or not self._unfinished:
                self._last_worker = now
            if self._fleet:
                self._fleet.tend(len(self._unfinished))
        if now - self._last_worker > max(self._executor.wait, 2 * _COUNT_SECONDS):
            obstacle = self._fleet.obstacle if self._fleet else ""
            raise StateError(
                f"The cluster has had no worker for {self._executor.wait:g} s. Check the workers' "
                f"logs, or raise wait under [executor]. {obstacle}".strip()
            )
        return self._jobs or self._executor.workers or max(1, self._threads)

    def map(self, function: Callable[[_T], _U], items: Iterable[_T], /) -> Iterator[_U]:
        """`function` is sent once, as a task, so that it survives the loss of any worker."""
        shared = self._submit(partial(_identity, function))
        futures: deque[Any] = deque()
        try:
            for item in items:
                futures.append(self._submit(partial(_apply, item), shared))
                while len(futures) >= 2 * self.capacity():
                    yield self._result(futures.popleft())
            while futures:
                yield self._result(futures.popleft())
        finally:
            for future in (*futures, shared):
                future.release()

    def _submit(self, *call: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._unfinished.append(self.client.submit(*call, pure=False))
        return self._unfinished[-1]

    def _result(self, future: Any) -> Any:
        while not future.done():
            self.capacity()
            with suppress(TimeoutError):
                future.exception(timeout=_COUNT_SECONDS)
        return future.result()

    def close(self) -> None:
        """Disconnect, and cancel any jobs that we queued."""
        self._stack.close()


class DaskPool(_Cluster):
    """A pool for runs. A Dask task only passes its order to a worker process on its node."""

    def __init__(
        self, executor: Executor, resources: Resources, study: Path, batch: str, runs: int
    ) -> None:
        super().__init__(executor, resources, study, runs)
        self._batch = batch
        self._tasks = self.client.get_executor(pure=False)

    def submit(self, order: Path) -> Future[None]:
        outcome: Future[None] = Future()
        self._unfinished.append(outcome)
        task = self._tasks.submit(carry_out, str(order), self._batch)
        task.add_done_callback(partial(_pass_on, outcome))
        return outcome

    def close(self) -> None:
        with suppress(Exception):  # The cluster may be gone, and its processes with it.
            self._tasks.shutdown(wait=False)
            self.client.run(dismiss_workers, self._batch, on_error="ignore")
        super().close()


def _pass_on(outcome: Future[None], task: Future[None]) -> None:
    from distributed import KilledWorker

    try:
        outcome.set_result(task.result())
    except KilledWorker:
        outcome.set_exception(WorkersLostError())
    except Exception as error:
        outcome.set_exception(error)


def _identity(value: _T) -> _T:
    return value


def _apply(item: _T, function: Callable[[_T], _U]) -> _U:
    return function(item)

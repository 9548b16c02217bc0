"""A thread pool for compiled loops and small factorisations."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from nroy.arrays import Map

_T = TypeVar("_T")
_U = TypeVar("_U")


def allowed_cores() -> int:
    """The cores that this process may use, within any scheduler's allocation."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    granted = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "NCPUS", "NSLOTS"))
    return min([cores, *(int(value) for value in granted if value.isdigit() and int(value))])


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS's own threads would compete with the pool's, and change results with their number.

    threadpoolctl's `limit` would take a fifth of the time of one point's likelihood.
    """
    changed = [(one, count) for one in _libraries() if (count := one.get_num_threads()) != 1]
    try:
        for library, _ in changed:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in changed:
            library.set_num_threads(count)


def thread_map(jobs: int | None = None) -> Map:
    """An ordered map that holds only a few items at a time, so `items` may be endless."""
    workers = jobs if jobs and jobs > 0 else allowed_cores()

    def mapped(function: Callable[[_T], _U], items: Iterable[_T], /) -> Iterator[_U]:
        with single_threaded_blas(), ThreadPoolExecutor(workers) as pool:
            pending: deque[Future[_U]] = deque()
            try:
                for item in items:
                    pending.append(pool.submit(function, item))
                    if len(pending) > 2 * workers:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            finally:
                for future in pending:
                    future.cancel()

    return mapped

"""Hands orders to worker processes on this machine, whether it is a laptop or a Dask node."""

import json
import subprocess
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from nroy.errors import InputError, StateError
from nroy.runners.processes import describe_exit, python_module

_MAX_WORKER_DEATHS = 3
_idle: defaultdict[str, list["subprocess.Popen[bytes]"]] = defaultdict(list)


class WorkersLostError(Exception):
    """Worker after worker was lost while it held an order."""


class Pool(Protocol):
    """Somewhere to carry out one batch's orders."""

    def capacity(self) -> int:
        """How many orders it should hold at once. It is called often, and may raise NroyError."""

    def submit(self, order: Path) -> Future[None]:
        """Start `carry_out` on the order."""

    def close(self) -> None:
        """Release the workers."""


class LocalPool:
    """Up to `workers` processes here."""

    def __init__(self, batch: str, workers: int) -> None:
        self._batch, self._workers = batch, workers
        self._threads = ThreadPoolExecutor(workers)

    def capacity(self) -> int:
        return self._workers

    def submit(self, order: Path) -> Future[None]:
        return self._threads.submit(carry_out, str(order), self._batch)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        dismiss_workers(self._batch)


def carry_out(order: str, batch: str) -> None:
    """Have a worker try the order. The run's folder then shows what came of it."""
    if not Path(order).parent.is_dir():
        raise StateError(
            f"A worker cannot see {Path(order).parent.parent}. Keep the study on a disk that all "
            "the nodes share, under the same path."
        )
    for _ in range(_MAX_WORKER_DEATHS):
        worker = _take_worker(batch)
        assert worker.stdin and worker.stdout
        with suppress(BrokenPipeError):
            worker.stdin.write(json.dumps(order).encode() + b"\n")
            worker.stdin.flush()
        if line := worker.stdout.readline():
            _idle[batch].append(worker)
            if (reply := json.loads(line)) is None:
                return
            kind = InputError if reply["exit_code"] == InputError.exit_code else StateError
            raise kind(reply["message"])
        last_words = worker.communicate()[1].decode(errors="replace").strip()[-500:]
        if worker.returncode == 0:  # It was told to stop, as when this node's job is ending.
            return
    raise StateError(
        f"The process that makes {Path(order).parent.parent} {describe_exit(worker.returncode)}, "
        f"{_MAX_WORKER_DEATHS} times over. The run is still pending; check the machine's memory "
        f"and limits, then run it again. {last_words}"
    )


def dismiss_workers(batch: str) -> None:
    """End the batch's idle workers."""
    for worker in _idle.pop(batch, []):
        worker.communicate()


def _take_worker(batch: str) -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        return _idle[batch].pop()
    # In a session of its own, the worker outlives a closed terminal and finishes its run.
    pipe = subprocess.PIPE
    command = python_module("nroy.runners.worker")
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)

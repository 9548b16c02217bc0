"""A run's folder, through which all the processes that care about the run agree.

- Whoever holds the *claim*, a lock that ends with its process, may make, submit or settle the run.
- An *order* says how to make the run, on behalf of one batch. Deleting it stops that work.
- A *submission* says that the run belongs to a job in the queue.
- The *result* is written once, atomically, and is final.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nroy.errors import StateError

_RESERVED_BYTES = 128 * 1024


class RunFolder:
    """The places in one run's folder. nroy's own records are kept apart, in `.nroy`."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.inputs = self.path / "inputs.json"
        self.outputs = self.path / "outputs.json"
        self.log = self.path / "log.txt"
        self.queue_log = self.path / "slurm.log"
        self.records = self.path / ".nroy"
        self.result = self.records / "result.json"
        self.submission = self.records / "submission.json"
        self.started = self.records / "started"
        self._lock = self.records / "lock"

    def order(self, batch: str) -> Path:
        """The order from the batch of that name."""
        return self.records / f"order-{batch}.json"

    def withdraw_orders(self) -> None:
        """Stop all work on the run, wherever it is going on."""
        for order in self.records.glob("order-*.json"):
            order.unlink(missing_ok=True)

    @contextmanager
    def claim(self) -> Iterator[int | None]:
        """The descriptor of the run's lock, or None if another process holds it."""
        with self._lock.open("ab") as file:
            yield file.fileno() if self._acquire(file.fileno(), shared=False) else None

    def is_claimed(self) -> bool:
        """Whether a live process holds the run. Nothing is written."""
        try:
            with self._lock.open("rb") as file:
                return not self._acquire(file.fileno(), shared=True)
        except FileNotFoundError:
            return False

    def _acquire(self, descriptor: int, shared: bool) -> bool:
        import fcntl  # Windows has none, and needs none to design, add and list runs.

        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            raise StateError(
                f"{self.path} cannot be locked: {error.strerror}. Keep the study on a file system "
                "with locks; Lustre needs the mount option flock."
            ) from None
        return True

    def reserve_space(self) -> None:
        """Take the result's disk space now, so that a disk that fills cannot lose the result."""
        _draft(self.result).write_bytes(b" " * _RESERVED_BYTES)

    def check_space(self) -> None:
        """Raise OSError if the disk is full."""
        probe = self.records / "probe"
        try:
            write_record(probe, " " * _RESERVED_BYTES)
        finally:
            _draft(probe).unlink(missing_ok=True)
            probe.unlink(missing_ok=True)

    def settle(self, result: dict[str, Any], inputs: Mapping[str, Any]) -> None:
        """Record the run's result, and the inputs that gave it. The caller holds the claim."""
        write_record(self.result, {**result, "inputs": inputs})
        self.withdraw_orders()


def read_record(path: Path) -> Any:
    """What `write_record` wrote, or None if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:
        raise StateError(f"{path} is damaged. Restore it, or delete it to run again.") from None


def write_record(path: Path, value: object) -> None:
    """Write JSON that survives a crash whole or not at all, into reserved space if there is any."""
    with os.fdopen(os.open(_draft(path), os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.write(json.dumps(value).encode())
        file.truncate()
        os.fsync(file.fileno())
    _draft(path).replace(path)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def _draft(path: Path) -> Path:
    return path.with_suffix(".draft")


@contextmanager
def reporting_disk_errors(place: Path) -> Iterator[None]:
    """Turn a full or failing disk into a message. It is never the fault of a run."""
    try:
        yield
    except OSError as error:
        raise StateError(
            f"{error.filename or place}: {error.strerror or error}. Unfinished runs are still "
            "pending. Free some space or correct the fault, then run them again."
        ) from error

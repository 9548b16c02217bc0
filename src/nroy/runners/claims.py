"""The right to make, submit or settle a run, which one process holds at a time.

A lock alone cannot give it: on GPFS, and on some NFS and Lustre mounts, locks are local to a node.
Nor can the absence of a file, which NFS caches. So a run's claims are the files claim-0, claim-1
and so on. None is ever deleted or replaced, and the next may be made only when the last has ended.
A host that cannot see the last one yet tries to make it again, and the file server refuses.

A claim ends when its holder says so in the file, when its holder is gone from this machine, or
when it has not been renewed for a lease. A lock, wherever one is seen, keeps it from ending.
"""

import json
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from nroy.runners.files import draft_in

LEASE_SECONDS = 600.0  # Ten times as long as NFS caches a look-up, by default.
_RENEWALS_IN_A_LEASE = 20
_RELEASED, _SETTLED = b"released", b"settled"


class Claim:
    """A claim that this process holds."""

    def __init__(self, records: Path, number: int, lock: int) -> None:
        self.lock = lock
        self._path, self._next = _file(records, number), _file(records, number + 1)
        self._renewed, self._ended = time.monotonic(), False

    def renew(self) -> bool:
        """Call it often. False if the lease lapsed, and another process has taken the run over."""
        if time.monotonic() - self._renewed < LEASE_SECONDS / _RENEWALS_IN_A_LEASE:
            return True
        self._renewed = time.monotonic()
        with suppress(OSError):  # A shared disk that falters is no reason to end a long run.
            os.utime(self._path)
            return not self._next.exists()
        return True

    def end(self, settled: bool = False) -> None:
        """A settled run stays claimed for one more lease, by when every host sees its result."""
        if not self._ended:
            self._ended = True
            with suppress(OSError), self._path.open("ab") as file:  # Failing that, it lapses.
                file.write(_SETTLED if settled else _RELEASED)


@contextmanager
def claim(records: Path) -> Iterator[Claim | None]:
    """The claim on the run that has these records, or None if another process holds it."""
    with (records / "lock").open("ab") as lock:
        number = _take(records) if _lock(lock.fileno(), shared=False) else None
        if number is None:
            yield None
            return
        held = Claim(records, number, lock.fileno())
        try:
            yield held
        finally:
            held.end()


def is_claimed(records: Path) -> bool:
    """Whether some process holds the run. Nothing is written."""
    if _next_number(records, time.time()) is None:
        return True
    try:
        with (records / "lock").open("rb") as lock:
            return not _lock(lock.fileno(), shared=True)
    except FileNotFoundError:
        return False


def _take(records: Path) -> int | None:
    with draft_in(records, durable=False) as draft:  # A crash ends its holder too.
        draft.write({"machine": _machine(), "pid": os.getpid()})
        # The draft's time is by the file server's clock, as are the renewals.
        number = _next_number(records, draft.path.stat().st_mtime)
        return number if number is not None and draft.publish(_file(records, number)) else None


def _next_number(records: Path, now: float) -> int | None:
    """The number of the next claim, or None if the last one stands."""
    number = next(number for number in count() if not _file(records, number).exists())
    return None if number and _stands(_file(records, number - 1), now) else number


def _stands(path: Path, now: float) -> bool:
    with path.open("rb") as file:  # Opening a file makes NFS fetch its content and time afresh.
        holder, _, ending = file.read().partition(b"\n")
        age = now - os.fstat(file.fileno()).st_mtime
    if ending == _RELEASED or age > LEASE_SECONDS:
        return False
    return ending == _SETTLED or not _is_gone(holder)


def _is_gone(holder: bytes) -> bool:
    """Whether the holder is known to be dead, as it can be only on its own machine."""
    import psutil

    try:
        who = json.loads(holder)
        here = who["machine"] == _machine()
        return bool(here and psutil.Process(who["pid"]).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        # Where /proc hides other users' processes, a signal still tells whether one exists.
        return not psutil.pid_exists(who["pid"])
    except (ValueError, psutil.AccessDenied):
        return False


def _machine() -> str:
    """Two machines may have one name, but not one boot."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    except OSError:
        boot = ""
    return f"{platform.node()} {boot}"


def _file(records: Path, number: int) -> Path:
    return records / f"claim-{number}"


def _lock(descriptor: int, shared: bool) -> bool:
    """False if another process has the lock. A system with no locks has no objection."""
    try:
        import fcntl

        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (ImportError, OSError) as error:
        return not isinstance(error, BlockingIOError)
    return True

"""Child processes that cannot outlive the process that started them."""

import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

_GRACE_SECONDS = 5
# It waits for its input to close, as happens however its parent ends, then kills its own group.
_GUARD = ("/bin/sh", "-c", "trap '' TERM INT HUP; read _; kill -s KILL 0")


class Process:
    """A child in a new process group, which is ended as a whole."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        quiet = subprocess.DEVNULL
        self._guard = subprocess.Popen(
            _GUARD, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
        )
        try:
            self.child = subprocess.Popen(command, process_group=self._guard.pid, **options)
        except BaseException:
            self._guard.communicate()
            raise

    def close(self) -> None:
        """Ask the group to end, so that a launcher such as mpirun can tidy up, then kill it."""
        if self.child.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self._guard.pid, signal.SIGTERM)
                self.child.wait(_GRACE_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.communicate()
        self.child.kill()  # It may have left the group.
        with suppress(BrokenPipeError), self.child:
            pass


@contextmanager
def without_forks() -> Iterator[None]:
    """Only this process leaves the block. A fork that was made within it ends there."""
    parent, code = os.getpid(), 0
    try:
        yield
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise
    except BaseException:
        code = 1
        if os.getpid() != parent:
            traceback.print_exc()
        raise
    finally:
        if os.getpid() != parent:
            with suppress(Exception):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(code)


def python_module(name: str) -> list[str]:
    """The command that runs a module, which no file in the working folder can shadow."""
    return [sys.executable, "-P", "-m", name]


def describe_exit(code: int) -> str:
    """How a process ended, from its return code."""
    if code >= 0:
        return f"exited with status {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"

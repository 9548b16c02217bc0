"""Calls the simulator once, in another process, so that nothing it does can harm the caller."""

import errno
import json
import select
import subprocess
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeAlias

from nroy.errors import InputError
from nroy.runners.arrays import array_names
from nroy.runners.folders import RunFolder
from nroy.runners.orders import Order
from nroy.runners.processes import Process, describe_exit, python_module

Watch: TypeAlias = Callable[[], None]
"""Called now and then during a wait, which it ends by raising."""

_POLL_SECONDS = 0.1
_MAX_OUTPUT_BYTES = 20_000_000


class RunError(Exception):
    """An attempt failed. The message completes "The simulator ..."."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


def call_command(order: Order, folder: RunFolder, watch: Watch) -> object:
    """Run the order's command in `folder`, and return what it wrote to outputs.json."""
    with folder.log.open("ab") as log:
        try:
            process = Process(
                order.command, cwd=folder.path, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC):
                raise
            raise InputError(
                f'The command "{order.command[0]}" cannot be started: {error.strerror}. '
                'Check its path and, if it is a script, its first line, such as "#!/bin/sh".'
            ) from None
    with closing(process):
        while process.child.poll() is None:
            watch()
            with suppress(subprocess.TimeoutExpired):
                process.child.wait(_POLL_SECONDS)
    if code := process.child.returncode:
        raise RunError(describe_exit(code), code)
    if not folder.outputs.is_file():
        raise RunError("wrote no outputs.json")
    if folder.outputs.stat().st_size > _MAX_OUTPUT_BYTES:
        raise RunError(f"wrote an outputs.json of more than {_MAX_OUTPUT_BYTES // 10**6} MB")
    try:
        return json.loads(folder.outputs.read_bytes())
    except (ValueError, RecursionError) as error:
        raise RunError(f"wrote an outputs.json that is not JSON ({error})") from None


class Interpreter:
    """A Python process that loads the user's function once and calls it for many runs."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self._process: Process | None = None
        self.file_hash = ""

    def load(self, watch: Watch) -> None:
        """Start the process, unless it is ready. Raise InputError if the function is unusable."""
        if self._process and self._process.child.poll() is None:
            return
        self.close()
        self._process = Process(
            python_module("nroy.runners.interpreter"),
            cwd=self._order.study,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        order = self._order
        deadline = time.monotonic() + order.load_timeout

        def watch_the_clock() -> None:
            watch()
            if time.monotonic() > deadline:
                raise InputError(
                    f"{order.function} was still being imported at its time-out of "
                    f"{order.load_timeout:g} s. Move long work into the function, or set a longer "
                    "timeout under [simulator]."
                )

        try:
            reply = self._ask([order.function, order.search_path, order.pickled], watch_the_clock)
        except RunError as error:
            raise InputError(
                f"Python {error} while loading {self._order.function}. Try importing it by hand."
            ) from None
        if "error" in reply:
            self.close()
            raise InputError(reply["error"])
        self.file_hash = reply["hash"]

    def call(self, order: Order, folder: RunFolder, watch: Watch) -> object:
        """What the loaded function returns for this order."""
        request = [str(folder.path), array_names(order.outputs), order.inputs, order.level]
        reply = self._ask([*request, order.seed], watch)
        if reply["folder"] != str(folder.path):
            self.close()
            raise RunError("answered for another run")
        if "error" in reply:
            raise RunError(reply["error"])
        return reply["returned"]

    def close(self) -> None:
        """End the process, and any that it started."""
        if self._process:
            self._process.close()
            self._process = None

    def _ask(self, request: object, watch: Watch) -> Any:
        assert self._process
        child = self._process.child
        assert child.stdin and child.stdout
        try:
            with suppress(BrokenPipeError):
                child.stdin.write(json.dumps(request).encode() + b"\n")
                child.stdin.flush()
            while child.poll() is None:
                if select.select([child.stdout], [], [], _POLL_SECONDS)[0]:
                    if (line := child.stdout.readline()).endswith(b"\n"):
                        return json.loads(line)
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(_POLL_SECONDS)
                watch()
            raise RunError(describe_exit(child.returncode), child.returncode)
        except BaseException:
            self.close()
            raise

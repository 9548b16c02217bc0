"""The process that makes runs: it claims one, watches over the simulator, and writes the result.

It needs nothing from the process that started it, so it finishes its run if that one is killed.
With an order's path as its argument it makes that run, as a queued job. Otherwise it reads paths
from its input, and answers each with a line: null, or the error that should stop the batch.
"""

import errno
import json
import math
import os
import signal
import sys
import time
from contextlib import closing, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from nroy.errors import NroyError
from nroy.runners.calling import Interpreter, RunError, call_command
from nroy.runners.folders import RunFolder, read_record, reporting_disk_errors
from nroy.runners.jobs import Result
from nroy.runners.orders import Order
from nroy.runners.outputs import checked_outputs

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_STOP_CODES = {code for number in _STOP_SIGNALS for code in (-number, 128 + number)}


class _StoppedError(Exception):
    """The run is no longer wanted here. It stays pending."""


class Worker:
    """Makes the runs of one batch, one at a time."""

    def __init__(self) -> None:
        self.signalled = False
        self._interpreter: Interpreter | None = None
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: setattr(self, "signalled", True))

    def make(self, path: Path) -> bool:
        """Carry out the order at `path`, if it still stands. False if another holds the run."""
        folder = RunFolder(path.parent.parent)
        with reporting_disk_errors(folder.path):
            if (record := read_record(path)) is None:
                return True
            order = Order(**record)
            with folder.claim() as claim, suppress(_StoppedError):
                if claim is None:
                    return False
                submission = read_record(folder.submission)
                if not folder.result.exists() and (
                    submission is None or submission["batch"] == order.batch
                ):
                    self._make_claimed(order, folder)
        return True

    def close(self) -> None:
        """End the simulator's process."""
        if self._interpreter:
            self._interpreter.close()

    def _make_claimed(self, order: Order, folder: RunFolder) -> None:
        try:
            folder.reserve_space()
            folder.settle(asdict(self._result(order, folder)), order.inputs)
        except (OSError, NroyError):
            folder.started.unlink(missing_ok=True)  # The fault is not the run's.
            raise

    def _result(self, order: Order, folder: RunFolder) -> Result:
        request = {"inputs": order.inputs, "level": order.level, "seed": order.seed}
        folder.inputs.write_text(json.dumps(request, ensure_ascii=False), encoding="utf-8")
        for name, text in order.files.items():
            (folder.path / name).write_text(text, encoding="utf-8")
        started, clock = datetime.now(UTC), time.monotonic()
        outputs: dict[str, float | None] = {}
        error, attempts = None, 0
        while not outputs and attempts <= order.retries:
            attempts += 1
            with folder.log.open("ab") as log:
                log_start = log.tell()
                if log_start or attempts > 1:
                    log.write(f"\n--- attempt {attempts} ---\n".encode())
            try:
                outputs, error = self._attempt(order, folder), None
            except RunError as failure:
                error = self._explain(failure, order, folder, log_start)
        provenance: dict[str, str | int | float] = {
            "seed": order.seed,
            "started": started.isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - clock, 6),
            "host": os.uname().nodename,
            "attempts": attempts,
            **order.provenance,
        }
        if order.function and self._interpreter:
            provenance["simulator_sha256"] = self._interpreter.file_hash
        if job := os.environ.get("SLURM_JOB_ID"):
            provenance["slurm_job"] = job
        return Result(order.run, outputs, error, provenance)

    def _attempt(self, order: Order, folder: RunFolder) -> dict[str, float | None]:
        deadline = math.inf

        def watch() -> None:
            self._stop_if_unwanted(order, folder)
            if time.monotonic() > deadline:
                raise RunError(f"was stopped at its time-out of {order.timeout:g} s")

        watch()
        interpreter = None
        if order.function:
            interpreter = self._interpreter = self._interpreter or Interpreter(order)
            interpreter.load(watch)
        folder.outputs.unlink(missing_ok=True)
        folder.started.touch()
        deadline = time.monotonic() + (order.timeout or math.inf)
        call = interpreter.call if interpreter else call_command
        return checked_outputs(call(order, folder, watch), order.outputs)

    def _explain(self, failure: RunError, order: Order, folder: RunFolder, log_start: int) -> str:
        """The message for a failed attempt. Raises instead if the run itself is not to blame."""
        if failure.code in _STOP_CODES:
            time.sleep(1)  # A queue that is ending the whole job may signal the simulator first.
        self._stop_if_unwanted(order, folder)
        folder.check_space()
        with folder.log.open("rb") as log:
            log.seek(max(log_start, folder.log.stat().st_size - 2000))
            tail = log.read().decode(errors="replace").strip()
        for number in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(number) in f"{failure} {tail}":
                raise OSError(number, os.strerror(number), str(folder.log))
        quoted = tail and failure.code and order.command
        last_words = f', after printing "{tail.splitlines()[-1][-200:]}"' if quoted else ""
        return f"The simulator {str(failure).rstrip('.')}{last_words}. See {folder.log}"

    def _stop_if_unwanted(self, order: Order, folder: RunFolder) -> None:
        if self.signalled:
            raise _StoppedError
        try:
            folder.order(order.batch).stat()
        except FileNotFoundError:
            raise _StoppedError from None
        except OSError:  # A shared disk that falters is no reason to end a long run.
            pass


def _serve(worker: Worker) -> None:
    for line in sys.stdin:
        reply = None
        try:
            worker.make(Path(json.loads(line)))
        except NroyError as error:
            reply = {"message": str(error), "exit_code": error.exit_code}
        if worker.signalled:
            return
        print(json.dumps(reply), flush=True)


def _make_queued(worker: Worker, path: Path) -> None:
    try:
        while not worker.make(path) and not worker.signalled:
            time.sleep(0.2)  # The submitter holds the run until sbatch has returned.
    except NroyError as error:
        sys.exit(str(error))


def main() -> None:
    """Serve a batch, or make one queued run."""
    with closing(Worker()) as worker:
        if sys.argv[1:]:
            _make_queued(worker, Path(sys.argv[1]).resolve())
        else:
            _serve(worker)


if __name__ == "__main__":
    main()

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

from nroy.errors import NroyError, StateError
from nroy.runners import slurm
from nroy.runners.calling import Interpreter, RunError, Watch, call_command
from nroy.runners.claims import Claim
from nroy.runners.files import read_record, reporting_disk_errors
from nroy.runners.folders import RunFolder
from nroy.runners.jobs import Result
from nroy.runners.orders import Order
from nroy.runners.outputs import Outputs, checked_outputs
from nroy.runners.pacing import Backoff
from nroy.runners.paths import place_of, relative_to

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_STOP_CODES = {code for number in _STOP_SIGNALS for code in (-number, 128 + number)}
_MOST_STARTS = 4
# The longest pauses between looks at the order. Ctrl-C waits for one, but scancel does not.
_LOOK_SECONDS, _QUEUED_LOOK_SECONDS = 2.0, 30.0


class _StoppedError(Exception):
    """The run is no longer wanted here. It stays pending."""


def cut_off(run: str) -> StateError:
    return StateError(
        f"Run {run} was cut off {_MOST_STARTS} times, since its workers ended before it did. It is "
        "still pending. Raise time, or memory, among its resources in study.toml, and run again."
    )


class Worker:
    """Makes the runs of one batch, one at a time. A `queued` one is a job, with one run to make."""

    def __init__(self, queued: bool) -> None:
        self.queued, self.signalled = queued, False
        self._interpreter: Interpreter | None = None
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: setattr(self, "signalled", True))

    def make(self, path: Path) -> bool:
        """Carry out the order at `path`, if it still stands. False if another holds the run."""
        folder = RunFolder(path.parent.parent)
        with reporting_disk_errors(folder.path):
            if (record := read_record(path)) is None or folder.result.exists():
                return True
            order = Order(**record)
            with folder.claim() as claim, suppress(_StoppedError):
                if claim is None:
                    return False
                if not folder.result.exists() and (self.queued or not folder.submission.exists()):
                    _Run(self, order, folder, claim).make()
                    if self.queued:
                        path.unlink(missing_ok=True)
        return True

    def interpreter(self, order: Order) -> Interpreter:
        self._interpreter = self._interpreter or Interpreter(order)
        return self._interpreter

    def close(self) -> None:
        """End the simulator's process."""
        if self._interpreter:
            self._interpreter.close()


class _Run:
    """The making of one run, under its claim."""

    def __init__(self, worker: Worker, order: Order, folder: RunFolder, claim: Claim) -> None:
        self._worker, self._order, self._folder, self._claim = worker, order, folder, claim
        self._looks = Backoff(0.1, _QUEUED_LOOK_SECONDS if worker.queued else _LOOK_SECONDS)
        self._started = self._preempted = False

    def make(self) -> None:
        order, folder = self._order, self._folder
        events = folder.events(order.batch)
        starts = events.count("started") - events.count("preempted")
        if starts >= _MOST_STARTS and not self._worker.queued:
            raise cut_off(order.run)
        try:
            with folder.reserved_space() as draft:
                folder.settle(self._claim, draft, asdict(self._result()), order.inputs)
        except (OSError, NroyError):
            folder.started.unlink(missing_ok=True)  # The fault is not the run's.
            raise
        except _StoppedError:
            if self._worker.signalled:
                self._is_preempted()  # so that it is noted
            raise

    def _result(self) -> Result:
        order, folder = self._order, self._folder
        request = {"inputs": order.inputs, "level": order.level, "seed": order.seed}
        folder.inputs.write_text(json.dumps(request, ensure_ascii=False), encoding="utf-8")
        for name, text in order.files.items():
            (folder.path / name).write_text(text, encoding="utf-8")
        started, clock = datetime.now(UTC), time.monotonic()
        outputs, error, attempts = Outputs({}), None, 0
        while not outputs.values and attempts <= order.retries:
            attempts += 1
            with folder.log.open("ab") as log:
                log_start = log.tell()
                if log_start or attempts > 1:
                    log.write(f"\n--- attempt {attempts} ---\n".encode())
            try:
                outputs, error = self._attempt(), None
            except RunError as failure:
                error = self._explain(failure, log_start)
        provenance: dict[str, str | int | float] = {
            "seed": order.seed,
            "started": started.isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - clock, 6),
            "host": os.uname().nodename,
            "attempts": attempts,
            **order.provenance,
            **outputs.provenance,
        }
        if order.function:
            provenance["simulator_sha256"] = self._worker.interpreter(order).file_hash
        if job := os.environ.get("SLURM_JOB_ID"):
            provenance["slurm_job"] = job
        return Result(order.run, outputs.values, error, provenance)

    def _attempt(self) -> Outputs:
        order, folder = self._order, self._folder
        self._stop_if_unwanted(look=True)
        interpreter = self._worker.interpreter(order) if order.function else None
        if interpreter:
            interpreter.load(self._stop_if_unwanted)
        folder.outputs.unlink(missing_ok=True)
        if not self._started:
            folder.note(order.batch, "started")
            self._started = True
        call = interpreter.call if interpreter else call_command
        return checked_outputs(call(order, folder, self._timed_watch()), order.outputs)

    def _timed_watch(self) -> Watch:
        deadline = time.monotonic() + (self._order.timeout or math.inf)

        def watch() -> None:
            self._stop_if_unwanted()
            if time.monotonic() > deadline:
                raise RunError(f"was stopped at its time-out of {self._order.timeout:g} s")

        return watch

    def _explain(self, failure: RunError, log_start: int) -> str:
        """The message for a failed attempt. Raises instead if the run itself is not to blame."""
        order, folder = self._order, self._folder
        if failure.code in _STOP_CODES:
            time.sleep(1)  # A queue that is ending the whole job may signal the simulator first.
        self._stop_if_unwanted(look=True)
        while self._is_preempted():
            # Only job steps are signalled at first. A job that then ends by itself counts as
            # finished, and is not requeued, so we wait out the grace time.
            self._stop_if_unwanted()
            time.sleep(0.1)
        folder.check_space()
        with folder.log.open("rb") as log:
            log.seek(max(log_start, folder.log.stat().st_size - 2000))
            tail = log.read().decode(errors="replace").strip()
        for number in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(number) in f"{failure} {tail}":
                raise OSError(number, os.strerror(number), str(folder.log))
        quoted = tail and failure.code and order.command
        last_words = f', after printing "{tail.splitlines()[-1][-200:]}"' if quoted else ""
        cause = relative_to(order.study, f"{str(failure).rstrip('.')}{last_words}")
        message = f"The simulator {cause}. See {place_of(folder.log, order.study)}"
        if self._worker.queued and failure.code in _STOP_CODES:
            # Someone stopped it, and may requeue the job. If not, the job counts as dead.
            print(message, file=sys.stderr)
            raise _StoppedError
        return message

    def _is_preempted(self) -> bool:
        """If so, that is noted, and this start is not held against the run."""
        if self._started and not self._preempted and slurm.is_being_preempted():
            self._folder.note(self._order.batch, "preempted")
            self._preempted = True
        return self._preempted

    def _stop_if_unwanted(self, look: bool = False) -> None:
        if self._worker.signalled or not self._claim.renew():
            raise _StoppedError
        if look or self._looks.is_due():
            self._looks.pause()
            try:
                self._folder.order(self._order.batch).stat()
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
    """The submitter holds the run until sbatch has returned, so there may be a wait."""
    tries = Backoff(0.2, _QUEUED_LOOK_SECONDS)
    try:
        while not worker.signalled:
            if tries.is_due():
                if worker.make(path):
                    break
                tries.pause()
            time.sleep(0.1)
    except NroyError as error:
        sys.exit(str(error))
    if not RunFolder(path.parent.parent).result.exists():
        sys.exit("The run was stopped, or is no longer wanted from this job.")


def main() -> None:
    """Serve a batch, or make one queued run."""
    with closing(Worker(queued=bool(sys.argv[1:]))) as worker:
        if sys.argv[1:]:
            _make_queued(worker, Path(sys.argv[1]).resolve())
        else:
            _serve(worker)


if __name__ == "__main__":
    main()

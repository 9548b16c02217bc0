"""A run's folder, through which all the processes that care about the run agree.

- Whoever holds the *claim* may make, submit or settle the run.
- An *order* says how to make the run, on behalf of one batch. Deleting it stops that work.
- A *submission* says that the run belongs to a job in the queue.
- The *result* is written once, atomically, and is final.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal

from nroy.runners import claims
from nroy.runners.files import Draft, draft_in

_RESERVED_BYTES = 128 * 1024
Event = Literal["started", "preempted"]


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

    def order(self, batch: str) -> Path:
        """The order from the batch of that name."""
        return self.records / f"order-{batch}.json"

    def withdraw_orders(self) -> None:
        """Stop all work on the run, wherever it is going on."""
        for order in self.records.glob("order-*.json"):
            order.unlink(missing_ok=True)

    def claim(self) -> AbstractContextManager[claims.Claim | None]:
        """The claim, or None if another process holds it."""
        return claims.claim(self.records)

    def is_claimed(self) -> bool:
        return claims.is_claimed(self.records)

    def note(self, batch: str, event: Event) -> None:
        """Record what befell the simulator. The caller holds the claim."""
        with self.started.open("a", encoding="ascii") as file:
            print(batch, event, file=file)

    def events(self, batch: str) -> list[str]:
        """What was noted for this batch, in order. In 0.1.0's jobs, an empty file is a start."""
        try:
            lines = self.started.read_text(encoding="ascii", errors="replace").splitlines()
        except FileNotFoundError:
            return []
        lines = lines or [f"{batch} started"]
        return [line.split()[-1] for line in lines if line.startswith(f"{batch} ")]

    def reserved_space(self) -> AbstractContextManager[Draft]:
        """A draft with room for a result, so that a disk that fills cannot lose the result."""
        return draft_in(self.records, _RESERVED_BYTES)

    def check_space(self) -> None:
        """Raise OSError if the disk is full."""
        with draft_in(self.records) as probe:
            probe.write(" " * _RESERVED_BYTES)

    def settle(
        self, claim: claims.Claim, draft: Draft, result: dict[str, Any], inputs: Mapping[str, Any]
    ) -> None:
        """Record the run's result, and the inputs that gave it, unless it has one."""
        draft.write({**result, "inputs": inputs})
        draft.publish(self.result)
        claim.end(settled=True)


def end_of(log: Path) -> str:
    """The last lines of a log, for a message."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 500))
            text = file.read().decode(errors="replace").strip()
    except FileNotFoundError:
        return f"It wrote no {log}, so it was cancelled or its node cannot see that folder."
    return f"{log} ends:\n{text}" if text else f"{log} is empty."

"""The runs, as an append-only series of events: one file for each design, import or result."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from nroy.errors import InputError
from nroy.records import as_json
from nroy.study.storage.stores import Store

Kind = Literal["design", "import", "result", "withdrawal", "restoration"]


@dataclass
class Run:
    id: str
    level: str
    values: dict[str, Any] = field(default_factory=dict)  # every column, declared or not
    seed: int | None = None
    purpose: str | None = None
    settled: int = 0  # the event that first gave it a result, or 0 while it is pending
    changed: int = 0  # the last event that touched it
    withdrawn: bool = False
    error: str | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
    designed: dict[str, Any] = field(default_factory=dict)  # its inputs, if nroy proposed it

    @property
    def pending(self) -> bool:
        return not self.settled and not self.withdrawn

    def number(self, column: str) -> float:
        """NaN if it is missing or is not a number."""
        try:
            return float(self.values.get(column, math.nan))
        except ValueError:
            return math.nan


class Ledger:
    """The events so far, replayed."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.runs: dict[str, Run] = {}
        self.events = 0
        stored = sum(name.removesuffix(".json").isdecimal() for name in store.names("events"))
        self.refresh()
        if stored > self.events:
            raise InputError(
                f"{store.place(self._name(self.events + 1))} is missing. Restore it from a backup."
            )

    @staticmethod
    def _name(number: int) -> str:
        return f"events/{number:06d}.json"

    def refresh(self) -> None:
        """Take in what other commands have stored since."""
        while (event := self.store.read_json(name := self._name(self.events + 1))) is not None:
            try:
                self._apply(event)
            except (AttributeError, KeyError, TypeError) as error:
                raise self.store.damaged(name, repr(error)) from None

    def _apply(self, event: Mapping[str, Any]) -> None:
        self.events += 1
        for entry in event["runs"]:
            if (run := self.runs.get(entry["run"])) is None:
                run = self.runs[entry["run"]] = Run(entry["run"], entry["level"])
            run.changed = self.events
            run.values |= entry.get("values", {})
            if event["kind"] == "design":
                run.seed, run.purpose = entry["seed"], event.get("purpose")
                run.designed = entry["values"]
            elif event["kind"] in ("import", "result"):
                run.settled = run.settled or self.events
                run.error = entry.get("error")
                file = {"file": entry["file"]} if "file" in entry else {}
                run.provenance = event.get("provenance", {}) | file | run.provenance
            else:
                run.withdrawn = event["kind"] == "withdrawal"

    def new_id(self, offset: int = 0) -> str:
        return f"r{len(self.runs) + offset + 1:04d}"

    def append(self, kind: Kind, runs: Iterable[Mapping[str, Any]], **details: Any) -> None:
        """The caller holds the lock, and has refreshed the ledger since taking it."""
        entries = [{**run, "values": _plain(run.get("values", {}))} for run in runs]
        event = {"kind": kind, **details, "runs": entries}
        self.store.write(self._name(self.events + 1), as_json(event, indent=None))
        self._apply(event)


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """Strict JSON: what is missing is left out, and an infinity becomes text."""
    return {
        name: str(value) if isinstance(value, float) and math.isinf(value) else value
        for name, value in values.items()
        if value is not None and value == value and value != ""
    }

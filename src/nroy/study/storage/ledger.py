"""The runs, as an append-only series of events: one file for each design, import or result."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Literal, TypeAlias

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError
from nroy.study.storage.series import Series, how_to_merge
from nroy.study.storage.stores import Store

Kind = Literal["design", "import", "result", "simulator", "withdrawal", "restoration"]
Event: TypeAlias = dict[str, Any]
Version: TypeAlias = Mapping[str, str | None]
"""A digest of each part of a simulator. A part that its own runs alter has None."""

IMPORTED_ID = "run (as imported)"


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
    version: Version = field(default_factory=dict)  # of the simulator, if nroy started it
    simulated: bool = False  # whether nroy made its result

    @property
    def pending(self) -> bool:
        return not self.settled and not self.withdrawn

    def number(self, column: str) -> float:
        """NaN if it is missing or is not a number."""
        try:
            return float(self.values.get(column, math.nan))
        except ValueError:
            return math.nan


def numbers(runs: Sequence[Run], columns: Sequence[str]) -> Array:
    """Each run's `number` in each column."""
    try:
        found = np.array([list(map(run.values.get, columns)) for run in runs], float)
    except ValueError:  # some cell holds text
        found = np.array([list(map(run.number, columns)) for run in runs])
    return found.reshape(len(runs), len(columns))


def event(kind: Kind, runs: Iterable[Mapping[str, Any]], **details: Any) -> Event | None:
    """None if it would concern no run."""
    entries = [{**run, "values": _plain(run.get("values", {}))} for run in runs]
    return {"kind": kind, **details, "runs": entries} if entries else None


class Ledger:
    """The events so far, replayed. Columns and levels go by the names that they have now.

    Each event holds its own digest and that of the one before it, so the events of two copies of
    a study, whose runs share ids, cannot be mixed.
    """

    def __init__(
        self,
        store: Store,
        columns: Mapping[str, str] | None = None,
        levels: Mapping[str, str] | None = None,
    ) -> None:
        """`columns` and `levels` give today's name for each former one."""
        self.store, self._series = store, Series(store, "events")
        self._columns, self._levels = columns or {}, levels or {}
        self.runs: dict[str, Run] = {}
        self.roles: dict[str, set[str]] = {"inputs": set(), "outputs": set(), "unknown": set()}
        """What the columns were when they were stored. Imports in format 1 did not say."""
        self._last: Event = {}
        listed = self._series.numbers()
        self.refresh()
        if self.events + 1 not in listed and max(listed, default=0) > self.events:
            raise InputError(
                f"{store.place(self._series.name(self.events + 1))} is missing. "
                "Restore it from a backup."
            )

    @property
    def events(self) -> int:
        return self._series.count

    def refresh(self) -> None:
        """Take in what other commands have stored since."""
        for stored in self._series.news():
            try:
                self._require_own(stored)
                self._apply(stored)
            except (AttributeError, KeyError, TypeError) as error:
                raise self.store.damaged(self._series.name(self.events), repr(error)) from None

    def commit(self, decide: Callable[[], Event | None]) -> None:
        """Store the event that `decide` returns. It sees every earlier one, and may be repeated."""

        def chained() -> Event | None:
            self.refresh()
            if (new := decide()) is None:
                return None
            new["after"] = _digest(self._last)
            return new | {"digest": _digest(new)}

        if (stored := self._series.commit(chained)) is not None:
            self._apply(stored)

    def _require_own(self, stored: Event) -> None:
        follows = "after" not in stored or stored["after"] == _digest(self._last)
        if not follows or any("level" in one and one["run"] in self.runs for one in stored["runs"]):
            name = self._series.name(self.events)
            raise InputError(
                f"{self.store.place(name)} does not follow from the events before it: they come "
                "from two copies of the study, in which the same ids mean other runs. Move it and "
                f"the later ones out of the folder. {how_to_merge()}"
            )

    def _apply(self, stored: Event) -> None:
        kind, self._last = stored["kind"], stored
        for role, names in stored.get("declared", {}).items():
            self.roles[role].update(self._renamed(dict.fromkeys(names)))
        for entry in stored["runs"]:
            if (run := self.runs.get(entry["run"])) is None:
                level = self._levels.get(entry["level"], entry["level"])
                run = self.runs[entry["run"]] = Run(entry["run"], level)
            if kind == "simulator":
                run.version = stored["version"]
                continue
            values = self._renamed(entry.get("values", {}))
            run.changed = self.events
            run.values |= values
            if kind == "design":
                run.seed, run.purpose = entry["seed"], stored.get("purpose")
                run.designed = values
                self.roles["inputs"].update(values)
            elif kind in ("import", "result"):
                self._settle(run, entry, stored)
                if "declared" not in stored:
                    self.roles["outputs" if kind == "result" else "unknown"].update(values)
            else:
                run.withdrawn = kind == "withdrawal"

    def _settle(self, run: Run, entry: Mapping[str, Any], stored: Event) -> None:
        run.settled = run.settled or self.events
        run.error = entry.get("error")
        run.simulated = run.simulated or stored["kind"] == "result"
        own = {key: entry[key] for key in ("file", "unusable") if key in entry}
        run.provenance = stored.get("provenance", {}) | own | run.provenance
        if "started_as" in entry:
            origin = self.runs[entry["started_as"]]
            run.seed, run.version = origin.seed, origin.version

    def _renamed(self, values: dict[str, Any]) -> dict[str, Any]:
        """Beside a former name, today's was some other column's."""
        if not self._columns:
            return values
        kept = {name: value for name, value in values.items() if name not in self._columns}
        return kept | {self._columns[k]: value for k, value in values.items() if k in self._columns}

    def new_id(self, offset: int = 0) -> str:
        return f"r{len(self.runs) + offset + 1:04d}"


def _digest(stored: Event) -> str:
    """Of what happened, and not of when or where."""
    if "digest" in stored:
        return str(stored["digest"])
    content = [stored.get(key) for key in ("after", "kind", "runs")]
    return sha256(json.dumps(content).encode()).hexdigest()[:16]


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """Strict JSON: what is missing is left out, and an infinity becomes text."""
    with suppress(TypeError, OverflowError):
        if math.isfinite(sum(values.values())):  # as is usual, and far quicker to see
            return dict(values)
    return {
        name: str(value) if isinstance(value, float) and math.isinf(value) else value
        for name, value in values.items()
        if value is not None and value == value and value != ""
    }

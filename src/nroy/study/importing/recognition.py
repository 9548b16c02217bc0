"""Telling which stored run, if any, a row of a user's table is."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, Literal, TypeAlias

import numpy as np

from nroy.errors import InputError
from nroy.runners.jobs import has_result, is_running
from nroy.study.importing.replicates import Crowd, coincidences
from nroy.study.importing.rounding import (
    Designed,
    Place,
    place_keys,
    rounding_explains,
    same_number,
    same_result,
)
from nroy.study.importing.rows import Row
from nroy.study.storage.ledger import IMPORTED_ID, Run
from nroy.study.workspace import Workspace

Outcome: TypeAlias = Literal["new", "known", "settled", "filled", "awaited"]
_CROWD = 8  # candidates for a row, beyond which they are indexed


class Recogniser:
    """Places rows among the stored runs, and collects the entries that would store them."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._inputs = workspace.settings.inputs

    def place(self, files: Sequence[Sequence[Row]]) -> None:
        """Start from the ledger as it stands, and find each row's run."""
        self.runs = dict(self.workspace.ledger.runs)
        self.entries: list[dict[str, Any]] = []
        self.outcomes: list[tuple[str, Outcome]] = []
        self.withdrawals: list[str] = []  # runs that the rows mark as withdrawn
        self.left_out = 0  # the other rows so marked
        self.replicates = 0  # new runs at the inputs of finished ones from another file
        files = [[self._resolved(row) for row in rows] for rows in files]
        self._outputs = self.workspace.problem.results(
            k for rows in files for r in rows for k in r.values
        )
        self.foreign = [row.run for rows in files for row in rows if row.foreign]
        keys = [self._keys(rows) for rows in files]
        unnamed = {
            (file, index): (row.values, keys[file][index])
            for file, rows in enumerate(files)
            for index, row in enumerate(rows)
            if row.foreign or row.run not in self.runs
        }
        designed = Designed(self.workspace, [run for run in self.runs.values() if run.designed])
        near = dict(zip(unnamed, designed.near(list(unnamed.values())), strict=True))
        for file, rows in enumerate(files):
            self._place(rows, keys[file], [near.get((file, k), {}) for k in range(len(rows))])
        distinct = {id(found): found for found in near.values()}  # replicates share theirs
        doubted = (run for found in distinct.values() for run, sure in found.items() if not sure)
        self.neighbours = [run for run in dict.fromkeys(doubted) if self.runs[run].pending]

    def _keys(self, rows: Sequence[Row]) -> list[Place]:
        return place_keys(self.workspace, [Run(r.run, self._level(r), r.values) for r in rows])

    def _place(
        self, rows: Sequence[Row], keys: Sequence[Place], near: Sequence[dict[str, bool]]
    ) -> None:
        """A run answers for one row of a file, so equal rows are all stored."""
        stored, at = list(self.runs.values()), defaultdict[Place, dict[str, None]](dict)
        placed = list(zip(stored, place_keys(self.workspace, stored), strict=True))
        for run, key in placed:
            at[key][run.id] = None
        brought = {(key, run.values.get(IMPORTED_ID)) for run, key in placed}
        named = [
            self._is_named(row, (k, row.run) in brought) for row, k in zip(rows, keys, strict=True)
        ]
        taken = {row.run for row, by_id in zip(rows, named, strict=True) if by_id}
        nameless = [(row.values, k) for row, k in zip(rows, keys, strict=True) if not row.run]
        taken |= coincidences(placed, nameless, self._outputs)
        crowds: dict[tuple[Place, int], Crowd] = {}
        finished = {key for run, key in placed if run.settled}

        def candidates(row: Row, key: Place, close: dict[str, bool]) -> Iterator[tuple[Run, bool]]:
            every, shared = (
                self._candidates(at[key], close, taken),
                (key, id(close) if close else 0),
            )
            if len(at[key]) + len(close) <= _CROWD or not self._outputs:
                return every
            if shared not in crowds:
                crowds[shared] = Crowd(list(every), taken)
            return crowds[shared].shortlist(row.values, self._finite(row.values), self._outputs)

        for row, key, by_id, close in zip(rows, keys, named, near, strict=True):
            if row.state == "withdrawn":
                self.left_out += not by_id
                if by_id and not self._named(row).withdrawn:
                    self.withdrawals.append(row.run)
            elif by_id:
                self.outcomes.append(self._update(self._named(row), row))
            elif (at[key] or close) and (found := self._best(row, candidates(row, key, close))):
                taken.add(found.id)
                at[key].pop(found.id, None)
                self.outcomes.append(self._update(found, row))
            else:
                self.replicates += key in finished and any(self.runs[r].settled for r in at[key])
                self.outcomes.append(self._new(row))

    def _resolved(self, row: Row) -> Row:
        """The row, marked as foreign if its id is the study's and yet it is some other run."""
        if (run := self.runs.get(row.run)) is None:
            return row
        wrong, shared = (
            self._contradictions(run, row),
            self._finite(row.values) & self._finite(run.values),
        )
        same = not self._other_outputs(run, row)
        if wrong:
            # A table with states lists some study's runs. Is it this one's, with a cell mistyped?
            mistyped = len(wrong) == 1 and shared and same
            whole = row.level is not None and row.values.keys() >= self._inputs.keys()
            return replace(row, foreign=bool(row.state and whole and not mistyped))
        asked = {name: value for name, value in run.designed.items() if name in self._inputs}
        inputs = asked | {name: row.values[name] for name in asked if name in row.values}
        if not same and any(run.values[name] != inputs[name] for name in asked):
            # A row with other inputs settled the run, and this is the result at the design's own.
            level = run.level if row.level is None else row.level
            return replace(row, values=inputs | row.values, level=level, foreign=True)
        return row

    def _level(self, row: Row) -> str:
        return row.level or "" if self.workspace.settings.levels else ""

    def _is_named(self, row: Row, brought: bool) -> bool:
        """Whether its id is the study's own, rather than one that an earlier import `brought`."""
        return row.run in self.workspace.ledger.runs and not (row.foreign or brought)

    def _best(self, row: Row, candidates: Iterator[tuple[Run, bool]]) -> Run | None:
        """The run that the row repeats; or else one that is pending; or else one that it fills."""
        finite, pending, lacking = self._finite(row.values), None, None
        repeated: list[tuple[float, Run]] = []  # with how far rounding has moved its results
        for run, sure in candidates:
            if not run.settled:
                pending = pending or (run if run.pending and sure else None)
            elif self._agrees(run, row):
                had = self._finite(run.values)
                was_empty = not had or run.changed > run.settled
                if had & finite or (not finite and was_empty and sure):
                    gap = sum(abs(run.values[name] - row.values[name]) for name in had & finite)
                    repeated.append((gap, run))
                    if not gap or len(repeated) == _CROWD:
                        break
                elif finite and sure and not run.withdrawn:
                    lacking = lacking or run
        return min(repeated, key=itemgetter(0))[1] if repeated else pending or lacking

    def _candidates(
        self, here: dict[str, None], near: dict[str, bool], taken: set[str]
    ) -> Iterator[tuple[Run, bool]]:
        """Each with whether the inputs alone show it to be the row's run."""
        yield from ((self.runs[run], True) for run in here if run not in taken)
        for run, sure in near.items():
            if run not in here and run not in taken:
                yield self.runs[run], sure

    def _finite(self, values: dict[str, Any]) -> set[str]:
        """The outputs that have a value."""
        names = self.workspace.outputs_for(values)
        return {k for k in names if isinstance(v := values.get(k), float) and math.isfinite(v)}

    def _agrees(self, run: Run, row: Row) -> bool:
        """Beyond the inputs, nothing that both hold differs."""
        shared = (run.values.keys() & row.values.keys()) - self._inputs.keys()
        return all(same_number(run.values[name], row.values[name]) for name in shared)

    def _contradictions(self, run: Run, row: Row) -> list[tuple[str, Any, Any]]:
        """The level and the inputs in which the row differs, each with its value and the run's."""
        level = self.workspace.settings.level_names[self.workspace.level_of(run)]
        given = {"level": self._level(row)} if row.level is not None else {}
        given |= {name: row.values[name] for name in self._inputs if name in row.values}
        stored = {k: level if k == "level" else self._input(run, k, v) for k, v in given.items()}
        return [
            (name, value, stored[name])
            for name, value in given.items()
            if not (value == stored[name] or self._is_rounded(name, run, value))
        ]

    def _other_outputs(self, run: Run, row: Row) -> list[tuple[str, float, float]]:
        shared = sorted(self._finite(row.values) & self._finite(run.values))
        pairs = ((name, run.values[name], row.values[name]) for name in shared)
        return [(name, old, new) for name, old, new in pairs if not same_result(old, new)]

    def _named(self, row: Row) -> Run:
        run = self.runs[row.run]
        for name, value, stored in self._contradictions(run, row):
            raise InputError(
                f"{row.place}: {name} is {value}, but run {run.id} has {stored}. Correct it, "
                "or empty the run cell to store the row as a new run."
            )
        for name, old, new in self._other_outputs(run, row):
            raise InputError(
                f"{row.place}: run {run.id} has {name} = {old:g} already, not {new:g}. "
                "To replace it, withdraw it and add the row with no id."
            )
        if row.error and self.workspace.state(run) == "done":
            raise InputError(
                f"{row.place} marks run {run.id} as failed, but it is stored as done. To set it "
                "aside, mark it as withdrawn."
            )
        return run

    def _input(self, run: Run, name: str, otherwise: Any) -> Any:
        default = self._inputs[name].default
        return run.values.get(name, otherwise if default is None else default)

    def _is_rounded(self, name: str, run: Run, shown: Any) -> bool:
        if name == "level":
            return False
        exact = run.designed.get(name, self._input(run, name, shown))
        if self._inputs[name].choices:
            one, other = self._inputs[name].to_unit([exact, shown])
            return bool(one == other)
        return not isinstance(exact, str) and bool(rounding_explains(np.array([exact]), [shown]))

    def _update(self, run: Run, row: Row) -> tuple[str, Outcome]:
        """A pending run takes the row's inputs too: rounded ones may be those that were run."""
        values, folder = row.values, self.workspace.store.run_folder(run.id)
        if run.pending and not self._finite(values) and (is_running(folder) or has_result(folder)):
            return run.id, "awaited"  # as a failure, its result would never be collected
        if run.settled:
            gained = self._finite(values) - self._finite(run.values)
            values = {k: v for k, v in values.items() if k in gained or k not in run.values}
            if not values:
                return run.id, "known"
        self.runs[run.id] = replace(run, values=run.values | values, settled=run.settled or -1)
        self._store(row, run=run.id, values=values)
        return run.id, "filled" if run.settled else "settled"

    def _new(self, row: Row) -> tuple[str, Outcome]:
        ledger, level = self.workspace.ledger, row.level or ""
        run = ledger.new_id(len(self.runs) - len(ledger.runs))
        values = row.values | ({IMPORTED_ID: row.run} if row.run else {})
        self.runs[run] = Run(run, level, values, settled=-1, changed=-1)
        self._store(row, run=run, level=level, values=values)
        return run, "new"

    def _store(self, row: Row, **entry: Any) -> None:
        self.entries.append(
            entry | {"file": row.source} | ({"error": row.error} if row.error else {})
        )

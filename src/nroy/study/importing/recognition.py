"""Telling which stored run, if any, a row of a user's table is."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from nroy.errors import InputError
from nroy.runners.jobs import has_result, is_running
from nroy.study.importing.rounding import (
    Designed,
    Place,
    place_keys,
    rounding_explains,
    same_number,
)
from nroy.study.storage.ledger import Run
from nroy.study.workspace import Workspace

IMPORTED_ID = "run (as imported)"

Outcome: TypeAlias = Literal["new", "known", "settled", "filled", "awaited"]


@dataclass(frozen=True)
class Row:
    source: str
    place: str
    run: str  # as the table gives it, which need not be one of the study's ids
    level: str | None  # None, like absent inputs, only where `run` is one of the study's ids
    values: dict[str, Any]


class Recogniser:
    """Places rows among the stored runs, and collects the entries that would store them."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.runs = dict(workspace.ledger.runs)
        self.entries: list[dict[str, Any]] = []
        self.replicates = 0  # new runs at the inputs of finished ones from another file
        self._inputs, self._outputs = workspace.settings.inputs, workspace.problem.outputs
        self._designed = Designed(workspace, [run for run in self.runs.values() if run.designed])

    def place(self, rows: Sequence[Row]) -> Iterator[tuple[str, Outcome]]:
        """Each row's run. A run answers for one row of a file, so equal rows are all stored."""
        stored, at = list(self.runs.values()), defaultdict[Place, dict[str, None]](dict)
        for run, key in zip(stored, place_keys(self.workspace, stored), strict=True):
            at[key][run.id] = None
        keys = place_keys(self.workspace, [Run(r.run, self._level(r), r.values) for r in rows])
        named = [self._is_named(row, at[key]) for row, key in zip(rows, keys, strict=True)]
        taken = {row.run for row, by_id in zip(rows, named, strict=True) if by_id}
        for row, key, by_id in zip(rows, keys, named, strict=True):
            if by_id:
                yield self._update(self._named(row), row)
            elif found := self._best(row, self._candidates(row, key, at[key], taken)):
                taken.add(found.id)
                at[key].pop(found.id, None)
                yield self._update(found, row)
            else:
                self.replicates += any(self.runs[run].settled for run in at[key])
                yield self._new(row)

    def _level(self, row: Row) -> str:
        return row.level or "" if self.workspace.settings.levels else ""

    def _is_named(self, row: Row, here: dict[str, None]) -> bool:
        """Whether its id is the study's own, rather than one that an earlier import brought."""
        return row.run in self.workspace.ledger.runs and not any(
            self.runs[run].values.get(IMPORTED_ID) == row.run for run in here
        )

    def _best(self, row: Row, candidates: Iterator[Run]) -> Run | None:
        """The run that the row repeats; or else one that is pending; or else one that it fills."""
        finite, pending, lacking = self._finite(row.values), None, None
        for run in candidates:
            if not run.settled:
                pending = pending or (run if run.pending else None)
            elif self._agrees(run, row):
                had = self._finite(run.values)
                was_empty = not had or run.changed > run.settled
                if had & finite or (not finite and was_empty):
                    return run
                if finite and not run.withdrawn:
                    lacking = lacking or run
        return pending or lacking

    def _candidates(
        self, row: Row, key: Place, here: dict[str, None], taken: set[str]
    ) -> Iterator[Run]:
        yield from (self.runs[run] for run in here if run not in taken)
        near = self._designed.near(row.values, key)
        yield from (self.runs[run] for run in near if run not in here and run not in taken)

    def _finite(self, values: dict[str, Any]) -> set[str]:
        """The outputs that have a value. In a study that declares none, any column may be one."""
        names = self._outputs or values.keys() - {*self._inputs, IMPORTED_ID}
        return {k for k in names if isinstance(v := values.get(k), float) and math.isfinite(v)}

    def _agrees(self, run: Run, row: Row) -> bool:
        """Beyond the inputs, nothing that both hold differs."""
        shared = (run.values.keys() & row.values.keys()) - self._inputs.keys()
        return all(same_number(run.values[name], row.values[name]) for name in shared)

    def _named(self, row: Row) -> Run:
        run, names = self.runs[row.run], self.workspace.settings.level_names
        level = names[self.workspace.level_of(run)]
        given = {"level": self._level(row)} if row.level is not None else {}
        given |= {name: row.values[name] for name in self._inputs if name in row.values}
        for name, value in given.items():
            stored = level if name == "level" else self._input(run, name, value)
            if not (value == stored or self._is_rounded(name, run, value)):
                raise InputError(
                    f"{row.place}: {name} is {value}, but run {run.id} has {stored}. Correct it, "
                    "or empty the run cell to store the row as a new run."
                )
        for name in sorted(self._finite(row.values) & self._finite(run.values)):
            old, new = run.values[name], row.values[name]
            if not (same_number(old, new) or math.isclose(old, new, rel_tol=2e-7)):
                raise InputError(
                    f"{row.place}: run {run.id} has {name} = {old:g} already, not {new:g}. "
                    "To replace it, withdraw it and add the row with no id."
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
        self.entries.append({"run": run.id, "values": values, "file": row.source})
        return run.id, "filled" if run.settled else "settled"

    def _new(self, row: Row) -> tuple[str, Outcome]:
        ledger, level = self.workspace.ledger, row.level or ""
        run = ledger.new_id(len(self.runs) - len(ledger.runs))
        values = row.values | ({IMPORTED_ID: row.run} if row.run else {})
        self.runs[run] = Run(run, level, values, settled=-1, changed=-1)
        self.entries.append({"run": run, "level": level, "values": values, "file": row.source})
        return run, "new"

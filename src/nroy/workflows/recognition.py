"""Telling which stored run, if any, a row of a user's table is."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError
from nroy.storage.ledger import Run
from nroy.workflows.rounding import Designed, place_keys, rounding_explains, same_number
from nroy.workflows.workspace import Workspace

IMPORTED_ID = "run (as imported)"

Outcome: TypeAlias = Literal["new", "known", "settled", "filled"]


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
        self._inputs, self._outputs = workspace.settings.inputs, workspace.problem.outputs
        self._designed = Designed(workspace, [run for run in self.runs.values() if run.designed])

    def place(self, rows: Sequence[Row]) -> Iterator[tuple[str, Outcome]]:
        """Each row's run. A run answers for one row of a file, so equal rows are all stored."""
        stored, at = list(self.runs.values()), defaultdict[Any, dict[str, None]](dict)
        for run, key in zip(stored, place_keys(self.workspace, stored), strict=True):
            at[key][run.id] = None
        as_runs = [Run(row.run, self._level(row), row.values) for row in rows]
        keys = place_keys(self.workspace, as_runs)
        named = [self._is_named(row, at[key]) for row, key in zip(rows, keys, strict=True)]
        taken = {row.run for row, by_id in zip(rows, named, strict=True) if by_id}
        for row, as_run, key, by_id in zip(rows, as_runs, keys, named, strict=True):
            if by_id:
                yield self._update(self._named(row), row)
            elif found := self._best(row, as_run, at[key], taken):
                taken.add(found.id)
                at[key].pop(found.id, None)
                yield self._update(found, row)
            else:
                yield self._new(row)

    def _level(self, row: Row) -> str:
        return row.level or "" if self.workspace.settings.levels else ""

    def _is_named(self, row: Row, here: dict[str, None]) -> bool:
        """Whether its id is the study's own, rather than one that an earlier import brought."""
        return row.run in self.workspace.ledger.runs and not any(
            self.runs[run].values.get(IMPORTED_ID) == row.run for run in here
        )

    def _best(self, row: Row, as_run: Run, here: dict[str, None], taken: set[str]) -> Run | None:
        """The run that the row repeats; or else one that is pending; or else one that it fills."""
        finite, pending, lacking = self._finite(row.values), None, None
        for run in self._candidates(as_run, here):
            if run.id in taken:
                continue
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

    def _candidates(self, as_run: Run, here: dict[str, None]) -> Iterator[Run]:
        yield from (self.runs[run] for run in here)
        yield from (self.runs[run] for run in self._designed.near(as_run) if run not in here)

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
        return not isinstance(exact, str) and bool(rounding_explains(np.array(exact), shown))

    def _update(self, run: Run, row: Row) -> tuple[str, Outcome]:
        """A pending run takes the row's inputs too: rounded ones may be those that were run."""
        values = row.values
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


def require_no_hidden_input(
    workspace: Workspace, runs: Sequence[Run], added: set[str], source: str
) -> None:
    """Refuse if an undeclared column is all that tells apart equal inputs with unequal outputs."""
    outputs = list(workspace.problem.outputs)
    done = [run for run in runs if workspace.state(run) == "done"]
    exempt = {*workspace.settings.inputs, *workspace.settings.runs.ignore, IMPORTED_ID}
    exempt |= {name + ending for name in outputs for ending in ("", "_sd")}
    groups = defaultdict(list)
    for run, key in zip(done, place_keys(workspace, done), strict=True):
        if run.values.keys() - exempt:
            groups[key].append(run)
    telling = set()
    for group in groups.values():
        if len(group) > 1 and any(run.id in added for run in group) and _differ(group, outputs):
            names = {name for run in group for name in run.values} - exempt
            telling |= {name for name in names if len(set(_cells(group, name))) > 1}
    cells = {name: _cells(done, name) for name in telling}
    for name in sorted(telling, key=lambda name: (len(set(cells[name])), name)):
        # A column with hardly any repeats is an id, a seed or an undeclared output.
        if len(set(cells[name])) < min(len(cells[name]), max(20, 0.6 * len(cells[name]))):
            raise InputError(
                f'{source}: runs with equal inputs have different outputs, and the column "{name}" '
                "tells them apart. Declare it under [inputs] in study.toml or, if they are "
                f'replicates, list it as ignore = ["{name}"] under [runs].'
            )


def _cells(runs: Sequence[Run], name: str) -> list[Any]:
    return [run.values[name] for run in runs if name in run.values]


def _differ(runs: Sequence[Run], outputs: Sequence[str]) -> bool:
    y: Array = np.array([[run.number(name) for name in outputs] for run in runs])
    return bool((np.fmax.reduce(y) > np.fmin.reduce(y)).any())

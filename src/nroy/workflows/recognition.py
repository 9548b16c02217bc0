"""Telling which stored run, if any, a row of a user's table is."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from nroy.errors import InputError
from nroy.storage.ledger import Run
from nroy.workflows.workspace import Workspace


@dataclass(frozen=True)
class Row:
    place: str
    run: str  # as the table gives it, which need not be one of the study's ids
    level: str | None
    values: dict[str, Any]


def _same(one: Any, other: Any, tolerance: float = 1e-11) -> bool:
    try:
        return math.isclose(float(one), float(other), rel_tol=tolerance)
    except ValueError:
        return str(one) == str(other)


def _rounds_to(exact: Any, shown: Any) -> bool:
    """Whether `shown` could be `exact`, rounded or cut off at its last digit."""
    if _same(exact, shown, 2e-7):  # single precision
        return True
    if not isinstance(shown, float) or isinstance(exact, str) or not math.isfinite(shown):
        return False
    step = 10.0 ** int(Decimal(repr(shown)).normalize().as_tuple().exponent)
    return bool(abs(exact - shown) <= 0.5001 * step or 0 <= abs(exact) - abs(shown) < step)


def _place_key(workspace: Workspace, level: int, values: Mapping[str, Any]) -> tuple[Any, ...]:
    cells = (values.get(name, spec.default) for name, spec in workspace.settings.inputs.items())
    return level, *(cell if isinstance(cell, str | None) else f"{cell:.12g}" for cell in cells)


class Recogniser:
    """Places rows among the stored runs, and collects the entries that would store them."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.runs = dict(workspace.ledger.runs)
        self.entries: list[dict[str, Any]] = []
        self._inputs, self._outputs = workspace.settings.inputs, workspace.problem.outputs

    def place(self, rows: list[Row]) -> Iterator[tuple[str, str]]:
        """Each row's run, and whether it is new, known, settled or filled.

        A stored run answers for one row of a file, so equal rows within a file are all stored.
        """
        named = {row.run for row in rows}
        finished, pending = defaultdict(list), []
        for run in self.runs.values():
            if run.id not in named and run.settled:
                finished[
                    _place_key(self.workspace, self.workspace.level_of(run), run.values)
                ].append(run)
            elif run.id not in named and run.pending:
                pending.append(run)
        for row in rows:
            if row.run in self.runs and row.run in self.workspace.ledger.runs:
                yield self._update(self._named(row), row)
                continue
            level = self.workspace.settings.level_names.index(row.level or "")
            here = finished[_place_key(self.workspace, level, row.values)]
            agreeing = [run for run in here if self._agrees(run, row)]
            known = next((run for run in agreeing if not self._gains(run, row)), None)
            found = known or self._designed(pending, level, row)
            found = found or next((r for r in agreeing if self.workspace.state(r) == "done"), None)
            if found is None:
                yield self._new(row)
            else:
                (here if found.settled else pending).remove(found)
                yield self._update(found, row)

    def _agrees(self, run: Run, row: Row) -> bool:
        """Nothing that both hold differs, and if the row is a failure then so is the run."""
        if self.workspace.state(run) == "done" and self._outputs and not self._finite(row):
            return False
        return all(
            _same(run.values[k], row.values[k]) for k in run.values.keys() & row.values.keys()
        )

    def _finite(self, row: Row) -> list[str]:
        return [name for name in self._outputs if math.isfinite(row.values.get(name, math.nan))]

    def _gains(self, run: Run, row: Row) -> dict[str, Any]:
        finite = self._finite(row)
        return {
            name: value
            for name, value in row.values.items()
            if name not in run.values or (name in finite and not math.isfinite(run.number(name)))
        }

    def _distance(self, run: Run, row: Row) -> float:
        """Between the inputs, as a share of the ranges; infinite if rounding cannot explain it."""
        pairs = [
            (spec, run.values.get(name, spec.default), row.values[name])
            for name, spec in self._inputs.items()
            if name in row.values
        ]
        if not all(_same(a, b) if spec.choices else _rounds_to(a, b) for spec, a, b in pairs):
            return math.inf
        gaps = [abs(np.diff(spec.to_unit([a, b]))[0]) for spec, a, b in pairs]
        return float(np.mean(gaps)) if gaps else 0.0

    def _designed(self, pending: list[Run], level: int, row: Row) -> Run | None:
        candidates = [run for run in pending if self.workspace.level_of(run) == level]
        nearest = min(candidates, key=lambda run: self._distance(run, row), default=None)
        return nearest if nearest and self._distance(nearest, row) <= 0.02 else None

    def _named(self, row: Row) -> Run:
        run = self.runs[row.run]
        level = self.workspace.settings.level_names[self.workspace.level_of(run)]
        if row.level not in (None, level) or math.isinf(self._distance(run, row)):
            raise InputError(
                f"{row.place}: its level or inputs are not those of run {run.id}. Correct them, "
                "or empty the run cell to store the row as a new run."
            )
        for name in self._finite(row):
            if math.isfinite(old := run.number(name)) and not _rounds_to(old, row.values[name]):
                raise InputError(
                    f"{row.place}: run {run.id} has {name} = {old:g} already, not "
                    f"{row.values[name]:g}. To replace it, withdraw it and add the row with no id."
                )
        return run

    def _update(self, run: Run, row: Row) -> tuple[str, str]:
        values = self._gains(run, row) if run.settled else row.values
        if run.settled and not values:
            return run.id, "known"
        self.runs[run.id] = replace(run, values=run.values | values, settled=run.settled or -1)
        self.entries.append({"run": run.id, "values": values})
        return run.id, "filled" if run.settled else "settled"

    def _new(self, row: Row) -> tuple[str, str]:
        ledger = self.workspace.ledger
        run = ledger.new_id(len(self.runs) - len(ledger.runs))
        values = row.values | ({"run (as imported)": row.run} if row.run else {})
        self.runs[run] = Run(run, row.level or "", values, settled=-1)
        self.entries.append({"run": run, "level": row.level or "", "values": values})
        return run, "new"


def require_no_hidden_input(workspace: Workspace, runs: Iterable[Run], source: str) -> None:
    """Refuse if an undeclared column is all that tells apart equal inputs with unequal outputs."""
    outputs = workspace.problem.outputs
    done = [run for run in runs if workspace.state(run) == "done"]
    groups = defaultdict(list)
    for run in done:
        groups[_place_key(workspace, workspace.level_of(run), run.values)].append(run)
    pairs = [
        (group[0], other)
        for group in groups.values()
        for other in group[1:]
        if any(abs(group[0].number(name) - other.number(name)) > 0 for name in outputs)
    ]
    exempt = {*workspace.settings.inputs, *workspace.settings.runs.ignore, "run (as imported)"}
    exempt |= {name + ending for name in outputs for ending in ("", "_sd")}
    telling = {
        name
        for one, other in pairs
        for name in (one.values.keys() & other.values.keys()) - exempt
        if one.values[name] != other.values[name]
    }
    cells = {name: [run.values[name] for run in done if name in run.values] for name in telling}
    for name in sorted(telling, key=lambda name: (len(set(cells[name])), name)):
        # A column with hardly any repeats is an id, a seed or an undeclared output.
        if len(set(cells[name])) < min(len(cells[name]), max(20, len(cells[name]) // 2)):
            raise InputError(
                f'{source}: runs with equal inputs have different outputs, and the column "{name}" '
                "tells them apart. Declare it under [inputs] in study.toml or, if they are "
                f'replicates, list it as ignore = ["{name}"] under [runs].'
            )

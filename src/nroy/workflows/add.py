"""`add`: storing runs that were made elsewhere. Every file is checked before any is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.emulation.transforms import TRANSFORMS
from nroy.errors import InputError, listing, suggestion
from nroy.problem.inputs import Input
from nroy.problem.settings import MOST_RUNS
from nroy.tables import Table, TableSource, read_table
from nroy.workflows.recognition import Recogniser, Row, require_no_hidden_input
from nroy.workflows.workspace import Workspace


def add(workspace: Workspace, sources: Sequence[TableSource]) -> list[str]:
    """The id of each row's run."""
    tables = [read_runs(workspace, source) for source in sources]
    ledger, notes = workspace.ledger, list[str]()
    batches = [list(_rows(workspace, table, notes)) for table in tables]
    with workspace.folder.locked():
        ledger.refresh()
        recogniser = Recogniser(workspace)
        outcomes = [outcome for rows in batches for outcome in recogniser.place(rows)]
        require_no_hidden_input(workspace, recogniser.runs.values(), tables[0].source)
        if len(recogniser.runs) > MOST_RUNS:
            raise InputError(f"{tables[0].source}: a study holds {MOST_RUNS:,} runs. Thin them.")
        if recogniser.entries:
            files = ", ".join(table.source for table in tables)
            provenance = {"file": files, "added": datetime.now(UTC).isoformat(timespec="seconds")}
            ledger.append("import", recogniser.entries, provenance=provenance)

    counts = Counter(kind for _, kind in outcomes)
    stored = {run for run, kind in outcomes if kind != "known"}
    failed = sum(workspace.state(ledger.runs[run]) == "failed" for run in stored)
    phrases = {"settled": "pending runs settled", "filled": "runs gained outputs"}
    parts = [f"Stored {counts['new']} new runs"]
    parts += [f"{counts[kind]} {phrase}" for kind, phrase in phrases.items() if counts[kind]]
    parts += [f"{failed} failed, with no finite output"] if failed else []
    parts += [f"{counts['known']} rows were already stored"] if counts["known"] else []
    workspace.console.say("\n  ".join(["; ".join(parts) + ".", *notes]))
    return [run for run, _ in outcomes]


def read_runs(workspace: Workspace, source: TableSource) -> Table:
    outputs = list(workspace.problem.outputs)
    names = ["run", "level", "state", *workspace.space.names, *outputs]
    table = read_table(source, [*names, *(f"{name}_sd" for name in outputs)], "the runs")
    if not len(table):
        raise InputError(f"{table.source} has a header but no runs. Add a row for each run.")
    if len(table) > MOST_RUNS:
        raise InputError(f"{table.source}: a study holds {MOST_RUNS:,} runs at most. Thin them.")
    if outputs and not any(name in table for name in outputs):
        raise InputError(
            f"{table.source} has none of the study's outputs ({listing(outputs)}). "
            "Add their columns, or declare this table's outputs in study.toml."
        )
    return table


def read_levels(workspace: Workspace, table: Table) -> list[str]:
    """Each row's level. With one level, the column may be left out."""
    names = workspace.settings.level_names
    if "level" not in table and len(names) == 1:
        return names * len(table)
    table.require(["level"])
    levels = table.text("level")
    if not workspace.settings.levels:
        if len(set(levels) - {""}) > 1:
            raise InputError(
                f"{table.source} has the levels {listing(dict.fromkeys(levels))}, but study.toml "
                "declares none. List them under [[levels]], cheapest first."
            )
        return names * len(table)
    by_case = {name.casefold(): name for name in names} | {name: name for name in names}
    for row, level in enumerate(levels):
        levels[row] = by_case.get(level) or by_case.get(level.casefold(), "")
        if not levels[row]:
            raise InputError(
                f'{table.place(row)}: level "{level}" is unknown. {suggestion(level, names)}'
            )
    return levels


def read_outputs(workspace: Workspace, table: Table) -> dict[str, Array]:
    """The columns of outputs, and of their sds, that the table has."""
    columns = {}
    for name, spec in workspace.problem.outputs.items():
        if name in table:
            values = columns[name] = table.numbers(name, missing=True)
            transform = TRANSFORMS[spec.transform]
            for row in np.flatnonzero(np.isfinite(values) & ~transform.takes(values))[:1]:
                raise InputError(
                    f"{table.place(row)}: {name} is {values[row]:g}, but its transform "
                    f'"{spec.transform}" needs values {transform.needs}. Correct the value, '
                    "empty it, or change the transform."
                )
        if f"{name}_sd" in table:
            values = columns[f"{name}_sd"] = table.numbers(f"{name}_sd", missing=True)
            for row in np.flatnonzero(values < 0)[:1]:
                raise InputError(f"{table.place(row)}: {name}_sd is negative. Correct the value.")
    return columns


def _rows(workspace: Workspace, table: Table, notes: list[str]) -> Iterator[Row]:
    ids = table.text("run") if "run" in table else [""] * len(table)
    by_id = all(run in workspace.ledger.runs for run in ids)
    columns: dict[str, list[Any]] = {
        k: v.tolist() for k, v in read_outputs(workspace, table).items()
    }
    outputs = list(columns)
    if not by_id or any(name in table for name in workspace.space.names):
        columns |= _inputs(workspace, table, notes)
    levels: Sequence[str | None] = [None] * len(table)
    if not by_id or "level" in table:
        levels = read_levels(workspace, table)
    states = table.text("state") if "state" in table else [""] * len(table)

    others = [name for name in table.columns if name not in {*columns, "run", "level", "state"}]
    columns |= {name: _kept(table, name) for name in others}
    if unused := [name for name in others if name not in workspace.settings.runs.ignore]:
        notes.append(f"{table.source}: kept, but not used: {listing(unused)}.")
    if missing := [name for name in workspace.problem.outputs if name not in table]:
        notes.append(f"{table.source} has no column for {listing(missing)}.")
    for row in range(len(table)):
        values = {k: cells[row] for k, cells in columns.items() if cells[row] not in ("", None)}
        values = {name: value for name, value in values.items() if value == value}
        unfinished = states[row] in ("pending", "running") and not values.keys() & outputs
        if not unfinished and states[row] != "withdrawn":
            yield Row(table.place(row), ids[row], levels[row], values)


def _kept(table: Table, name: str) -> list[Any]:
    """An undeclared column: as numbers if it can be, since it may be declared later."""
    try:
        numbers = table.numbers(name, missing=True)
    except InputError:
        return table.text(name)
    exact = not (np.abs(numbers[np.isfinite(numbers)]) > 2**53).any()
    return list(numbers.tolist()) if exact else table.text(name)


def _inputs(workspace: Workspace, table: Table, notes: list[str]) -> dict[str, list[Any]]:
    unit, columns = workspace.space.read(table), {}
    for column, (name, spec) in enumerate(workspace.space.inputs.items()):
        if spec.choices or name not in table:
            values = (
                spec.from_unit(unit[:, column])
                if spec.choices
                else np.full(len(unit), spec.default)
            )
        else:
            values = table.numbers(name, missing=True)
            values = np.where(np.isnan(values), float(spec.default or 0), values)
            if (outside := np.abs(unit[:, column] - 0.5) > 0.5 + 1e-3).any():
                notes.append(_outside(table, name, spec, values, outside))
        columns[name] = values.tolist()
    return columns


def _outside(table: Table, name: str, spec: Input, values: Array, outside: Array) -> str:
    row = int(np.abs(spec.to_unit(values) - 0.5).argmax())
    note = (
        f"{table.place(row)}: {name} is {values[row]:g}, outside its range, {spec.min:g} to "
        f"{spec.max:g}. Runs like it ({outside.sum()}) are kept."
    )
    if abs(spec.to_unit(values)[row] - 0.5) <= 1.5:
        return note
    with np.errstate(all="ignore"):
        guesses = {
            "the file holds log10 of it": 10.0**values,
            "the file holds its natural log": np.exp(values),
            "the range is that of its log10": np.log10(values),
            "the range is that of its natural log": np.log(values),
        }
    fitting = (
        k for k, guess in guesses.items() if (abs(spec.to_unit(guess[outside]) - 0.5) < 0.51).all()
    )
    cause = next(fitting, "the units differ, or one of the two is in logs")
    return f"{note} That is too far out to be fitted to. Perhaps {cause}."

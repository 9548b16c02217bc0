"""`add`: storing runs that were made elsewhere. Every file is checked before any is stored."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.emulators.transforms import TRANSFORMS
from nroy.errors import InputError, counted, listing, suggestion
from nroy.interface import command
from nroy.problem.inputs import Input, Space
from nroy.problem.settings import MOST_RUNS, UNNAMED
from nroy.study.importing.hidden_inputs import require_no_hidden_input
from nroy.study.importing.recognition import Outcome, Recogniser, Row
from nroy.study.workspace import Workspace
from nroy.tables import Table, TableSource, read_table


def add(workspace: Workspace, sources: Sequence[TableSource]) -> list[str]:
    """The id of each row's run."""
    tables = [read_runs(workspace, source) for source in sources]
    ledger, notes = workspace.ledger, list[str]()
    batches = [_rows(workspace, table, notes) for table in tables]
    with workspace.store.locked():
        ledger.refresh()
        recogniser = Recogniser(workspace)
        outcomes = [outcome for rows in batches for outcome in recogniser.place(rows)]
        _require_consistent(workspace, recogniser, listing(table.source for table in tables))
        if recogniser.entries:
            added = datetime.now(UTC).isoformat(timespec="seconds")
            ledger.append("import", recogniser.entries, provenance={"added": added})
    if recogniser.replicates:
        notes.append(
            f"Taken as replicates: {counted(recogniser.replicates, 'run')} with the inputs of "
            f"earlier ones, but other values. If they are not, use {command('withdraw')}."
        )
    if aside := dict.fromkeys(run for run, _ in outcomes if ledger.runs[run].withdrawn):
        notes.append(
            f"Still withdrawn: {listing(aside)}. {command('withdraw', restore=True)} undoes that."
        )
    workspace.console.say("\n  ".join([_describe(workspace, outcomes), *notes]))
    return [run for run, _ in outcomes]


def _require_consistent(workspace: Workspace, recogniser: Recogniser, source: str) -> None:
    runs = list(recogniser.runs.values())
    if len(runs) > MOST_RUNS:
        raise InputError(f"{source}: the limit for a study is {MOST_RUNS:,} runs. Thin them.")
    if not workspace.settings.levels:
        _require_one_level([run.level for run in runs], f"With {source}, the study")
    added = {entry["run"] for entry in recogniser.entries}
    require_no_hidden_input(workspace, runs, added, source)


def _require_one_level(levels: Sequence[str], holder: str) -> None:
    if len(named := dict.fromkeys(filter(None, levels))) > 1:
        raise InputError(
            f"{holder} has the levels {listing(named)}, but study.toml declares none. "
            "List them under [[levels]], cheapest first."
        )


def _describe(workspace: Workspace, outcomes: Sequence[tuple[str, Outcome]]) -> str:
    counts = Counter(kind for _, kind in outcomes)
    stored = {run for run, kind in outcomes if kind != "known"}
    failed = sum(workspace.state(workspace.ledger.runs[run]) == "failed" for run in stored)
    phrases = [
        (counts["new"], f"stored {counted(counts['new'], 'new run')}"),
        (counts["settled"], f"settled {counted(counts['settled'], 'pending run')}"),
        (counts["filled"], f"filled gaps in {counted(counts['filled'], 'run')}"),
        (failed, f"{failed:,} failed, with no finite output"),
        (counts["known"], f"skipped {counted(counts['known'], 'row')} already stored"),
        (counts["awaited"], f"skipped {counted(counts['awaited'], 'empty row')} for runs in hand"),
    ]
    text = "; ".join(phrase for count, phrase in phrases if count) or "stored nothing"
    return f"{text[0].upper()}{text[1:]}."


def read_runs(workspace: Workspace, source: TableSource) -> Table:
    outputs = list(workspace.problem.outputs)
    names = ["run", "level", "state", *workspace.space.names, *outputs]
    known = [*names, *(f"{name}_sd" for name in outputs)]
    table = read_table(source, known, "the runs", most_rows=MOST_RUNS)
    if not len(table):
        raise InputError(f"{table.source} has a header but no runs. Add a row for each run.")
    if outputs and not any(name in table for name in outputs):
        raise InputError(
            f"{table.source} has none of the study's outputs ({listing(outputs)}), but the columns "
            f"{listing(table.columns)}. Add theirs, or declare this table's outputs in study.toml."
        )
    if not outputs and set(table.columns) <= set(names):
        raise InputError(f"{table.source} has inputs only. Add a column for each output.")
    return table


def read_levels(workspace: Workspace, table: Table) -> list[str]:
    """Each row's level. With one level, the column may be left out."""
    names = workspace.settings.level_names
    if "level" not in table and len(names) == 1:
        return names * len(table)
    table.require(["level"])
    levels = table.text("level")
    if not workspace.settings.levels:
        _require_one_level([level for level in levels if level != UNNAMED], table.source)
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
            results = workspace.settings.runs.is_result(values)
            for row in np.flatnonzero(results & ~transform.takes(values))[:1]:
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


def _rows(workspace: Workspace, table: Table, notes: list[str]) -> list[Row]:
    """Rows that name runs of the study need neither their level nor their inputs."""
    blank = [""] * len(table)
    ids, states = (table.text(name) if name in table else blank for name in ("run", "state"))
    by_id = all(run in workspace.ledger.runs for run in ids)
    columns: dict[str, list[Any]] = {}
    if not by_id or any(name in table for name in workspace.space.names):
        columns |= _inputs(workspace, table, notes)
    levels: Sequence[str | None] = [None] * len(table)
    if not by_id or "level" in table:
        levels = read_levels(workspace, table)
    if "level" in table and not workspace.settings.levels:  # they may be declared later
        levels = ["" if level == UNNAMED else level for level in table.text("level")]
    outputs = read_outputs(workspace, table)
    columns |= {name: values.tolist() for name, values in outputs.items()}
    taken = {*columns, "run", "level", "state"}
    columns |= {name: _kept(table, name) for name in table.columns if name not in taken}

    if unused := [k for k in columns if k not in taken and k not in workspace.settings.runs.ignore]:
        notes.append(f"{table.source}: kept, but not used: {listing(unused)}.")
    if missing := [name for name in workspace.problem.outputs if name not in table]:
        notes.append(f"{table.source} has no column for {listing(missing)}.")
    rows = []
    for row, cells in enumerate(zip(*columns.values(), strict=True)):
        values = {k: v for k, v in zip(columns, cells, strict=True) if v != "" and v == v}
        unfinished = states[row] in ("pending", "running") and values.keys().isdisjoint(outputs)
        if not unfinished and states[row] != "withdrawn":
            rows.append(Row(table.source, table.place(row), ids[row], levels[row], values))
    if skipped := len(table) - len(rows):
        notes.append(f"{table.source}: left out {counted(skipped, 'row')}, pending or withdrawn.")
    return rows


def _kept(table: Table, name: str) -> list[Any]:
    """An undeclared column: as numbers if it can be, since it may be declared later."""
    try:
        numbers = table.numbers(name, missing=True)
    except InputError:
        return table.text(name)
    exact = not (np.abs(numbers[np.isfinite(numbers)]) > 2**53).any()
    return list(numbers.tolist()) if exact else table.text(name)


def default_notes(table: Table, space: Space) -> list[str]:
    """A misspelt header must not pass unnoticed for an input that was left at its default."""
    return [
        f"{table.source} has no column for {name}, which is taken as its default, {spec.default}."
        for name, spec in space.inputs.items()
        if name not in table and spec.default is not None
    ]


def _inputs(workspace: Workspace, table: Table, notes: list[str]) -> dict[str, list[Any]]:
    unit, columns = workspace.space.read(table), {}
    notes += default_notes(table, workspace.space)
    for column, (name, spec) in enumerate(workspace.space.inputs.items()):
        if spec.choices:
            values = spec.from_unit(unit[:, column])
        elif name not in table:
            values = np.full(len(unit), float(spec.default or 0))
        else:
            values = table.numbers(name, missing=True)
            values = np.where(np.isnan(values), float(spec.default or 0), values)
            if (outside := np.abs(unit[:, column] - 0.5) > 0.5 + 1e-3).any():
                notes.append(_outside(table, name, spec, values, outside))
        columns[name] = values.tolist()
    return columns


def _outside(table: Table, name: str, spec: Input, values: Array, outside: Array) -> str:
    beyond = np.abs(spec.to_unit(values) - 0.5) - 0.5
    row = int(beyond.argmax())
    note = (
        f"{table.place(row)}: {name} is {values[row]:g}, outside its range, {spec.min:g} to "
        f"{spec.max:g}. Kept {counted(int(outside.sum()), 'such run')}."
    )
    if beyond[row] <= 1:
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

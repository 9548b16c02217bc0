"""The rows of a table of runs, checked against what the study states."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.emulators.transforms import TRANSFORMS
from nroy.errors import InputError, counted, listing, suggestion
from nroy.problem.input_spec import Input
from nroy.problem.inputs import Space
from nroy.problem.settings import UNNAMED
from nroy.problem.statement import Problem
from nroy.study.importing.long_form import gathered, long_curves
from nroy.study.workspace import Workspace
from nroy.tables import Table

_WORDS = {
    "done": "done, ok, complete, completed, finished, success, succeeded, successful",
    "failed": "failed, fail, failure, error, crash, crashed, aborted, killed, diverged, timeout, "
    "timed out, out of memory, node fail",
    "withdrawn": "withdrawn, cancelled, canceled",
    "pending": "pending, running, queued, submitted, waiting",
}
_STATES = {word: state for state, words in _WORDS.items() for word in words.split(", ")}


@dataclass(frozen=True)
class Row:
    source: str
    place: str
    run: str  # as the table gives it, which need not be one of the study's ids
    level: str | None  # None, like absent inputs, only where `run` is one of the study's ids
    values: dict[str, Any]
    state: str = ""  # a key of `_WORDS`, if the table marks it
    error: str | None = None
    foreign: bool = False  # whether its id, though the study has it too, means another run


def require_one_level(levels: Sequence[str], holder: str) -> None:
    if len(named := dict.fromkeys(filter(None, levels))) > 1:
        raise InputError(
            f"{holder} has the levels {listing(named)}, but study.toml declares none. "
            "List them under [[levels]], cheapest first."
        )


def read_levels(workspace: Workspace, table: Table) -> list[str]:
    """Each row's level. With one level, the column may be left out."""
    names = workspace.settings.level_names
    if "level" not in table and len(names) == 1:
        return names * len(table)
    table.require(["level"])
    levels = table.text("level")
    if not workspace.settings.levels:
        require_one_level([level for level in levels if level != UNNAMED], table.source)
        return names * len(table)
    meant = {level: workspace.settings.level_meant(level) for level in set(levels)}
    for row, level in enumerate(levels):
        if not meant[level]:
            raise InputError(
                f'{table.place(row)}: level "{level}" is unknown. {suggestion(level, names)}'
            )
    return [meant[level] or "" for level in levels]


def read_states(table: Table, notes: list[str]) -> list[str]:
    """Each row's state, as a key of `_WORDS`, or else empty."""
    typed = table.text("state") if "state" in table else [""] * len(table)
    meant = {
        cell: _STATES.get(re.sub(r"[_\-\s]+", " ", cell.casefold()), "") for cell in set(typed)
    }
    if unknown := [row for row, cell in enumerate(typed) if cell and not meant[cell]]:
        row = unknown[0]
        if any(meant.values()):
            raise InputError(
                f'{table.place(row)}: state "{typed[row]}" is unknown. '
                f"{suggestion(typed[row], _WORDS)}"
            )
        notes.append(f"{table.source}: ignored the column state, which has no {listing(_WORDS)}.")
    return [meant[cell] for cell in typed]


def output_columns(workspace: Workspace, table: Table, states: Sequence[str]) -> dict[str, Array]:
    """The outputs, and their sds, that the table has. Rows that are set aside may hold anything."""
    aside = [row for row, state in enumerate(states) if state in ("failed", "withdrawn")]
    standing, columns = table.without(aside, "") if aside else table, {}
    problem, curves = workspace.problem, workspace.settings.all_curves
    places = {k: at for k in table.columns if k not in problem.outputs and (at := curves.place(k))}
    specs = problem.outputs | {name: curves.point(*at) for name, at in places.items()}
    for name, spec in specs.items():
        if name in table:
            values, transform = standing.numbers(name, missing=True), TRANSFORMS[spec.transform]
            results = workspace.settings.runs.is_result(values)
            if (refused := results & ~transform.takes(values)).any():
                row = int(refused.argmax())
                raise InputError(
                    f"{standing.place(row)}: {name} is {values[row]:g}, but its transform "
                    f'"{spec.transform}" needs values {transform.needs}. Correct the value, '
                    "empty it, or change the transform."
                )
            columns[name] = table.loose_numbers(name) if aside else values
        if (sd := f"{name}_sd") in table:
            values = standing.numbers(sd, missing=True)
            if (negative := values < 0).any():
                row = int(negative.argmax())
                raise InputError(f"{standing.place(row)}: {sd} is negative. Correct the value.")
            columns[sd] = table.loose_numbers(sd) if aside else values
    return columns


def read_rows(workspace: Workspace, table: Table, source: str, notes: list[str]) -> list[Row]:
    """Rows that name runs of the study need neither their level nor their inputs."""
    problem, along = workspace.problem, long_curves(workspace.settings, table)
    table, samples = gathered(problem, table)
    notes += table.notes
    ids, states = (
        table.text("run") if "run" in table else [""] * len(table),
        read_states(table, notes),
    )
    by_id = all(run in workspace.ledger.runs for run in ids)
    columns: dict[str, list[Any]] = {}
    levels: Sequence[str | None] = [None] * len(table)
    if not by_id or "level" in table:
        levels = read_levels(workspace, table)
    if not by_id or any(name in table for name in workspace.space.names):
        stored, names = workspace.ledger.runs, workspace.settings.level_names
        known = [
            names[workspace.level_of(stored[run])] if level is None else level
            for level, run in zip(levels, ids, strict=True)
        ]
        columns |= _inputs(workspace, table, known, notes)
    if "level" in table and not workspace.settings.levels:  # they may be declared later
        levels = ["" if level == UNNAMED else level for level in table.text("level")]
    outputs = output_columns(workspace, table, states)
    columns |= {name: values.tolist() for name, values in outputs.items()}
    _require_arrays(workspace, table, outputs)
    taken = {*columns, "run", "level", "state"}
    columns |= {name: _kept(table, name) for name in table.columns if name not in taken}

    if unused := [k for k in columns if k not in taken and k not in workspace.settings.runs.ignore]:
        notes.append(f"{table.source}: kept, but not used: {listing(unused)}.")
    if missing := _lacking(problem, table, along):
        notes.append(f"{table.source} has no column for {listing(missing)}.")
    rows = []
    for row in range(len(table)):
        values = {k: v for k, cells in columns.items() if (v := cells[row]) != "" and v == v}
        state, error, own = states[row], None, samples[row]
        values |= own
        if state == "pending" and values.keys().isdisjoint(outputs) and not own:
            continue
        if state == "failed":
            values, error = _failed(workspace, values, source)
        rows.append(Row(source, table.place(row), ids[row], levels[row], values, state, error))
    if skipped := len(table) - len(rows):
        notes.append(f"{table.source}: left out {counted(skipped, 'row')}, as pending.")
    return rows


def _lacking(problem: Problem, table: Table, along: Sequence[str]) -> list[str]:
    """The outputs that have no column. A curve needs only some of its points, or its long form."""
    curves, lacking = problem.settings.all_curves, []
    given = {*along, *(at[0] for name in table.columns if (at := curves.place(name)))}
    for name, spec in problem.outputs.items():
        if name in problem.settings.outputs or spec.curve is None:
            if name not in table and spec.curve not in along:
                lacking.append(name)
        elif spec.curve not in given and spec.curve in curves.declared:
            lacking.append(spec.curve)
    return list(dict.fromkeys(lacking))


def _require_arrays(workspace: Workspace, table: Table, outputs: dict[str, Array]) -> None:
    for name in workspace.settings.fields.keys() & outputs.keys():
        for row in np.flatnonzero(np.isfinite(outputs[name])).tolist():
            if not workspace.fields.has(outputs[name][row]):
                raise InputError(
                    f"{table.place(row)}: {name} is a field, which a table cannot hold. Add it "
                    "from a NetCDF file, and leave the column out."
                )


def _failed(
    workspace: Workspace, values: dict[str, Any], source: str
) -> tuple[dict[str, Any], str | None]:
    """What a failed run left in its outputs is no result, so it is kept in the run's error."""
    names = workspace.outputs_for(values)
    left = {k: v for k, v in values.items() if k in names and isinstance(v, float)}
    shown = ", ".join(f"{name} = {value!r}" for name, value in left.items())
    error = f"{source} marks it as failed, with {shown}." if left else None
    return {name: value for name, value in values.items() if name not in left}, error


def _kept(table: Table, name: str) -> list[Any]:
    """An undeclared column: as numbers if it can be, since it may be declared later."""
    try:
        numbers = table.numbers(name, missing=True)
    except InputError:
        return table.text(name)
    exact = not (np.abs(numbers[np.isfinite(numbers)]) > 2**53).any()
    return list(numbers.tolist()) if exact else table.text(name)


def default_notes(table: Table, space: Space, levels: Sequence[str] = ()) -> list[str]:
    """Neither a misspelt header nor a forgotten cell may pass unnoticed for the default."""
    notes = []
    for name, spec in space.inputs.items():
        lacking = [level not in (spec.levels or [level]) for level in levels]
        lacking = lacking or [False] * len(table)
        if spec.default is None or (lacking and all(lacking)):
            continue
        taken = f"which is taken as its default, {spec.default}."
        if name not in table:
            notes.append(f"{table.source} has no column for {name}, {taken}")
            continue
        cells = table.text(name) if spec.choices else table.numbers(name, missing=True)
        if empty := [
            k for k, cell in enumerate(cells) if (cell == "" or cell != cell) and not lacking[k]
        ]:
            more = f" So it is in {counted(len(empty) - 1, 'more row')}." if empty[1:] else ""
            notes.append(f"{table.place(empty[0])} has no value for {name}, {taken}{more}")
    return notes


def _inputs(
    workspace: Workspace, table: Table, levels: list[str], notes: list[str]
) -> dict[str, list[Any]]:
    unit, columns = workspace.space.read(table, levels=levels), {}
    whole = ~np.asarray(workspace.problem.lacking.any(axis=1))[
        list(map(workspace.settings.level_names.index, levels))
    ]
    notes += _breaking(workspace, table, unit, whole)
    notes += default_notes(table, workspace.space, levels)
    for column, (name, spec) in enumerate(workspace.space.inputs.items()):
        if spec.choices:
            values = spec.from_unit(unit[:, column])
        elif name not in table:
            values = np.full(len(unit), float(spec.stand_in))
        else:
            values = table.numbers(name, missing=True)
            values = np.where(np.isnan(values), float(spec.stand_in), values)
            if (outside := np.abs(unit[:, column] - 0.5) > 0.5 + 1e-3).any():
                notes.append(_outside(table, name, spec, values, outside))
        columns[name] = (values.astype(int) if spec.integer else values).tolist()
    return columns


def _breaking(workspace: Workspace, table: Table, unit: Array, whole: Array) -> list[str]:
    """Of the runs whose level has the `whole` list of inputs. They still show what it does."""
    broken = np.where(whole, workspace.space.domain.broken(unit, 1e-3, functions=False), "")
    return [
        f'{table.place(rows[0])} breaks the constraint "{title}". '
        f"Kept {counted(len(rows), 'such run')}, to learn from."
        for title in dict.fromkeys(filter(None, broken))
        for rows in [np.flatnonzero(broken == title)]
    ]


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

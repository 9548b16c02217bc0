"""Finding and opening the tables of runs that `add` is given."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nroy.errors import InputError, listing
from nroy.problem.settings import MOST_RUNS
from nroy.runners.arrays import MisshapenError, curve_values
from nroy.study.importing.datasets import as_frame
from nroy.study.importing.long_form import long_curves
from nroy.study.workspace import Workspace
from nroy.tables import FileContent, Table, TableSource, read_file, read_table
from nroy.tables.asides import without_summaries
from nroy.tables.netcdf import is_dataset, read_dataset
from nroy.tables.records import Prepare

_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".json", ".xlsx", ".parquet")


def open_tables(
    workspace: Workspace, sources: Sequence[TableSource], notes: list[str]
) -> list[tuple[str, Table]]:
    """Each table, after the name to store for it: its path from the folder that they all share."""
    tables: list[tuple[Path | None, Table]] = []
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            tables.append((None, table_of_runs(workspace, source)))
        elif (path := Path(source).expanduser()).is_dir():
            tables += _in_folder(workspace, path, notes)
        else:
            tables.append((path, _in_file(workspace, path)))
    folders = [os.path.abspath(path.parent) for path, _ in tables if path]  # noqa: PTH100
    shared = os.path.commonpath(folders) if folders else ""
    return [(os.path.relpath(path, shared) if path else t.source, t) for path, t in tables]


def _in_file(workspace: Workspace, path: Path) -> Table:
    """One row with no id and no inputs belongs to the run that its file or folder is named for."""
    source = path if is_dataset(path) else FileContent(str(path), read_file(path).content)
    table = table_of_runs(workspace, source)
    folder = path.absolute().parent.name
    named = [part for part in (path.stem, folder) if part in workspace.ledger.runs]
    bare = not any(name in table for name in ("run", *workspace.space.names))
    one_run = len(table) == 1 or long_curves(workspace.settings, table)
    return table.with_column("run", named[:1] * len(table)) if named and bare and one_run else table


def _in_folder(
    workspace: Workspace, folder: Path, notes: list[str]
) -> Iterator[tuple[Path, Table]]:
    """Every table in or below it, but for files that do not so much as name an output."""
    outputs = [*workspace.problem.outputs, *workspace.settings.renamed_columns]
    outputs += workspace.settings.all_curves.grids
    passed, found = [], False
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        if hidden or not path.is_file():
            continue
        tabular = path.suffix.lower() in _SUFFIXES and _has_results(workspace, path, outputs)
        if tabular or (is_dataset(path) and _has_fields(workspace, path)):
            found = True
            yield path, _in_file(workspace, path)
        else:
            passed.append(path.relative_to(folder))
    if not found:
        raise InputError(f"{folder} holds no table with the study's outputs. Name the files.")
    if passed:
        notes.append(f"{folder}: passed over {listing(passed)}, which hold no table of outputs.")


def _has_fields(workspace: Workspace, path: Path) -> bool:
    fields = workspace.settings.fields
    return bool(fields) and not fields.keys().isdisjoint(read_dataset(path, str(path)))


def _has_results(workspace: Workspace, path: Path, outputs: list[str]) -> bool:
    """A log need not be a table, but a file that is named as one must be readable."""
    try:
        table = read_table(
            path, [*workspace.space.names, *outputs], records=_curve_reader(workspace)
        )
    except InputError:
        return path.suffix.lower() not in (".txt", ".dat")
    curves = workspace.settings.all_curves
    return not outputs or any(name in outputs or curves.place(name) for name in table.columns)


def _curve_reader(workspace: Workspace) -> Prepare:
    """In JSON a curve is as a simulator gives it. It becomes a column for each of its points."""
    settings = workspace.settings

    def with_points(record: dict[str, Any]) -> dict[str, Any]:
        x = record.get("x")
        shared = {"x": x} if isinstance(x, list) else {}
        for curve, grid in settings.all_curves.grids.items():
            if not isinstance(parts := record.get(curve), list | dict):
                continue
            if isinstance(parts, list):
                parts = {"value": parts, "sd": record.get(f"{curve}_sd"), **shared}
            try:
                points = curve_values(curve, parts, {"points": list(grid.items())})
            except MisshapenError as error:
                raise InputError(f"gives {error}. Correct it.") from None
            used = {curve, f"{curve}_sd", *shared}
            record = {name: value for name, value in record.items() if name not in used} | points
        return record

    return with_points


def table_of_runs(workspace: Workspace, source: TableSource) -> Table:
    outputs, renamed = list(workspace.problem.outputs), workspace.settings.renamed_columns
    curves, place = workspace.settings.all_curves, ""
    outputs += [name for name in (*curves.grids, *workspace.settings.fields) if name not in outputs]
    if is_dataset(source):
        place = str(source) if isinstance(source, str | os.PathLike) else "the runs"
        source = as_frame(workspace, source, place)
    names = ["run", "level", "state", *workspace.space.names, *outputs]
    known = [
        *names,
        *(f"{name}_sd" for name in outputs),
        *renamed,
        *(["x"] if curves.grids else []),
    ]
    table = read_table(source, known, "the runs", MOST_RUNS, _curve_reader(workspace)).renamed(
        renamed
    )
    table = replace(table, source=place) if place else table
    if not len(table):
        raise InputError(f"{table.source} has a header but no runs. Add a row for each run.")
    if outputs and not any(name in outputs or curves.place(name) for name in table.columns):
        raise InputError(
            f"{table.source} has none of the study's outputs ({listing(outputs)}), but the columns "
            f"{listing(table.columns)}. Add theirs, or declare this table's outputs in study.toml."
        )
    if not outputs and set(table.columns) <= set(names):
        raise InputError(f"{table.source} has inputs only. Add a column for each output.")
    # Beside today's name, a former one is just another column, and must not be stored as the same.
    table = table.renamed({old: f"{old} (as imported)" for old in renamed})
    return without_summaries(table, [*workspace.space.names, *outputs])

"""Runs that are to be scored by `validate`, and not stored."""

import numpy as np

from nroy.problem.run_table import RunTable
from nroy.study.deriving import fill
from nroy.study.importing.long_form import gathered
from nroy.study.importing.rows import default_notes, output_columns, read_levels, read_states
from nroy.study.importing.sources import table_of_runs
from nroy.study.storage.ledger import Run, numbers
from nroy.study.workspace import Workspace
from nroy.tables import Table, TableSource


def read_held_out(workspace: Workspace, source: TableSource) -> RunTable:
    """Each run is named for its row. With no column of levels, all are at the matched one."""
    table, outputs = table_of_runs(workspace, source), tuple(workspace.problem.outputs)
    for note in (*table.notes, *default_notes(table, workspace.space)):
        workspace.console.say(note)
    table, samples = gathered(workspace.problem, table)
    runs, names = _results(workspace, table, samples), workspace.settings.level_names
    levels = np.full(len(table), workspace.problem.matched_level)
    if "level" in table:
        levels = np.array([names.index(level) for level in read_levels(workspace, table)])
    unit = workspace.space.read(table, levels=[names[level] for level in levels])
    y = numbers(runs, outputs)
    y, sd = np.where(workspace.settings.runs.is_result(y), y, np.nan), np.full(y.shape, np.nan)
    fill(workspace, runs, outputs, y, sd)
    rows = np.array([table.place(row).rpartition(", ")[2] for row in range(len(table))])
    return RunTable(rows, levels, unit, y, sd, outputs)


def _results(workspace: Workspace, table: Table, samples: list[dict[str, float]]) -> list[Run]:
    """A row that is marked as failed or withdrawn has none."""
    states = read_states(table, [])
    columns = output_columns(workspace, table, states)
    columns |= {k: table.loose_numbers(k) for k in workspace.settings.fields if k in table}
    runs = []
    for row, state in enumerate(states):
        values = {name: float(cells[row]) for name, cells in columns.items()} | samples[row]
        runs.append(Run("", "", {} if state in ("failed", "withdrawn") else values))
    return runs

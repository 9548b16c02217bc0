"""`tune`, `sensitivity` and `validate`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nroy.errors import InputError, suggestion
from nroy.inference.beliefs import Beliefs, Setting, stated_values
from nroy.inference.calibration import require_observations
from nroy.inference.factors import Factors
from nroy.inference.sensitivity_tables import (
    TABLES,
    constraints_table,
    sensitivity_tables,
    varying_prior,
)
from nroy.inference.tuning_table import tuning_table
from nroy.interface import option
from nroy.matching.validation import validation_table
from nroy.problem.run_table import RunTable
from nroy.study.deriving import fill
from nroy.study.importing.add import read_levels, read_outputs, read_runs
from nroy.study.importing.long_form import gathered
from nroy.study.results import keep
from nroy.study.storage.ledger import Run
from nroy.study.verbs.calibrate import stored_posterior
from nroy.study.workspace import Workspace
from nroy.tables import TableSource


def tune(
    workspace: Workspace, values: Mapping[str, Any] | None, outputs: str | Sequence[str] | None
) -> pd.DataFrame:
    setting = Setting.of(workspace.space, values)
    require_observations(workspace.problem, "tune")
    return tuning_table(Beliefs(workspace.history), setting, outputs, stored_posterior(workspace))


def sensitivity(
    workspace: Workspace,
    table: str,
    values: Mapping[str, Any] | None,
    outputs: str | Sequence[str] | None,
    vary_controls: bool,
    groups: Mapping[str, str | Sequence[str]] | None = None,
) -> pd.DataFrame:
    if table not in (known := [*TABLES, "constraints"]):
        raise InputError(
            f'{option("table")}: there is no table "{table}". {suggestion(table, known)}'
        )
    if table == "constraints":
        if values or outputs or vary_controls or groups:
            raise InputError(
                f"{option('table', 'constraints')} describes the region as it is. Give it alone."
            )
        return constraints_table(Beliefs(workspace.history), stored_posterior(workspace))
    prior = varying_prior(workspace.space, values, vary_controls)
    factors, beliefs = Factors.of(prior, groups), Beliefs(workspace.history_without_stale_waves)
    tables = sensitivity_tables(beliefs, prior, factors, outputs)
    keep(workspace, "sensitivity", tables, held=stated_values(workspace.space, prior.held))
    return tables[table]


def validate(workspace: Workspace, source: TableSource | None, suggest: bool) -> pd.DataFrame:
    workspace.problem.require_outputs()
    if source is None:
        return validation_table(workspace.history_without_stale_waves, None, suggest)
    held_out = _held_out(workspace, source)
    return validation_table(workspace.history, held_out, suggest=False)


def _held_out(workspace: Workspace, source: TableSource) -> RunTable:
    table, outputs = read_runs(workspace, source), tuple(workspace.problem.outputs)
    table, samples = gathered(workspace.problem, table)
    columns, names = read_outputs(workspace, table), workspace.settings.level_names
    columns |= {k: table.loose_numbers(k) for k in workspace.settings.fields if k in table}
    cells = pd.DataFrame(columns, range(len(table))).to_dict("index").items()
    unstored = [Run("", "", own | samples[row]) for row, own in cells]
    y = np.array([[run.number(name) for name in outputs] for run in unstored])
    levels = np.full(len(table), workspace.problem.matched_level)
    if "level" in table:
        levels = np.array([names.index(level) for level in read_levels(workspace, table)])
    places = np.array([table.place(row).rpartition(", ")[2] for row in range(len(table))])
    y = np.where(workspace.settings.runs.is_result(y), y, np.nan)
    unit = workspace.space.read(table, levels=[names[level] for level in levels])
    fill(workspace, unstored, outputs, y, sd := np.full(y.shape, np.nan))
    return RunTable(places, levels, unit, y, sd, outputs)

"""`tune`, `sensitivity` and `validate`."""

from collections.abc import Mapping, Sequence
from typing import Any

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
from nroy.study.importing.held_out import read_held_out
from nroy.study.results import keep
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
    groups: Mapping[str, str | Sequence[str]] | None,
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
    held_out = read_held_out(workspace, source)
    return validation_table(workspace.history, held_out, suggest=False)

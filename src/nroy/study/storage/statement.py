"""Reading study.toml and the tables that it names."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache

import pandas as pd

from nroy.errors import InputError, listing
from nroy.interface import command
from nroy.problem.discrepancy import Discrepancy
from nroy.problem.inputs import Space
from nroy.problem.matrices import LABELS, covariance_matrix
from nroy.problem.observations import (
    COLUMNS,
    Observations,
    control_settings,
    observation_names,
    read_observations,
)
from nroy.problem.observed_points import at_points
from nroy.problem.outputs import Output
from nroy.problem.relations import Evaluate
from nroy.problem.settings import Settings, check_names, parse_settings
from nroy.problem.statement import Problem
from nroy.study.storage.fields import FieldStore
from nroy.study.storage.stores import SETTINGS, Store
from nroy.tables import Table, read_table
from nroy.tables.asides import ends_in_summary
from nroy.tables.delimited import decoded
from nroy.tables.headers import folded


def read_text(store: Store) -> str:
    """That of study.toml."""
    try:
        content, cause = store.read(SETTINGS), "there is no such file"
    except OSError as error:
        content, cause = None, str(error.strerror)
    if content is None:
        raise InputError(
            f"{store.place(SETTINGS)} cannot be read: {cause}. "
            f"Name a study's folder, or make one with {command('init')}."
        )
    return decoded(content) if content else ""


def read_settings(store: Store) -> Settings:
    return _parsed(read_text(store))


@lru_cache(maxsize=8)
def _parsed(text: str) -> Settings:
    try:
        return parse_settings(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"study.toml is not valid TOML: {error}. Correct that line.") from None


def read_problem(store: Store, evaluate: Evaluate) -> Problem:
    settings = read_settings(store)
    observations = _observations(store, settings)
    outputs = Problem(settings, observations, {}, evaluate).outputs
    check_names(settings.inputs, dict.fromkeys([*outputs, *settings.curves]))
    files = {}
    for statement in settings.discrepancy:
        members = statement.members(outputs)
        if statement.kind == "matrix":
            files[statement.name] = _matrix(store, statement, outputs, members)
        elif statement.kind == "reference":
            observed = [name for name in members if name in observations.outputs]
            files[statement.name] = _reference(store, statement, settings, outputs, observed)
    digests = {name: FieldStore(store, settings, {}).digest(name) for name in settings.fields}
    return Problem(settings, observations, files, evaluate, observed_fields=digests)


def statement_files(settings: Settings) -> list[str]:
    """The tables that study.toml names."""
    seen = settings.observations
    files = [seen.file, seen.covariance, seen.incidence, *seen.surveys.values()] if seen else []
    files += [spec.observed for spec in settings.fields.values()]
    return [name for name in (*files, *(one.file for one in settings.discrepancy)) if name]


def differences(stored: Store, other: Store) -> list[str]:
    """The sections of study.toml, and the tables, in which `other` states something else."""
    old, new = read_settings(stored), read_settings(other)
    keys = (key for key in Settings.model_fields if key != "format")
    changed = [key for key in keys if getattr(old, key) != getattr(new, key)]
    if not changed and list(old.inputs) != list(new.inputs):
        changed.append("the order of the inputs")
    files = (name for name in statement_files(new) if other.read(name) is not None)
    return changed + [name for name in files if stored.read(name) != other.read(name)]


def ends_in_total(observations: Table) -> bool:
    """An observed total is common, but a spreadsheet's row of sums adds up the errors too."""
    if "distribution" in observations and observations.text("distribution")[-1]:
        return False  # a total of counts, which has no sd
    measures = ("value", "sd", "err_lo", "err_hi", "min", "max")
    return ends_in_summary(observations, measures, "output")


def require_observed(table: Table, settings: Settings) -> None:
    """Refuse a table of observations that has no rows, or a last one that is no observation."""
    if not (outputs := table.text("output")):
        raise InputError(
            f"{table.source} has a header but no observations. Add a row for each, or state none."
        )
    if outputs[-1] not in {*settings.outputs, *settings.all_curves.grids} and ends_in_total(table):
        raise InputError(
            f'{table.place(len(table) - 1)} is labelled "{outputs[-1]}", and seems to sum up other '
            "rows. Remove it or, if it is data, declare it among the outputs."
        )


def _observations(store: Store, settings: Settings) -> Observations:
    if (files := settings.observations) is None:
        return Observations.none()
    space = Space(settings.inputs)
    table = at_points(
        read_table(store.table(files.file), [*COLUMNS, "x", *space.controls]), settings
    )
    require_observed(table, settings)
    names = [*LABELS, *observation_names(table, space), *settings.outputs]
    names += [name for grid in settings.all_curves.grids.values() for name in grid]
    names += settings.renamed_columns
    covariance, incidence = (
        read_table(store.table(name), names) if name else None
        for name in (files.covariance, files.incidence)
    )
    observations = read_observations(table, space, covariance, incidence)
    if renamed := settings.renamed_columns:
        seen = (replace(q, output=renamed.get(q.output, q.output)) for q in observations.quantities)
        observations = replace(observations, quantities=tuple(seen))
    declared = {folded(name): name for name in settings.outputs}
    for name in observations.outputs:
        if name not in settings.outputs and folded(name) in declared:
            raise InputError(
                f'{table.source}: "{name}" is observed, but study.toml spells that output '
                f'"{declared[folded(name)]}". Spell them alike or, if they differ, declare both.'
            )
    return observations


def _table(store: Store, statement: Discrepancy, names: Collection[str]) -> Table:
    assert statement.file is not None
    return read_table(store.table(statement.file), names)


def _matrix(
    store: Store, statement: Discrepancy, outputs: Mapping[str, Output], members: list[str]
) -> pd.DataFrame:
    table = _table(store, statement, [*LABELS, *outputs])
    matrix = covariance_matrix(table, outputs)
    if statement.outputs and (missing := [name for name in members if name not in matrix.index]):
        raise InputError(
            f"{table.source} has no row for {listing(missing)}, which {statement.place} covers. "
            "Add the row and column, or narrow its outputs."
        )
    return matrix


def _reference(
    store: Store,
    statement: Discrepancy,
    settings: Settings,
    outputs: Mapping[str, Output],
    observed: list[str],
) -> pd.DataFrame:
    """One row, with the run's outputs and whichever of its inputs the file has."""
    renamed = settings.renamed_columns
    table = _table(store, statement, [*settings.inputs, *outputs, *renamed]).renamed(renamed)
    if len(table) != 1:
        raise InputError(
            f"{table.source} has {len(table)} rows, but a reference run is one row, with a column "
            "for each output. Keep one."
        )
    table.require(observed)
    values = {
        name: table.numbers(name, missing=name not in observed) for name in outputs if name in table
    }
    inputs = {name: table.text(name) for name in settings.inputs if name in table}
    run = pd.DataFrame(inputs | values)
    run.attrs["controls"] = control_settings(table, Space(settings.inputs))[0]
    return run

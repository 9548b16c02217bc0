"""Reading study.toml and the tables that it names."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from nroy.errors import InputError, listing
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
from nroy.problem.outputs import Output
from nroy.problem.settings import Settings, check_names, parse_settings
from nroy.problem.statement import Evaluate, Problem
from nroy.storage.folder import Folder
from nroy.tables import Table, read_table
from nroy.tables.headers import folded


def read_settings(folder: Folder) -> Settings:
    try:
        content = folder.settings_file.read_bytes()
    except OSError as error:
        raise InputError(
            f"{folder.settings_file} cannot be read: {error.strerror}. "
            "Name a study's folder, or make one with `nroy init`."
        ) from None
    try:
        text = str(from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best())
        return parse_settings(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"study.toml is not valid TOML: {error}. Correct that line.") from None


def read_problem(folder: Folder, evaluate: Evaluate) -> Problem:
    settings = read_settings(folder)
    observations = _observations(folder.path, settings)
    outputs = Problem(settings, observations, {}, evaluate).outputs
    check_names(settings.inputs, outputs)
    files = {}
    for statement in settings.discrepancy:
        members = statement.members(outputs)
        if statement.kind == "matrix":
            files[statement.name] = _matrix(folder.path, statement, outputs, members)
        elif statement.kind == "reference":
            observed = [name for name in members if name in observations.outputs]
            files[statement.name] = _reference(folder.path, statement, settings, outputs, observed)
    return Problem(settings, observations, files, evaluate)


def _observations(path: Path, settings: Settings) -> Observations:
    if (files := settings.observations) is None:
        return Observations.none()
    space = Space(settings.inputs)
    table = read_table(path / files.file, [*COLUMNS, *space.controls])
    names = [*LABELS, *observation_names(table, space), *settings.outputs]
    covariance, incidence = (
        read_table(path / name, names) if name else None
        for name in (files.covariance, files.incidence)
    )
    observations = read_observations(table, space, covariance, incidence)
    declared = {folded(name): name for name in settings.outputs}
    for name in observations.outputs:
        if name not in settings.outputs and folded(name) in declared:
            raise InputError(
                f'{table.source}: "{name}" is observed, but study.toml spells that output '
                f'"{declared[folded(name)]}". Spell them alike or, if they differ, declare both.'
            )
    return observations


def _table(path: Path, statement: Discrepancy, names: Collection[str]) -> Table:
    assert statement.file is not None
    return read_table(path / statement.file, names)


def _matrix(
    path: Path, statement: Discrepancy, outputs: Mapping[str, Output], members: list[str]
) -> pd.DataFrame:
    table = _table(path, statement, [*LABELS, *outputs])
    matrix = covariance_matrix(table, outputs)
    if statement.outputs and (missing := [name for name in members if name not in matrix.index]):
        raise InputError(
            f"{table.source} has no row for {listing(missing)}, which {statement.place} covers. "
            "Add the row and column, or narrow its outputs."
        )
    return matrix


def _reference(
    path: Path,
    statement: Discrepancy,
    settings: Settings,
    outputs: Mapping[str, Output],
    observed: list[str],
) -> pd.DataFrame:
    """One row, with the run's outputs and whichever of its inputs the file has."""
    table = _table(path, statement, [*settings.inputs, *outputs])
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

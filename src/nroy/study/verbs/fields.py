"""`predict` and `forecast` for fields, which give xarray Datasets."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.emulators.encoding import Encoding
from nroy.emulators.joint.field import FieldEmulator
from nroy.errors import InputError, StateError
from nroy.inference.beliefs import Beliefs, Setting
from nroy.inference.field_forecast import DRAWS, forecast_field
from nroy.interface import option
from nroy.problem.field_errors import Grid
from nroy.study.storage.fits import cached_fit
from nroy.study.storage.staleness import digest, fingerprints
from nroy.study.verbs.forecast import posterior_for
from nroy.study.verbs.points import read_points
from nroy.study.workspace import Workspace
from nroy.tables import TableSource
from nroy.tables.netcdf import import_xarray

_MOST_VALUES = 200_000_000


def predict_fields(workspace: Workspace, source: TableSource | Array, level: str | None) -> Any:
    xarray, index = import_xarray(), workspace.settings.level_index(level)
    (_, unit), variables = read_points(workspace, source), dict[str, Any]()
    for name, grid in _grids(workspace).items():
        if len(unit) * grid.size > _MOST_VALUES:
            raise InputError(
                f"{name} has {grid.size:,} cells, so the limit is {_MOST_VALUES // grid.size:,} "
                "points at a time. Give fewer."
            )
        emulator, x = _emulator(workspace, name, index), _columns(workspace, name, unit, index)
        variables |= _variables(name, grid, emulator.moments(x, index), "point")
    taken = {dim for one in variables.values() for dim in one.dims}
    inputs = {
        k: ("point", v.to_numpy()) for k, v in workspace.space.frame(unit).items() if k not in taken
    }
    return xarray.Dataset(variables).assign_coords(inputs)


def forecast_fields(
    workspace: Workspace, values: Mapping[str, Any] | None, prior: bool, perfect: bool
) -> Any:
    xarray, grids, space = import_xarray(), _grids(workspace), workspace.space
    setting, problem = Setting.of(space, values), workspace.problem
    if len(setting.controls) > 1:
        raise InputError(f"{option('set')}: a forecast of fields takes one value for each control.")
    prior = prior or not len(problem.observations)
    beliefs = Beliefs(workspace.history_without_stale_waves if prior else workspace.history)
    rng, level, variables = (
        workspace.rng("forecast fields"),
        problem.matched_level,
        dict[str, Any](),
    )
    if prior:
        points = beliefs.prior(setting.held).draw(DRAWS, rng)
    else:
        points = posterior_for(workspace, beliefs, setting.held, perfect).points[:DRAWS]
    as_observed = setting.controls[0] == space.control_setting()
    for name, grid in grids.items():
        x = _columns(workspace, name, space.complete(points, setting.controls[0]), level)
        simulated = _emulator(workspace, name, level).draws(x, level, rng)
        statements = [one for one in problem.of_field(name) if one in problem.statements(level)]
        observed = workspace.fields.observed(name) if as_observed and not prior else None
        if not statements and not perfect:
            workspace.console.say(
                f"No discrepancy is stated for {name}, so the simulator is taken to be perfect, "
                "and the forecast is likely to be too narrow."
            )
        found = forecast_field(name, grid, simulated, observed, [] if perfect else statements, rng)
        variables |= _variables(name, grid, found)
    return xarray.Dataset(variables)


def _grids(workspace: Workspace) -> dict[str, Grid]:
    if not workspace.settings.fields:
        raise InputError("The study has no field. Declare one under [fields], or ask for a table.")
    grids = {name: workspace.fields.grid(name) for name in workspace.settings.fields}
    for name, grid in grids.items():
        if grid is None or not workspace.problem.derived.sums(name):
            raise StateError(f"There are no runs of {name}. Add runs first.")
    return {name: grid for name, grid in grids.items() if grid}


def _variables(name: str, grid: Grid, moments: tuple[Array, Array], *first: str) -> dict[str, Any]:
    coords, dims = dict(zip(grid.dims, grid.coords, strict=True)), (*first, *grid.dims)
    return {
        f"{name}_{part}": import_xarray().DataArray(
            values.reshape(*values.shape[:-1], *grid.shape), coords, dims
        )
        for part, values in zip(("mean", "sd"), moments, strict=True)
    }


def _columns(workspace: Workspace, name: str, unit: Array, level: int) -> Array:
    problem = workspace.problem
    return Encoding(problem).columns(problem.derived.sums(name)[0], unit, level)


def _emulator(workspace: Workspace, name: str, level: int) -> FieldEmulator:
    """Fitted to every run that has the field, and kept in cache/."""
    history, output = workspace.history_without_stale_waves, workspace.problem.derived.sums(name)[0]
    numbers = np.array([workspace.ledger.runs[run].number(name) for run in history.runs.ids])
    runs, numbers = history.runs[np.isfinite(numbers)], numbers[np.isfinite(numbers)]
    stated = fingerprints(history.problem, workspace.ledger, [output], ())
    key = [stated, [f"{n:.0f}" for n in numbers], runs.unit, runs.level.tolist(), version("nroy")]

    def fit() -> FieldEmulator:
        if not len(runs):
            raise StateError(f"There are no runs of {name}. Add runs first.")
        rng, y = workspace.rng("field"), np.array([workspace.fields.read(n) for n in numbers])
        points = history.region.domain.sample(8, rng)
        ensemble = history.ensemble([output], runs, np.zeros(len(runs)), points, rng)
        return FieldEmulator.fit(ensemble, y, name)

    store, loaded = workspace.store, workspace.handle.loaded
    emulator = cached_fit(
        store, loaded, digest(key), fit, FieldEmulator.to_record, FieldEmulator.from_record
    )
    if not emulator.reaches(level):
        raise StateError(
            f'{name} has too few runs at level "{workspace.settings.level_names[level]}". Add runs '
            "there, or state the level's link in study.toml."
        )
    return emulator

"""Runs in NetCDF: the inputs and the outputs are variables that share a dimension of runs."""

from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.emulators.transforms import TRANSFORMS
from nroy.errors import InputError, listing
from nroy.problem.settings import MOST_RUNS
from nroy.study.storage.fields import described, grid_of, is_same_axis, numbers
from nroy.study.workspace import Workspace
from nroy.tables.netcdf import read_dataset
from nroy.tables.table import check_rows

_RUNS = "run of the file"


def as_frame(workspace: Workspace, source: Any, place: str) -> pd.DataFrame:
    """A row for each run. A field's column has the numbers of its arrays, as yet unsaved."""
    settings, dataset = workspace.settings, read_dataset(source, place)
    labels = [name for name in (*settings.inputs, "run", "level") if name in dataset.variables]
    dims = {dim for name in labels for dim in dataset[name].dims}
    if len(dims) > 1:
        raise InputError(
            f"{place}: the inputs lie along the dimensions {listing(sorted(map(str, dims)))}. "
            "Stack those into one dimension of runs."
        )
    along = dims.pop() if dims else _RUNS
    dataset = dataset if along in dataset.dims else dataset.expand_dims(along)
    check_rows(place, count := dataset.sizes[along], MOST_RUNS)
    stated = {k: v for k, v in dataset.attrs.items() if k in (*settings.inputs, "level")}
    columns: dict[str, Any] = {name: [value] * count for name, value in stated.items()}
    for name in map(str, dataset.variables):
        variable = dataset[name]
        if name in settings.fields:
            columns[name] = _fields(workspace, _by_run(variable, along, count), place)
        elif name in settings.all_curves.grids and variable.ndim > 1:
            columns |= _curves(workspace, dataset, name, along, place)
        elif variable.dims == (along,) or (not variable.dims and name in labels):
            cells = np.broadcast_to(variable.to_numpy(), count)
            columns[name] = (
                np.char.decode(cells, errors="replace") if cells.dtype.kind == "S" else cells
            )
    return pd.DataFrame(columns)


def _by_run(variable: Any, along: str, count: int) -> Any:
    """With the runs first, and no other dimension of length one."""
    if along not in variable.dims:
        variable = variable.expand_dims({along: count})
    single = [dim for dim, size in variable.sizes.items() if size == 1 and dim != along]
    return variable.squeeze(single, drop=True).transpose(along, ...)


def _fields(workspace: Workspace, variable: Any, place: str) -> list[float]:
    name, store = str(variable.name), workspace.fields
    own = grid_of(variable, variable.dims[1:], place)
    grid = store.grid(name) or own
    if sorted(own.dims) == sorted(grid.dims):
        variable = variable.transpose(variable.dims[0], *grid.dims)
        for dim, x in zip(grid.dims, grid.coords, strict=True):
            if dim in variable.coords and is_same_axis(x, own.coords[own.dims.index(dim)][::-1]):
                variable = variable.isel({dim: slice(None, None, -1)})
        own = grid_of(variable, variable.dims[1:], place)
    unplaced = grid.dims[0] == "dim_0" or not any(dim in variable.coords for dim in own.dims)
    same = own.dims == grid.dims and all(map(is_same_axis, own.coords, grid.coords))
    if not (same or (unplaced and own.shape == grid.shape)):
        raise InputError(
            f"{place}: {name} is on {described(own)}, but the study's grid is {described(grid)}. "
            "Put every level and the observations on one grid, as with xarray's interp_like."
        )
    found = []
    for row, run in enumerate(variable):
        require_transformable(
            workspace, name, values := numbers(run, place), f"{place}, run {row + 1}"
        )
        found.append(store.put(name, grid, values))
    return found


def require_transformable(workspace: Workspace, name: str, values: Array, place: str) -> None:
    stated = workspace.settings.fields[name].transform
    refused = workspace.settings.runs.is_result(values) & ~TRANSFORMS[stated].takes(values)
    if refused.any():
        raise InputError(
            f'{place}: {name} is {values[refused][0]:g} in a cell, but its transform "{stated}" '
            f"needs values {TRANSFORMS[stated].needs}. Empty such cells, or remove the transform."
        )


def _curves(
    workspace: Workspace, dataset: Any, name: str, along: str, place: str
) -> dict[str, Array]:
    curves, count = workspace.settings.all_curves, dataset.sizes[along]
    variable = _by_run(dataset[name], along, count)
    x = list(curves.grids[name].values())
    if variable.ndim == 2 and variable.dims[1] in variable.coords:
        x = numbers(variable[variable.dims[1]], place).tolist()
    names = [curves.name(name, one) for one in x if np.isfinite(one)]
    if variable.shape[1:] != (len(set(names)),):
        raise InputError(
            f"{place}: {name} is a curve, so besides the runs it has one dimension, whose "
            "coordinate is its distinct x. Correct it, or declare it under [fields]."
        )
    columns = dict(zip(names, numbers(variable, place).T, strict=True))
    if (errors := f"{name}_sd") in dataset and set(dataset[errors].dims) <= set(variable.dims):
        sds = numbers(dataset[errors].broadcast_like(variable).transpose(*variable.dims), place)
        columns |= {f"{point}_sd": sd for point, sd in zip(names, sds.T, strict=True)}
    return columns

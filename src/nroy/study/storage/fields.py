"""The fields of a study: their grids, their observations, and each run's array.

An array is kept once, as fields/NUMBER.npy. The number comes from its content, and is what the
run holds under the field's name.
"""

import io
import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError, listing, suggestion
from nroy.problem.field_errors import MOST_CELLS, Grid, ObservedField
from nroy.problem.settings import Settings
from nroy.records import as_json
from nroy.study.storage.stores import Store
from nroy.tables.netcdf import read_dataset

FOLDER = "fields"


class FieldStore:
    def __init__(self, store: Store, settings: Settings, loaded: dict[str, Any]) -> None:
        self._store, self._settings, self._loaded = store, settings, loaded
        self._unsaved: dict[str, bytes] = {}

    def _content(self, name: str) -> bytes | None:
        if (file := self._settings.fields[name].observed) is None:
            return None
        if (content := self._store.read(file)) is None:
            raise InputError(
                f"{self._store.place(file)} is missing, and [fields.{name}] names it as observed. "
                "Put it there, or correct the name."
            )
        return content

    def digest(self, name: str) -> str:
        """Of the file of observations, which is not opened."""
        return sha256(self._content(name) or b"").hexdigest()

    def observed(self, name: str) -> ObservedField | None:
        if (content := self._content(name)) is None:
            return None
        if (key := f"observed {name} {self.digest(name)}") not in self._loaded:
            place = self._store.place(self._settings.fields[name].observed or "")
            self._loaded[key] = _observed(read_dataset(content, place), name, place)
        found: ObservedField = self._loaded[key]
        return found

    def grid(self, name: str) -> Grid | None:
        """That of the first runs, or until then that of the observations."""
        observed, content = self.observed(name), self._read(_grid_file(name))
        if content is None:
            return observed.grid if observed else None
        stored = self._store.read_json(_grid_file(name)) or json.loads(content)
        grid = Grid(tuple(stored["dims"]), tuple(np.array(one, float) for one in stored["coords"]))
        if observed is None:
            return grid
        if not stored["named"] and grid.shape == observed.grid.shape:
            return observed.grid
        if grid.dims != observed.grid.dims or not all(
            map(is_same_axis, grid.coords, observed.grid.coords)
        ):
            raise InputError(
                f"{self._settings.fields[name].observed}: {name} is not on the grid of the stored "
                f"runs, which is {described(grid)}. Put it on their dimensions and coordinates."
            )
        return grid

    def _read(self, file: str) -> bytes | None:
        return self._unsaved.get(file) or self._store.read(file)

    def put(self, name: str, grid: Grid, values: Array, named: bool = True) -> float:
        """The number for a run to hold, or NaN if no cell has a result. See `save`."""
        values = np.where(self._settings.runs.is_result(values), values, np.nan).reshape(grid.shape)
        if np.isnan(values).all():
            return np.nan
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        file = io.BytesIO()
        np.save(file, single if np.array_equal(single, values, equal_nan=True) else values)
        number = int.from_bytes(sha256(file.getvalue()).digest()[:6]) | 1 << 47
        self._unsaved[_array_file(number)] = file.getvalue()
        if self._read(_grid_file(name)) is None:
            coords = [one.tolist() for one in grid.coords]
            stated = {"field": name, "dims": grid.dims, "coords": coords, "named": named}
            self._unsaved[_grid_file(name)] = as_json(stated, indent=None)
        return float(number)

    def save(self) -> None:
        """Before the event that names the arrays."""
        for file in list(self._unsaved):
            content = self._unsaved.pop(file)
            if self._store.read(file) is None:
                self._store.write(file, content)

    def has(self, number: float) -> bool:
        return self._read(_array_file(number)) is not None

    def read(self, number: float) -> Array:
        """A run's cells, in a row."""
        file = _array_file(number)
        try:
            return np.asarray(
                np.load(io.BytesIO(self._read(file) or b""), allow_pickle=False).ravel()
            )
        except (ValueError, EOFError, OSError) as error:
            raise self._store.damaged(file, f"it is missing or unreadable: {error}") from None


def _array_file(number: float) -> str:
    return f"{FOLDER}/{number:.0f}.npy"


def _grid_file(name: str) -> str:
    return f"{FOLDER}/grid-{sha256(name.encode()).hexdigest()[:12]}.json"


def described(grid: Grid) -> str:
    pairs = zip(grid.dims, grid.coords, strict=True)
    return " by ".join(f"{len(x)} {dim} ({x[0]:g} to {x[-1]:g})" for dim, x in pairs)


def is_same_axis(one: Array, other: Array) -> bool:
    """To a hundredth of a cell, or else to single precision."""
    if len(one) != len(other):
        return False
    step = np.abs(np.diff(one)).min() if len(one) > 1 else 0.0
    return bool(np.allclose(one, other, rtol=2e-7, atol=step / 100))


def grid_of(variable: Any, dims: tuple[str, ...], place: str) -> Grid:
    """Along those dimensions of one of xarray's arrays."""
    coords = [variable[dim].to_numpy() for dim in dims]
    usable = [x.dtype.kind in "fiu" and np.isfinite(x).all() for x in coords]
    axes = (x if ok else np.arange(len(x)) for x, ok in zip(coords, usable, strict=True))
    grid = Grid(tuple(map(str, dims)), tuple(x.astype(float) for x in axes))
    if not dims or not 0 < grid.size <= MOST_CELLS:
        raise InputError(
            f"{place}: {variable.name} has {grid.size:,} cells in {len(dims)} dimensions, but a "
            f"field has a dimension or more, and 1 to {MOST_CELLS:,} cells. Reshape or coarsen it."
        )
    return grid


def numbers(variable: Any, place: str) -> Array:
    if variable.dtype.kind not in "fiub":
        raise InputError(f"{place}: {variable.name} holds no numbers. Correct it.")
    return np.asarray(variable.to_numpy(), float)


def _observed(dataset: Mapping[str, Any], name: str, place: str) -> ObservedField:
    if name not in dataset:
        raise InputError(f'{place} has no variable "{name}". {suggestion(name, map(str, dataset))}')
    if (errors := f"{name}_sd") not in dataset or set(dataset[errors].dims) - set(
        dataset[name].dims
    ):
        raise InputError(
            f"{place} has no variable {errors} on the dimensions of {name}, but "
            f"{listing(dataset)}. Add each cell's error, with 0 if it is exact."
        )
    variable = dataset[name].squeeze(drop=True)
    grid = grid_of(variable, variable.dims, place)
    sd = dataset[errors].squeeze(drop=True).broadcast_like(variable).transpose(*variable.dims)
    value, sd = numbers(variable, place).ravel(), numbers(sd, place).ravel()
    if (np.isfinite(value) & (sd < 0)).any():
        raise InputError(f"{place}: {errors} is negative in some cells. Correct it, or empty them.")
    if not (known := np.isfinite(value) & np.isfinite(sd)).any():
        raise InputError(f"{place}: no cell has both {name} and {errors}. Correct the file.")
    return ObservedField(grid, np.where(known, value, np.nan), np.where(known, sd, np.nan))

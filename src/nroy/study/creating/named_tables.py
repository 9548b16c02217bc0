"""The tables that a new study is given, which it keeps copies of."""

from collections.abc import Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nroy.errors import InputError, listing
from nroy.problem.distribution_columns import unused_errors
from nroy.problem.inputs import Space
from nroy.problem.observations import COLUMNS, read_observations
from nroy.problem.observed_points import at_points
from nroy.problem.settings import ObservationFiles, Settings
from nroy.study.creating.declarations import note_ignored
from nroy.study.storage.statement import ends_in_total, require_observed
from nroy.study.storage.stores import FolderStore, Store
from nroy.tables import TableSource, as_csv, read_file, read_table
from nroy.tables.netcdf import as_netcdf, is_dataset

Observed: TypeAlias = TableSource | Mapping[str, Any]
_OBSERVATIONS = "observations.csv"


class NamedTables:
    """Gives each table the name that study.toml will know it by."""

    def __init__(self, store: Store, notes: list[str]) -> None:
        self._store, self._notes = store, notes
        self._sources: dict[str, Any] = {}
        self.totals: list[str] = []  # observed by name, and so outputs, though they look like sums
        self.observed: list[str] = []

    def observations(self, given: Observed) -> dict[str, Any]:
        """The section [observations], from a table, a dict by output, or that section itself."""
        if not isinstance(given, Mapping):
            self._sources[_OBSERVATIONS] = given
            return {"file": _OBSERVATIONS}
        if not isinstance(given.get("file"), str | PathLike | pd.DataFrame):
            frame = _as_table(given)
            if ends_in_total(read_table(frame, COLUMNS)):
                self.totals = list(given)[-1:]
            return self.observations(frame)
        section = dict(given)
        for key in ObservationFiles.model_fields.keys() & given.keys() - {"surveys"}:
            section[key] = self._named(given[key], "observations" if key == "file" else key)
        surveys = enumerate(given.get("surveys", {}).items())
        named = {curve: self._named(table, f"surveys{k or ''}") for k, (curve, table) in surveys}
        return section | {"surveys": named or None}

    def in_discrepancy(self, sections: Mapping[str, Any]) -> dict[str, Any]:
        """The sections, with each discrepancy's table named."""
        if not isinstance(components := sections.get("discrepancy"), list | tuple):
            return dict(sections)
        named = [
            {**one, "file": self._named(one["file"], f"discrepancy_{k}")}
            if isinstance(one, Mapping) and "file" in one
            else one
            for k, one in enumerate(components, start=1)
        ]
        return {**sections, "discrepancy": named}

    def in_fields(self, sections: Mapping[str, Any]) -> dict[str, Any]:
        """The sections, with each field's file of observations named."""
        if not isinstance(fields := sections.get("fields"), Mapping):
            return dict(sections)
        named = dict(fields)
        for k, (name, spec) in enumerate(fields.items()):
            if isinstance(spec, Mapping) and (source := spec.get("observed")) is not None:
                file = f"observed_field{k or ''}"
                if is_dataset(source) and not isinstance(source, str | PathLike):
                    self._sources[file := f"{file}.nc"] = source
                else:
                    file = self._named(source, file)
                named[name] = {**spec, "observed": file}
        return {**sections, "fields": named}

    def _named(self, source: Any, stem: str) -> Any:
        """In a folder, a path is as in study.toml, unless only the working directory has it."""
        if not isinstance(source, str | PathLike | pd.DataFrame):
            return source  # for the settings to refuse
        if isinstance(source, pd.DataFrame):
            name = f"{stem}.csv"
        elif isinstance(self._store, FolderStore) and (
            (self._store.path / source).exists() or not Path(source).exists()
        ):
            if (self._store.path / source).exists():
                self._sources[str(source)] = self._store.path / source
            return str(source)
        else:
            name = stem + Path(source).suffix
        self._sources[name] = source
        return name

    def contents(self, settings: Settings) -> dict[str, bytes]:
        files, main = {}, settings.observations and settings.observations.file
        for name, source in self._sources.items():
            if name == main and name == _OBSERVATIONS:
                files[name] = self._tidied(source, settings)
            elif isinstance(source, pd.DataFrame):
                labelled = source.index.inferred_type == "string"
                files[name] = as_csv(
                    source.rename_axis("name").reset_index() if labelled else source
                )
            elif not isinstance(source, str | PathLike):
                files[name] = as_netcdf(source)
            else:
                files[name] = read_file(source).content
        return files

    def _tidied(self, source: TableSource, settings: Settings) -> bytes:
        """The observations as plain CSV, once their own rows have been checked."""
        space = Space(settings.inputs)
        known = [*COLUMNS, *space.controls, *(["x"] if settings.all_curves.grids else [])]
        table = read_table(source, known, "the observations")
        declared = {*settings.outputs, *settings.all_curves.grids}
        require_observed(table, settings)
        note_ignored(table, known, self._notes)
        if settings.observations == ObservationFiles(file=_OBSERVATIONS):
            observations = read_observations(at_points(table, settings), space)
            self.observed = observations.outputs
            cautions = observations.exact_among_others(), unused_errors(table)
            self._notes += [f"{table.source}: {caution}" for caution in cautions if caution]
        others = [
            k for k in self.observed if k not in declared and not settings.all_curves.place(k)
        ]
        if declared and others:
            self._notes.append(
                f"{table.source}: also taken as outputs, being observed: {listing(others)}."
            )
        if self._is_in_place(_OBSERVATIONS):
            return read_file(self._sources[_OBSERVATIONS]).content
        return as_csv(pd.DataFrame({name: table.text(name) for name in table.columns}))

    def _is_in_place(self, name: str) -> bool:
        store, source = self._store, self._sources[name]
        return (
            isinstance(store, FolderStore)
            and isinstance(source, str | PathLike)
            and (store.path / name).exists()
            and (store.path / name).samefile(source)
        )

    def require_no_clash(self) -> None:
        """A file that is already in the folder is never overwritten."""
        for name in self._sources:
            if self._store.read(name) is not None and not self._is_in_place(name):
                raise InputError(
                    f"{self._store.place(name)} exists, and is not the file given. Move it, or "
                    "give that one."
                )


def _as_table(given: Mapping[str, Any]) -> pd.DataFrame:
    """From `(value, sd)`, or a dict of a row's other cells, for each output."""
    rows: list[Any] = []
    for output, seen in given.items():
        if not isinstance(seen, Mapping):
            pair = list(seen) if hasattr(seen, "__len__") else []
            if len(pair) != 2 or not all(isinstance(number, Real) for number in pair):
                raise InputError(
                    f"The observation of {output} is {seen!r:.60}. Give (value, sd), or a dict "
                    'such as {"min": 1, "max": 2}.'
                )
            seen = {"value": pair[0], "sd": pair[1]}
        try:
            along = np.ndim(seen.get("x", 0)) > 0
            rows += (
                pd.DataFrame({"output": output, **seen}).to_dict("records")
                if along
                else [{"output": output, **seen}]
            )
        except ValueError:
            raise InputError(
                f"The observations of {output} differ in length. Correct them."
            ) from None
    if not rows:
        raise InputError(
            "observations is empty. Give (value, sd) for each output that was observed."
        )
    return pd.DataFrame(rows)

"""The study's runs as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array
from nroy.problem.smoothing import smooth_runs
from nroy.problem.statement import Problem


@dataclass(frozen=True, eq=False)
class RunTable:
    """Every array has a row for each run. `unit` holds its inputs, in unit coordinates."""

    ids: Array
    level: Array  # an index into the study's levels
    unit: Array
    y: Array  # a column for each output; NaN where it is missing or infinite
    sd: Array  # NaN where none was stated
    outputs: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array | slice) -> "RunTable":
        arrays = (self.ids, self.level, self.unit, self.y, self.sd)
        ids, level, unit, y, sd = (values[rows] for values in arrays)
        return RunTable(ids, level, unit, y, sd, self.outputs)

    @property
    def failed(self) -> Array:
        return np.asarray(~np.isfinite(self.y).any(axis=1))

    def column(self, output: str) -> Array:
        return self.y[:, self.outputs.index(output)]

    def typical_values(self) -> dict[str, float]:
        """Each output's median."""
        columns = zip(self.outputs, self.y.T, strict=True)
        return {name: float(np.nanmedian(y)) for name, y in columns if np.isfinite(y).any()}

    def among(self, ids: Iterable[str]) -> Array:
        """Whether each run is one of these. np.isin would compare every pair."""
        return np.fromiter(map(set(ids).__contains__, self.ids), bool, len(self))

    def named(self, ids: Sequence[str]) -> "RunTable":
        """These runs, in this order."""
        rows = {run: row for row, run in enumerate(self.ids)}
        return self[np.array([rows[run] for run in ids], int)]

    def showing(self, shown: "RunTable") -> "RunTable":
        """These rows, and then any others of `shown`. Only those of `shown` have their outputs."""
        more = shown[~shown.among(self.ids)]
        ids, level, unit, y, sd = (
            np.concatenate([getattr(self, name), getattr(more, name)])
            for name in ("ids", "level", "unit", "y", "sd")
        )
        y[:] = np.nan
        places = {run: row for row, run in enumerate(ids)}
        y[np.fromiter(map(places.__getitem__, shown.ids), int, len(shown))] = shown.y
        return RunTable(ids, level, unit, y, sd, self.outputs)

    def smoothed(self, problem: Problem) -> "RunTable":
        """With each curve that [runs] smooth names smoothed, level by level."""
        y, sd = self.y.copy(), self.sd.copy()
        specs = [problem.outputs[name] for name in self.outputs]
        for curve, width in problem.settings.runs.smooth.items():
            along = np.array([spec.curve == curve for spec in specs])
            x = np.array([spec.x for spec in specs if spec.curve == curve], float)
            for level in np.unique(self.level):
                cells = np.ix_(self.level == level, along)
                y[cells], sd[cells] = smooth_runs(x, y[cells], sd[cells], width)
        return replace(self, y=y, sd=sd)

"""Several surveys of one curve, as a user's table gives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError, listing, suggestion
from nroy.problem.optional_columns import optional_numbers
from nroy.tables import Table

COLUMNS = ("survey", "x", "value", "err_lo", "err_hi", "sd", "variance")

Ranges: TypeAlias = Mapping[str, tuple[float | None, float | None]]
"""The least and the most x at which to trust a survey. None is no limit."""


@dataclass(frozen=True, eq=False)
class Survey:
    name: str
    x: Array
    values: Array
    sd: Array  # the mean of the two error bars

    def covers(self, at: Array) -> Array:
        """To within the rounding of a printed x."""
        rounding = 1e-6 * np.ptp(self.x) + 1e-12 * np.abs(self.x).max()
        covered: Array = (at >= self.x.min() - rounding) & (at <= self.x.max() + rounding)
        return covered


def read_surveys(table: Table, ranges: Ranges, notes: list[str]) -> list[Survey]:
    """In the order of their names, each within its range."""
    table.require(["survey", "x", "value"])
    if not len(table):
        raise InputError(f"{table.source} has no rows. Give a row for each point of each survey.")
    names = np.array(table.text("survey"))
    for row in np.flatnonzero(names == "")[:1]:
        raise InputError(f"{table.place(row)}: survey is empty. Name the survey on every row.")
    x, values, sd = table.numbers("x"), table.numbers("value"), _sds(table, notes)
    kept = np.ones(len(table), bool)
    for name, (least, most) in ranges.items():
        if not (rows := names == name).any():
            hint = suggestion(name, np.unique(names).tolist())
            raise InputError(f'{table.source} has no survey "{name}" to limit. {hint}')
        kept &= ~rows | (x >= (-np.inf if least is None else least))
        kept &= ~rows | (x <= (np.inf if most is None else most))
        if not kept[rows].any():
            raise InputError(
                f"{table.source}: the range given for {name} holds none of its points, which run "
                f"from x = {x[rows].min():g} to {x[rows].max():g}. Widen the range."
            )
    surveys = []
    for name in np.unique(names):
        rows = kept & (names == name)
        # A point that is listed twice is still one measurement.
        points = np.unique(np.column_stack([x[rows], values[rows], sd[rows]]), axis=0)
        surveys.append(Survey(str(name), *points.T))
    return surveys


def _sds(table: Table, notes: list[str]) -> Array:
    """Where one error bar is missing or infinite, as in a log plot, the other serves for both."""
    errors = {}
    for name in ("err_lo", "err_hi", "sd", "variance"):
        column = optional_numbers(table, name)
        for row in np.flatnonzero(column < 0)[:1]:
            raise InputError(
                f"{table.place(row)}: {name} is {column[row]:g}. Give it as a positive distance "
                "from the value."
            )
        errors[name] = np.where(np.isfinite(column), column, np.nan)
    below, above, sd, variance = errors.values()
    bars = (np.where(np.isnan(below), above, below) + np.where(np.isnan(above), below, above)) / 2
    sd = np.where(np.isnan(bars), np.where(np.isnan(sd), np.sqrt(variance), sd), bars)
    for row in np.flatnonzero(np.isnan(sd))[:1]:
        raise InputError(
            f"{table.place(row)}: the value has no error. Give err_lo and err_hi, or sd."
        )
    if len(lopsided := np.flatnonzero(np.isnan(below) != np.isnan(above))):
        places = listing((table.place(int(row)) for row in lopsided), most=1)
        notes.append(f"One error bar serves for both, the other being empty, in {places}.")
    return sd

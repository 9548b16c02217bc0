"""Observations of a curve, each at its own x."""

import numpy as np

from nroy.errors import InputError
from nroy.problem.settings import Settings
from nroy.tables import Table


def at_points(table: Table, settings: Settings) -> Table:
    """With the name of a point in place of each curve that the column `output` names."""
    if "output" not in table:
        return table
    outputs, curves = table.text("output"), settings.all_curves
    has_x = "x" in table and "x" not in settings.inputs
    x = table.loose_numbers("x") if has_x else np.full(len(table), np.nan)
    first: dict[str, float] = {}
    for row, name in enumerate(outputs):
        if name in settings.fields:
            raise InputError(
                f"{table.place(row)}: {name} is a field. Name a NetCDF file of its observations, "
                f'as observed = "..." under [fields.{name}].'
            )
        if name in curves.grids and np.isfinite(x[row]):
            outputs[row] = curves.name(name, x[row])
            _require_within(table, row, name, x[row], settings)
        elif name in curves.declared:
            raise InputError(
                f"{table.place(row)}: {name} is a curve, but the row has no x that is a number. "
                f"Give it in a column x, or name the point as {name}@1.5."
            )
        elif (
            name not in settings.outputs
            and np.isfinite(x[row])
            and first.setdefault(name, x[row]) != x[row]
        ):
            raise InputError(
                f"{table.place(row)}: {name} is observed at several x, but is not a curve. "
                f"Declare it as [curves.{name}] in study.toml, or remove the column x."
            )
    return table if outputs == table.text("output") else table.with_column("output", outputs)


def _require_within(table: Table, row: int, curve: str, x: float, settings: Settings) -> None:
    stated = list(settings.all_curves.grids[curve].values()) or [x]
    low, high = min(stated), max(stated)
    if not low - 1e-9 * (high - low) <= x <= high + 1e-9 * (high - low):
        raise InputError(
            f"{table.place(row)}: {curve} is observed at x = {x:g}, but its x run from {low:g} to "
            f"{high:g}, and nothing is extrapolated. Remove the row, or extend the curve."
        )

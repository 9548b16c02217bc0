"""Reading one input's column of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError
from nroy.problem.input_spec import Input
from nroy.tables import Table


def defaults(spec: Input, usual: Any, levels: Sequence[str]) -> list[Any]:
    """What an empty cell means: one value for all rows, or one for each. None is an error."""
    if spec.levels is None or not (lacking := {*levels} - {*spec.levels}):
        return [usual]
    stand_in = spec.stand_in
    return [stand_in if level in lacking else usual for level in levels]


def read_column(table: Table, name: str, spec: Input, empty: list[Any]) -> Array:
    """In unit coordinates. `empty` is from `defaults`."""
    values: Any
    if name in table and empty == [None]:
        values = spec.chosen(table, name) if spec.choices else table.numbers(name)
    else:
        values = empty * len(table) if len(empty) == 1 else empty
        if name in table:
            given = spec.chosen(table, name) if spec.choices else table.numbers(name, missing=True)
            values = [v if v != "" and v == v else d for v, d in zip(given, values, strict=True)]
    unit = spec.read(values)
    for row in np.flatnonzero(~np.isfinite(unit))[:1]:
        if values[row] is None:
            raise InputError(
                f"{table.place(row)}: {name} is empty, but this level has it. Fill it in."
            )
        shown = f'"{values[row]}"' if spec.choices else f"{values[row]:g}"
        raise InputError(f"{table.place(row)}: {name} is {shown}, {spec.why_not()}.")
    return unit

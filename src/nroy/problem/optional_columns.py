"""Columns that a table of observations, candidates or surveys may leave out."""

import numpy as np

from nroy.arrays import Array
from nroy.tables import Table

_AT_ODDS = 0.1  # a relative gap that rounding in a printed table does not explain


def optional_numbers(table: Table, column: str) -> Array:
    """A copy, with NaN where a cell is empty or there is no such column."""
    if column not in table:
        return np.full(len(table), np.nan)
    return table.numbers(column, missing=True).copy()


def optional_text(table: Table, column: str) -> list[str]:
    return table.text(column) if column in table else [""] * len(table)


def at_odds(sd: Array, variance: Array) -> Array:
    """For each row, whether it gives both, and they disagree."""
    return np.asarray(np.abs(sd**2 - variance) > _AT_ODDS * variance)


def with_settings(table: Table, controls: list[str]) -> list[str]:
    """Each row's output with the controls that it states, such as "cases (day=3)"."""
    columns = {name: optional_text(table, name) for name in controls}
    labels = []
    for row, output in enumerate(table.text("output")):
        setting = ", ".join(f"{name}={cells[row]}" for name, cells in columns.items() if cells[row])
        labels.append(f"{output} ({setting})" if setting else output)
    return labels

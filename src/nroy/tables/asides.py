"""Rows that look like data and are not: comments, a row of units, and totals."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError
from nroy.tables.cells import are_numbers, last_digit
from nroy.tables.headers import Names, folded
from nroy.tables.table import Table

_BRACKETED = re.compile(r"\[.*\]|\(.*\)|-+|units?:?", re.IGNORECASE)
_QUANTITY = re.compile(r"(?!1$|1/|10\^|10\*\*|1e\d+ ?[A-Za-z])[+-]?[.,]?\d.*|[A-Za-z][.,]\d+")
_SAMPLED_ROWS = 20
_SYMBOL = 4  # the most characters in a unit that is no word
_TOTALS = ("total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "somme", "suma")
_STATISTICS: dict[str, Callable[[Array], Any]] = {
    **dict.fromkeys(_TOTALS, np.sum),
    **dict.fromkeys(("mean", "average", "avg"), np.mean),
    **dict.fromkeys(("min", "minimum"), np.min),
    **dict.fromkeys(("max", "maximum"), np.max),
    **dict.fromkeys(("sd", "std", "stdev"), lambda values: np.std(values, ddof=1)),
    "median": np.median,
    "count": len,
}


def without_comments(table: Table, first: Sequence[str], names: Names) -> Table:
    """Without the rows whose `first` cell a "#" has turned into a comment.

    Where "#" starts every row, as in #1, #2, it is part of the data.
    """
    marked = [
        row
        for row, cell in enumerate(first)
        if cell[:1] == "#" and cell.upper() != "#N/A" and cell not in names
    ]
    plain = [row for row in marked if first[row][1:2] in "# \t"]
    marked = plain if len(marked) == len(first) else marked
    others = [cell for cell in first if cell[:1] != "#"][:_SAMPLED_ROWS] if marked else []
    for row in sorted(set(marked) - set(plain)):
        if not are_numbers([first[row][1:], *others]).all():
            raise InputError(
                f'{table.place(row)} starts with "{first[row][:40]}", which may be a '
                'comment or data. Put a space after the "#" for a comment, or an apostrophe '
                "before it for data."
            )
    return table.without(marked, "as a comment") if marked else table


def without_units(table: Table) -> Table:
    """The first row is one of units if it has words wherever the rows below have numbers."""
    if len(table) < 2:
        return table
    units, labels, ones, gaps, head = [], [], 0, 0, table.head(1 + _SAMPLED_ROWS)
    for first, *below in map(head.text, head.columns):
        if _QUANTITY.fullmatch(first):
            return table
        filled = list(filter(None, below))
        numeric = 2 * are_numbers(filled).sum() > len(filled)
        if are_numbers([first])[0]:  # It is missing, or 1: the unit of a pure number.
            ones, gaps = ones + (first == "1"), gaps + (numeric and first != "1")
        elif numeric:
            units.append(first)
        elif not _BRACKETED.fullmatch(first):
            labels.append(first)
    if len(labels) > (0 if gaps else 1):
        return table
    # A row of data may have a slip in one cell, or a word such as "failed" in all of them.
    if len(units) == 1:
        clear = not (labels or ones) and len(head.columns) > 1 and len(units[0]) <= _SYMBOL
    else:
        clear = len(units) > ones and (len(set(units)) > 1 or len(units[0]) <= _SYMBOL)
    if units and (clear or all(map(_BRACKETED.fullmatch, units))):
        return table.without([0], "as a row of units")
    return table


def without_summaries(table: Table, measures: Collection[str], names: str | None = None) -> Table:
    """Without rows labelled "Total", "Mean" and the like, whose `measures` are just that.

    In the column `names`, such a word may be meant. So there, a row is refused if its numbers add
    up, and is otherwise kept. Elsewhere a final "Total" is refused if they do not.
    """
    labels: dict[int, str] = {}
    # A label may also stand in place of the first number.
    first = [
        name for name in table.columns[:1] if np.isfinite(table.head(1).loose_numbers(name)).all()
    ]
    searched = [k for k in table.columns if k not in measures or k in first]
    for column in [names] if names else searched:
        labels |= _labels(table, column)
    if not labels:
        return table
    columns = [table.loose_numbers(name) for name in measures if name in table]
    data = np.delete(np.arange(len(table)), list(labels))
    found = []
    for row, word in labels.items():
        fits = _summarises(_STATISTICS[word], columns, row, data[data < row])
        if fits if names else (not fits and word in _TOTALS and row > data.max(initial=-1)):
            raise InputError(
                f'{table.place(row)} is labelled "{word}", and seems to sum up other rows. Remove '
                "it or, if it is data, give it another label."
            )
        if fits:
            found.append(row)
    return table.without(found, "as a summary of the rows above") if found else table


def ends_in_summary(table: Table, measures: Collection[str], names: str) -> bool:
    """Whether the last row is named "Total" or the like, and all its `measures` are just that."""
    last = len(table) - 1
    if (word := _labels(table, names).get(last)) is None:
        return False
    columns = [table.loose_numbers(name) for name in measures if name in table]
    return _summarises(_STATISTICS[word], columns, last, np.arange(last))


def _labels(table: Table, column: str) -> dict[int, str]:
    """A word that recurs in its column is a category."""
    cells = table.text(column)
    words = {cell: folded(cell).rstrip(":.") for cell in set(cells) if cell[:1].isalpha()}
    rare = [c for c, word in words.items() if word in _STATISTICS]
    return {
        row: words[cell]
        for row, cell in enumerate(cells if rare else ())
        if cell in rare and (words[cell] == "subtotal" or cells.count(cell) == 1)
    }


def _rounding(value: float) -> float:
    """How far a spreadsheet's display may have moved it."""
    return max(5e-3 * abs(value), min(0.501 * last_digit(value), 0.05 * abs(value)))


def _summarises(
    statistic: Callable[[Array], Any], columns: Sequence[Array], row: int, above: Array
) -> bool:
    shown = [(values[row], values[above]) for values in columns if np.isfinite(values[row])]
    shown = [(value, rest[np.isfinite(rest)]) for value, rest in shown]
    return any(value for value, _ in shown) and all(
        len(rest) > 1 and abs(value - statistic(rest)) <= _rounding(value) for value, rest in shown
    )

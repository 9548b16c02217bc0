"""Tables whose rows and columns are both named."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pandas as pd

from nroy.errors import InputError, suggestion
from nroy.tables import Table
from nroy.tables.headers import folded

LABELS = ("output", "observation", "name")
"""What the column of row names may be called. Otherwise it is the first."""

_REMARKS = ("comment", "description", "note", "remark", "source", "unit")

# What the rounding of a printed table can explain, in correlations.
_LARGEST = 1.01
_ASYMMETRY = 1e-4
_NEGATIVE = 1e-5  # in an eigenvalue, times the root of the number of rows


def named_matrix(table: Table, rows: Collection[str], empty: float) -> pd.DataFrame:
    """`empty` is the value of a blank cell. One that says NaN is no blank, and is refused."""
    if not len(table) or len(table.columns) < 2:
        raise InputError(
            f"{table.source} holds no matrix. Give a column of row names, and then the numbers."
        )
    label = next((name for name in LABELS if name in table), table.columns[0])
    values = {}
    for column in table.columns:
        if column == label or _holds_remarks(table, column):
            continue
        numbers = table.numbers(column, missing=True)
        if not np.isfinite(numbers).all():
            text = np.array(table.text(column))
            for row in np.flatnonzero(~np.isfinite(numbers) & (text != ""))[:1]:
                raise InputError(f'{table.place(row)}: {column} is "{text[row]}". Give a number.')
        values[column] = np.where(np.isnan(numbers), empty, numbers)
    return pd.DataFrame(values, index=_row_names(table, label, rows))


def _holds_remarks(table: Table, column: str) -> bool:
    if column.casefold().removesuffix("s") not in _REMARKS:
        return False
    return any(cell[:1].isalpha() for cell in table.text(column))


def _row_names(table: Table, label: str, known: Collection[str]) -> list[str]:
    """Like a header, a row's name may differ from the known one in case and spacing."""
    exact, spellings = set(known), defaultdict[str, list[str]](list)
    for name in exact:
        spellings[folded(name)].append(name)
    names: dict[str, None] = {}
    for row, typed in enumerate(table.text(label)):
        matches = [typed] if typed in exact else spellings[folded(typed)]
        if len(matches) != 1:
            raise InputError(
                f'{table.place(row)}: "{typed}" in the column of row names is unknown. '
                f"{suggestion(typed, known)}"
            )
        if matches[0] in names:
            raise InputError(f'{table.place(row)}: "{typed}" has a row already. Remove one.')
        names[matches[0]] = None
    return list(names)


def covariance_matrix(table: Table, names: Collection[str]) -> pd.DataFrame:
    """A symmetric, positive semi-definite matrix, to within the rounding of a printed table.

    One triangle is enough.
    """
    matrix = named_matrix(table, names, empty=np.nan)
    for name in sorted(set(matrix.index) ^ set(matrix.columns))[:1]:
        raise InputError(
            f'{table.source}: "{name}" needs both a row and a column. Add the one that is missing.'
        )
    order = list(matrix.index)
    values = matrix[order].to_numpy()
    values = np.where(np.isnan(values), values.T, values)
    for row, column in np.argwhere(np.isnan(values))[:1]:
        raise InputError(f"{table.place(row)}: {order[column]} is empty. Give a number, or 0.")
    for row in np.flatnonzero(values.diagonal() < 0)[:1]:
        raise InputError(f"{table.place(row)}: {order[row]} has a negative variance. Correct it.")
    sd = np.sqrt(values.diagonal())
    for row, column in np.argwhere(np.abs(values) > _LARGEST * np.outer(sd, sd))[:1]:
        raise _not_a_covariance(table, order[row], order[column])
    scale = np.outer(*[np.where(sd > 0, sd, 1.0)] * 2)
    correlation = values / scale
    for row, column in np.argwhere(np.abs(correlation - correlation.T) > _ASYMMETRY)[:1]:
        raise InputError(
            f"{table.place(row)}: the covariance of {order[row]} and {order[column]} differs "
            "from that across the diagonal. Make the matrix symmetric."
        )
    spectrum, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    if spectrum[0] < -_NEGATIVE * np.sqrt(len(order)):
        raise _not_a_covariance(table, *(order[i] for i in np.argsort(-np.abs(vectors[:, 0]))[:2]))
    if spectrum[0] < 0:
        values = (vectors * np.maximum(spectrum, 0)) @ vectors.T * np.outer(sd, sd)
    return pd.DataFrame((values + values.T) / 2, order, order)


def _not_a_covariance(table: Table, first: str, second: str) -> InputError:
    return InputError(
        f"{table.source}: the matrix is not positive semi-definite, so it is no covariance. "
        f"Check its entries for {first} and {second}, or give them with more digits."
    )

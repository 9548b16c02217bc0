"""Tables whose rows and columns are both named."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from nroy.errors import InputError, suggestion
from nroy.tables import Table

LABELS = ("output", "observation", "name")
"""What the column of row names may be called. Otherwise it is the first."""


def named_matrix(table: Table, rows: Collection[str], empty: float | None = None) -> pd.DataFrame:
    """`empty` is the value of an empty cell, which is otherwise refused."""
    label = next((name for name in LABELS if name in table), table.columns[0])
    names = table.text(label)
    for row, name in enumerate(names):
        if name not in rows:
            raise InputError(
                f'{table.place(row)}: "{name}" in the column of row names is unknown. '
                f"{suggestion(name, rows)}"
            )
        if name in names[:row]:
            raise InputError(f'{table.place(row)}: "{name}" has a row already. Remove one.')
    columns = [column for column in table.columns if column != label]
    values = {column: table.numbers(column, missing=empty is not None) for column in columns}
    matrix = pd.DataFrame(values, index=names)
    for row, column in np.argwhere(np.isinf(matrix.to_numpy()))[:1]:
        raise InputError(f"{table.place(row)}: {columns[column]} is infinite. Correct the value.")
    return matrix if empty is None else matrix.fillna(empty)


def covariance_matrix(table: Table, names: Collection[str]) -> pd.DataFrame:
    """A symmetric, positive semi-definite matrix, to within the rounding of a printed table."""
    matrix = named_matrix(table, names)
    for name in sorted(set(matrix.index) ^ set(matrix.columns))[:1]:
        raise InputError(
            f'{table.source}: "{name}" needs both a row and a column. Add the one that is missing.'
        )
    order = list(matrix.index)
    values = matrix[order].to_numpy()
    for row in np.flatnonzero(values.diagonal() < 0)[:1]:
        raise InputError(f"{table.place(row)}: {order[row]} has a negative variance. Correct it.")
    sd = np.sqrt(values.diagonal())
    scale = np.outer(*[np.where(sd > 0, sd, 1e-150)] * 2)
    correlation = values / scale
    for row, column in np.argwhere(np.abs(correlation - correlation.T) > 1e-4)[:1]:
        raise InputError(
            f"{table.place(row)}: the covariance of {order[row]} and {order[column]} differs "
            "from that across the diagonal. Make the matrix symmetric."
        )
    spectrum, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    if spectrum[0] < -1e-5 * np.sqrt(len(order)):
        first, second = (order[i] for i in np.argsort(-np.abs(vectors[:, 0]))[:2])
        raise InputError(
            f"{table.source}: the matrix is not positive semi-definite, so it is no covariance. "
            f"Check its entries for {first} and {second}, or give them with more digits."
        )
    if spectrum[0] < 0:
        values = (vectors * np.maximum(spectrum, 0)) @ vectors.T * scale
    return pd.DataFrame((values + values.T) / 2, order, order)

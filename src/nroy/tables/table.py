"""A user's table, which answers in its own names and row numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, listing, suggestion
from nroy.tables.cells import (
    Cells,
    parse,
    shows_decimal_commas,
    shows_decimal_points,
    to_text,
    with_decimal_points,
)


def check_rows(source: str, rows: int, most: int | None) -> None:
    """Refuse a table that is too long."""
    if most is not None and rows > most:
        raise InputError(f"{source} has more than {most:,} rows, which is the limit. Remove some.")


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, each read as text or as numbers when it is asked for."""

    source: str
    _cells: Mapping[str, Cells] = field(repr=False)
    _rows: Sequence[object] = field(repr=False)
    _delimiter: str | None = None
    _given: pd.DataFrame | None = field(default=None, repr=False)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns, in the table's order."""
        return tuple(self._cells)

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, column: str) -> bool:
        return column in self._cells

    def place(self, row: int) -> str:
        """Where the user finds the data row `row`, which is counted from 0."""
        return f"{self.source}, row {self._rows[row]}"

    def require(self, columns: Iterable[str]) -> None:
        """Refuse the table unless it has all of `columns`."""
        wanted = dict.fromkeys(columns)
        if not (absent := [name for name in wanted if name not in self]):
            return
        others = [name for name in self.columns if name not in wanted]
        hint = suggestion(absent[0], others)
        if not hint.startswith("Did you mean"):
            hint = f"Its columns are: {listing(self.columns, most=12) or 'none'}."
        names = listing(f'"{name}"' for name in absent)
        noun, pronoun = ("column", "it") if len(absent) == 1 else ("columns", "them")
        raise InputError(
            f"{self.source} has no {noun} {names}. {hint} Add {pronoun}, or correct the header."
        )

    def text(self, column: str) -> list[str]:
        """The cells of `column`, stripped and with decimal points; "" where one is empty."""
        self.require([column])
        cells = self._cells[column]
        commas = not isinstance(cells, np.ndarray) and self._decimal_commas(cells)
        return to_text(with_decimal_points(cells) if commas else cells)

    def numbers(self, column: str, *, missing: bool = False) -> Array:
        """`column` as float64. Only with `missing` may a value be absent (nan) or infinite."""
        self.require([column])
        values, text, ambiguous = self._parse(column)
        refused = text | ambiguous | (False if missing else ~np.isfinite(values))
        if not refused.any():
            return values
        row = int(refused.argmax())
        (cell,) = to_text(self._cells[column][row : row + 1])
        if ambiguous[row]:
            mark = "," if "," in cell else "."
            problem = (
                f'is "{cell}", and "{mark}" could mark either decimals or thousands. '
                "Use decimal points throughout, with no thousands separators."
            )
        elif text[row]:
            problem = f'is "{cell[:60]}", which is not a number. Correct the value.'
        else:
            shown = f'"{cell}"' if cell else "empty"
            problem = f"is {shown}, but a finite number is needed. Fill it in, or remove the row."
        raise InputError(f"{self.place(row)}: {column} {problem}")

    def frame(self) -> pd.DataFrame:
        """All columns, numeric where wholly numeric. A DataFrame comes back as it was given."""
        if self._given is not None:
            return self._given.copy()
        return pd.DataFrame({name: self._typed(name) for name in self.columns})

    def _typed(self, column: str) -> Array | list[str]:
        cells = self._cells[column]
        if isinstance(cells, np.ndarray):
            return cells.copy()
        values, text, ambiguous = self._parse(column)
        if text.any() or ambiguous.any():
            return to_text(cells)
        if not np.array_equal(values, np.rint(values)):
            return values
        # Whole numbers are often labels or seeds, whose every digit matters.
        typed = to_text(cells)
        if not all(cell.removeprefix("-").isdecimal() for cell in typed):
            return values
        if np.abs(values).max(initial=0) < 2.0**63 and all(str(int(c)) == c for c in typed):
            return np.array(typed, dtype=np.int64)
        return typed

    def _parse(self, column: str) -> tuple[Array, Array, Array]:
        cells = self._cells[column]
        return parse(cells, decimal_commas=self._decimal_commas(cells))

    def _decimal_commas(self, cells: Cells) -> bool:
        if self._delimiter in (None, ","):
            return shows_decimal_commas(cells, usual=False)
        return self._has_decimal_commas

    @cached_property
    def _has_decimal_commas(self) -> bool:
        columns = self._cells.values()
        if not any(shows_decimal_commas(cells, usual=True) for cells in columns):
            return False
        if any(shows_decimal_commas(cells, usual=False) for cells in columns):
            return True
        semicolons = self._delimiter == ";" and len(columns) > 1
        return semicolons and not any(map(shows_decimal_points, columns))

"""A user's table, which answers in its own names and row numbers."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, listing, suggestion
from nroy.tables.cells import (
    Cells,
    could_group_by_points,
    from_values,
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
    known: Container[str] = field(default=(), repr=False)  # the columns that the caller will use
    notes: tuple[str, ...] = ()  # on what was passed over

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

    def head(self, count: int) -> "Table":
        """The first rows."""
        return self._only(np.arange(min(count, len(self))))

    def without(self, rows: Sequence[int], reason: str) -> "Table":
        """With a note, such as "runs.csv, row 2: skipped as a row of units"."""
        places = listing(self._rows[row] for row in rows)
        note = f"{self.source}, row{'s' * (len(rows) > 1)} {places}: skipped {reason}."
        kept = self._only(np.delete(np.arange(len(self)), rows))
        return replace(kept, notes=(*self.notes, note))

    def take(self, rows: Iterable[int], without: Container[str] = ()) -> "Table":
        """These rows, in this order, and all but these columns."""
        kept = {name: cells for name, cells in self._cells.items() if name not in without}
        return replace(self, _cells=kept, _given=None)._only(np.fromiter(rows, int))

    def _only(self, rows: Array) -> "Table":
        cells = {name: column.take(rows) for name, column in self._cells.items()}
        given = None if self._given is None else self._given.iloc[rows]
        return replace(self, _cells=cells, _rows=[self._rows[row] for row in rows], _given=given)

    def renamed(self, names: Mapping[str, str]) -> "Table":
        """Each column takes the new name that `names` gives it, unless another has that."""
        cells: dict[str, Cells] = {}
        for name, column in self._cells.items():
            new = names.get(name, name)
            cells[name if new in self or new in cells else new] = column
        return replace(self, _cells=cells)

    def with_column(self, name: str, cells: Iterable[str]) -> "Table":
        """In place of any of that name."""
        return replace(self, _cells={**self._cells, name: from_values(cells)})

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

    def text(self, column: str, *, verbatim: bool = False) -> list[str]:
        """The cells of `column`, stripped, and with decimal points unless `verbatim`."""
        self.require([column])
        cells = self._cells[column]
        commas = not (verbatim or isinstance(cells, np.ndarray)) and self._decimal_commas(cells)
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

    def loose_numbers(self, column: str) -> Array:
        """As `numbers`, with NaN for whatever that would refuse."""
        values, _, ambiguous = self._parse(column)
        return np.where(ambiguous, np.nan, values)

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
        commas = self._decimal_commas(cells)
        values, text, ambiguous = parse(cells, decimal_commas=commas)
        if not commas and self._stray_commas and not shows_decimal_points(cells):
            ambiguous = ambiguous | could_group_by_points(cells)
        return values, text, ambiguous

    def _decimal_commas(self, cells: Cells) -> bool:
        """By the column's own cells, or else by the other columns that are used."""
        if shows_decimal_commas(cells, usual=False):
            return True
        return self._delimiter not in (None, ",") and self._has_decimal_commas

    @cached_property
    def _used(self) -> list[Cells]:
        """Any other column may hold anything, such as a grid of "64,64"."""
        return [cells for name, cells in self._cells.items() if name in self.known]

    @cached_property
    def _has_decimal_commas(self) -> bool:
        if any(map(shows_decimal_points, self._used)):
            return False
        if any(shows_decimal_commas(cells, usual=False) for cells in self._used):
            return True
        columns = self._cells.values()
        return (
            self._delimiter == ";"
            and len(columns) > 1
            and any(shows_decimal_commas(cells, usual=True) for cells in columns)
            and not any(map(shows_decimal_points, columns))
        )

    @cached_property
    def _stray_commas(self) -> bool:
        """Whether some column has decimal commas, and so casts doubt on 1.234 in any other."""
        if self._delimiter in (None, ","):
            return False
        columns = self._used if any(map(shows_decimal_points, self._used)) else self._cells.values()
        return any(shows_decimal_commas(cells, usual=False) for cells in columns)

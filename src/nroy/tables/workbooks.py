"""Reads and writes Excel workbooks."""

import math
import re
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from nroy.errors import InputError, listing
from nroy.tables.asides import without_comments, without_units
from nroy.tables.cells import as_text, from_values, to_text
from nroy.tables.headers import SEARCHED_ROWS, Names, folded
from nroy.tables.table import Table, check_rows

_MAX_ROWS, _MAX_COLUMNS = 1_048_575, 16_384


@dataclass(frozen=True)
class _Header:
    """The row of a sheet that holds the most known names."""

    sheet: Any
    row: int
    known: frozenset[str]
    wide: bool


def read_workbook(file: IO[bytes], source: str, names: Names, most_rows: int | None) -> Table:
    """The table on the visible sheet that has the most known names in a row."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles, not values.
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            found = [header for sheet in visible if (header := _find_header(sheet, names))]
            if not found:
                raise InputError(f"{source} has no header. Name its columns in the first row.")
            header = max(found, key=lambda one: (len(one.known), one.wide))
            rows = _rows(header, source, most_rows)
            notes = _other_sheets(header, found, rows, source)
        formulas = _uncalculated(file, header.sheet.title, rows)
    values = _values(rows)
    for row, column in (cell for cell in formulas if cell[0] in values):
        values[row][column] = None
    columns = list(zip_longest(*values.values()))
    headers, numbers = [as_text(column[0]) for column in columns], list(values)
    unused = {headers[column]: None for _, column in formulas if column < len(headers)}
    for row, column in formulas:
        if column < len(headers) and headers[column] in names:
            raise InputError(
                f"{source}, row {row}: {headers[column]} is a formula with no stored value. Open "
                "the workbook in a spreadsheet program, and save it again."
            )
    if any(unused):
        notes += (f"{source}: formulas in {listing(filter(None, unused))} have no stored value.",)
    data = [from_values(column[1:]) for column in columns]
    table = Table(
        source, names.assign(source, headers, data), numbers[1:], known=names, notes=notes
    )
    first = next(cells for name, cells in zip(headers, data, strict=True) if name)
    return without_units(without_comments(table, to_text(first), names))


def _find_header(sheet: Any, names: Names) -> _Header | None:
    sheet.reset_dimensions()  # Some programs record the wrong size.
    candidates = []
    for number, row in enumerate(islice(sheet.values, SEARCHED_ROWS), start=1):
        if cells := list(filter(None, map(as_text, row))):
            known = frozenset(folded(cell) for cell in cells if cell in names)
            candidates.append(_Header(sheet, number, known, len(cells) > 1))
    return max(candidates, key=lambda one: (len(one.known), one.wide), default=None)


def _rows(header: _Header, source: str, most_rows: int | None) -> dict[int, Sequence[Any]]:
    """The cells of the header, and of the rows below it, by row number."""
    rows, filled = {}, 0
    for number, row in enumerate(header.sheet.iter_rows(), start=1):
        if number >= header.row and row:
            rows[number] = row
            filled += any(as_text(cell.value) for cell in row)
            check_rows(source, filled - 1, most_rows)
    return rows


def _values(cells: dict[int, Sequence[Any]]) -> dict[int, list[Any]]:
    """Of the rows that are not empty."""
    rows = {number: [cell.value for cell in row] for number, row in cells.items()}
    return {number: row for number, row in rows.items() if any(map(as_text, row))}


def _other_sheets(
    read: _Header, found: list[_Header], rows: dict[int, Sequence[Any]], source: str
) -> tuple[str, ...]:
    """Refuse another sheet with the same header and other rows, and note those that are like it."""
    others = [one for one in found if one is not read and one.known]
    for other in (one for one in others if len(one.known) == len(read.known)):
        if len(theirs := _values(_rows(other, source, None))) > 1 and theirs != _values(rows):
            raise InputError(
                f'{source}: the sheets "{read.sheet.title}" and "{other.sheet.title}" both hold '
                "such a table. Put their rows on one sheet, or hide the one that is not wanted."
            )
    alike = listing(f'"{one.sheet.title}"' for one in others if len(one.known) > 1)
    return (f'{source}: read the sheet "{read.sheet.title}", and not {alike}.',) if alike else ()


def _uncalculated(
    file: IO[bytes], title: str, cells: dict[int, Sequence[Any]]
) -> list[tuple[int, int]]:
    """The row and column of each formula that a program wrote, and no spreadsheet worked out.

    Such programs store nothing for it, or store 0 and ask for a calculation on loading.
    """
    with ZipFile(file) as archive:
        parts = (name for name in archive.namelist() if name.endswith("workbook.xml"))
        asked = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in parts)
    found, first = [], min(cells)
    with closing(openpyxl.load_workbook(file, read_only=True)) as book:
        book[title].reset_dimensions()
        for number, row in enumerate(book[title].iter_rows(), start=1):
            for column, cell in enumerate(row):
                if cell.data_type == "f" and number > first:
                    stored = cells[number][column]
                    blank = stored.value is None and stored.data_type == "n"
                    if blank or (asked and stored.value == 0):
                        found.append((number, column))
    return found


def holds_more_than_a_table(path: Path) -> bool:
    """Whether a workbook has what nroy never writes: a second sheet, a formula or a drawing."""
    with ZipFile(path) as archive:
        parts = archive.namelist()
        sheets = [name for name in parts if re.fullmatch(r"xl/\w+sheets/[^/]+", name)]
        formulas = any(re.search(rb"<f[ >]", archive.read(name)) for name in sheets)
    return len(sheets) > 1 or formulas or any(name.startswith("xl/drawings/") for name in parts)


def write_workbook(frame: pd.DataFrame, file: IO[bytes], name: str) -> None:
    """Write `frame` as one sheet, in which no text is a formula."""
    if len(frame) > _MAX_ROWS or frame.shape[1] > _MAX_COLUMNS:
        raise InputError(f"{name}: the table is too large for Excel. Write .csv or .parquet.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append([_cell(sheet, str(header)) for header in frame.columns])
    for row in frame.astype(object).itertuples(index=False, name=None):
        sheet.append([_cell(sheet, value) for value in row])
    book.save(file)


def _cell(sheet: Any, value: Any) -> Any:
    if pd.api.types.is_bool(value):
        return bool(value)
    if not (text := as_text(value)):
        return None
    # Numbers are passed as digits, because openpyxl would round them to 16.
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text))
    cell.data_type = "n" if pd.api.types.is_number(value) and math.isfinite(value) else "s"
    return cell

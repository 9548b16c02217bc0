"""Reads and writes Excel workbooks."""

import math
import warnings
from contextlib import closing
from itertools import islice, zip_longest
from typing import IO, Any

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from nroy.errors import InputError
from nroy.tables.cells import as_text, from_values
from nroy.tables.headers import SEARCHED_ROWS, Names
from nroy.tables.table import Table, check_rows

_MAX_ROWS, _MAX_COLUMNS = 1_048_575, 16_384


def read_workbook(file: IO[bytes], source: str, names: Names, most_rows: int | None) -> Table:
    """The table on the first sheet that has the most known names in a row."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles, not values.
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            candidates = []
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs record the wrong size.
                for number, row in enumerate(islice(sheet.values, SEARCHED_ROWS), start=1):
                    if any(cells := [as_text(value) for value in row]):
                        rank = (names.count(cells), sum(map(bool, cells)) > 1)
                        candidates.append((rank, sheet, number))
            if not candidates:
                raise InputError(f"{source} has no header. Name its columns in the first row.")
            _, sheet, first = max(candidates, key=lambda candidate: candidate[0])
            rows = {}
            for number, row in enumerate(sheet.values, start=1):
                if number >= first and any(map(as_text, row)):
                    rows[number] = row
                    check_rows(source, len(rows) - 1, most_rows)
    columns = list(zip_longest(*rows.values()))
    headers = [as_text(column[0]) for column in columns]
    data = [from_values(column[1:]) for column in columns]
    return Table(source, names.assign(source, headers, data), list(rows)[1:])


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

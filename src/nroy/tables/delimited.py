"""Reads delimited text. The header is found by the names in it, and shows the delimiter."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nroy.errors import InputError
from nroy.tables.asides import without_comments, without_units
from nroy.tables.cells import Cells, from_values, to_text, unescape
from nroy.tables.headers import SEARCHED_ROWS, Names, filled_width
from nroy.tables.table import Table, check_rows

_DELIMITERS = (",", ";", "\t", "|", " ")
_COMPARED_ROWS = 20
_BATCH_CELLS = 250_000


@dataclass(frozen=True)
class _Header:
    """A row that may be the header, if the file is split at `delimiter`."""

    delimiter: str
    cells: list[str]
    last_line: int
    known: int
    fit: float  # the share of the next rows that are as wide as this one


def decoded(content: bytes) -> str:
    """The text in a user's file."""
    if content.isascii() and b"\0" not in content:
        return content.decode()
    from bs4.dammit import UnicodeDammit  # which is slow to import

    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_delimited(text: str, source: str, names: Names, most_rows: int | None) -> Table:
    """The table in `text`."""
    if "\0" in text:
        raise InputError(f"{source} is not readable text. Save it as CSV in UTF-8, or as .xlsx.")
    with io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8") as lines:
        header = _find_header(list(islice(lines, SEARCHED_ROWS + _COMPARED_ROWS)), names)
        if header is None:
            raise InputError(f"{source} has no header. Name its columns in the first row.")
        lines.seek(0)
        data, rows = _read_body(islice(lines, header.last_line, None), header, source, most_rows)
    headers = to_text(unescape(from_values(header.cells)))
    columns = names.assign(source, headers, list(map(unescape, data)))
    table = Table(source, columns, rows, header.delimiter, known=names)
    return without_units(without_comments(table, to_text(data[0]), names))


def _split(
    lines: Iterable[str], delimiter: str, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of the line on which it ends."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return ((reader.line_num, row) for row in reader)


def _find_header(lines: list[str], names: Names) -> _Header | None:
    """The row with the most known names; of equals, the first that the next rows agree with."""
    candidates = [row for mark in _DELIMITERS for row in _candidates(lines, mark, names)]
    if any(row.known for row in candidates):
        return max(candidates, key=lambda row: (row.known, row.fit > 0.5, -row.last_line, row.fit))
    return max(candidates, key=_looks_like_a_header, default=None)


def _looks_like_a_header(row: _Header) -> tuple[bool, ...]:
    return row.fit > 0.5, len(row.cells) > 1, row.delimiter != " "


def _candidates(lines: list[str], delimiter: str, names: Names) -> Iterator[_Header]:
    rows = []
    try:
        for line, row in _split(lines, delimiter, strict=False):
            if filled_width(row):
                rows.append((line, row))
    except csv.Error:  # With the wrong delimiter, a wide row is one enormous cell.
        pass
    for index, (line, row) in enumerate(rows[:SEARCHED_ROWS]):
        cells = _uncommented(row, delimiter, names)
        below = rows[index + 1 : index + 1 + _COMPARED_ROWS]
        below = [(end, one) for end, one in below if not _is_comment(one, len(cells))]
        if _have_row_names(below, lines, delimiter, cells):
            cells = ["", *cells]
        width = filled_width(cells)
        fits = [filled_width(other) <= len(cells) and width <= len(other) for _, other in below]
        fit = sum(fits) / len(fits) if fits else 0.0
        if width and (delimiter != " " or fit or all(cell in names for cell in cells)):
            known = names.count(cell.removeprefix("'") for cell in cells)
            yield _Header(delimiter, cells, line, known, fit)


def _have_row_names(
    rows: list[tuple[int, list[str]]], lines: list[str], delimiter: str, header: list[str]
) -> bool:
    """R gives the column of row names no header. It quotes them, or else they count from 1."""
    if {len(row) for _, row in rows} != {len(header) + 1} or not any(row[-1] for _, row in rows):
        return False
    first = [row[0] for _, row in rows]
    quoted = all(lines[end - 1].startswith('"') for end, _ in rows) and len(set(first)) == len(rows)
    counting = delimiter != "," and first == [str(k + 1) for k in range(len(rows))]
    # Between commas, a cell too many may instead be the decimals of a number.
    points = first[0].isdecimal() or any("." in cell for _, row in rows for cell in row[1:])
    return counting or (quoted and (delimiter != "," or points))


def _uncommented(row: list[str], delimiter: str, names: Names) -> list[str]:
    """A header without the "#" that NumPy and many simulators put before it."""
    first, *rest = row
    if not first.startswith("#") or first in names:
        return row
    if bare := first.lstrip("# "):
        return [bare, *rest]
    return rest if delimiter == " " else row


def _is_comment(row: list[str], width: int) -> bool:
    """One that is as wide as the header is judged later, with the other rows in sight."""
    if not row[0].startswith("#") or row[0].upper() == "#N/A":
        return False
    return len(row) != width and (len(row) < width or row[0][1:2] in "# ")


def _read_body(
    lines: Iterable[str], header: _Header, source: str, most_rows: int | None
) -> tuple[list[Cells], list[int]]:
    """The columns below the header, and the line on which each row starts."""
    width = len(header.cells)
    batches, batch, starts = [], [], []
    start = header.last_line + 1
    try:
        for end, row in _split(lines, header.delimiter, strict=True):
            if "".join(row).strip() and not _is_comment(row, width):
                batch += row if len(row) == width else _fitted(row, header, source, start)
                starts.append(start)
                check_rows(source, len(starts), most_rows)
                if len(batch) >= _BATCH_CELLS:
                    batches.append(_columns(batch, width))
                    batch = []
            start = header.last_line + end + 1
    except csv.Error as error:
        raise InputError(
            f"{source}, row {start} cannot be split into cells: {error}. Check its quotation marks."
        ) from None
    batches.append(_columns(batch, width))
    return [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)], starts


def _fitted(row: list[str], header: _Header, source: str, line: int) -> list[str]:
    """`row` at the header's width, if they differ only in trailing delimiters."""
    width, named = len(header.cells), filled_width(header.cells)
    if len(row) >= named and filled_width(row) <= width:
        return (row + [""] * width)[:width]
    if len(row) < named:
        remedy = "Complete the row, with NA for a missing value, or remove it."
    elif header.delimiter == ",":
        remedy = "Use decimal points, and put quotation marks around text that holds a comma."
    else:
        remedy = "Give every column a name, and put quotation marks around text."
    raise InputError(
        f"{source}, row {line} has {len(row)} cells, but the header in row {header.last_line} "
        f"has {named}. {remedy}"
    )


def _columns(batch: list[str], width: int) -> list[Cells]:
    cells = pc.utf8_trim_whitespace(pa.array(batch, pa.string()))
    return [cells.take(np.arange(column, len(batch), width)) for column in range(width)]

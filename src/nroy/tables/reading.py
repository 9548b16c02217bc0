"""Opens a user's table, whatever its format."""

import io
import os
import zipfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from nroy.errors import InputError
from nroy.tables.cells import Cells, as_text, from_values
from nroy.tables.delimited import decoded, read_delimited
from nroy.tables.headers import Names
from nroy.tables.records import Prepare, read_record
from nroy.tables.table import Table, check_rows


@dataclass(frozen=True)
class FileContent:
    """A file that is held in memory."""

    name: str
    content: bytes


TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | FileContent

MAX_BYTES = 500_000_000


def read_table(
    source: TableSource,
    names: Collection[str],
    what: str = "the table",
    most_rows: int | None = None,
    records: Prepare | None = None,
) -> Table:
    """The table in a file or a DataFrame, which messages then call `what`.

    `names` are all the column names that the caller knows. They show which row is the header,
    and a header that differs from one only in case, spacing or Unicode form is renamed to it.
    Reading stops, with a refusal, as soon as there are more than `most_rows`. With `records`,
    the file may instead be JSON, or name each value of a single row beside it. Each JSON object
    is first passed through that function.
    """
    known = Names(names)
    if isinstance(source, pd.DataFrame):
        check_rows(what, len(source), most_rows)
        return _from_frame(source, what, known)
    if not isinstance(source, str | os.PathLike | FileContent):
        raise InputError(f"{what} is a {type(source).__name__}. Give a DataFrame or a file's path.")
    file = source if isinstance(source, FileContent) else read_file(source)
    name, content = file.name, file.content
    if content.startswith(b"PK\x03\x04"):
        return _from_workbook(content, name, known, most_rows)
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or name.endswith(".parquet")):
        return _from_parquet(content, name, known, most_rows)
    text = decoded(content)
    record = read_record(text, name, known, records) if records else None
    return read_delimited(text, name, known, most_rows) if record is None else record


def read_file(source: str | os.PathLike[str]) -> FileContent:
    path = Path(source).expanduser()
    try:
        _check_size(path.name, path.stat().st_size)
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)  # A pipe has no size until it is read.
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    _check_size(path.name, len(content))
    if not content:
        raise InputError(f"{path} is empty. It needs a header row, and the data below it.")
    return FileContent(path.name, content)


def _check_size(source: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{source} holds more than {MAX_BYTES // 10**6} MB, the limit for one table. "
            "Split it into several files."
        )


def _from_workbook(content: bytes, source: str, names: Names, most_rows: int | None) -> Table:
    from nroy.tables.workbooks import read_workbook  # openpyxl is slow to import.

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(source, sum(member.file_size for member in archive.infolist()))
        return read_workbook(io.BytesIO(content), source, names, most_rows)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise InputError(
            f"{source} is not a readable Excel workbook: {error}. Save it again as .xlsx or CSV."
        ) from None


def _from_parquet(content: bytes, source: str, names: Names, most_rows: int | None) -> Table:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        _check_size(source, 8 * file.metadata.num_rows * file.metadata.num_columns)
        check_rows(source, file.metadata.num_rows, most_rows)
        frame = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is not readable Parquet: {error}. Write it again.") from None
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    table = _from_frame(frame, source, names)
    return replace(table, _rows=range(1, len(frame) + 1), _given=None)


def _from_frame(frame: pd.DataFrame, source: str, names: Names) -> Table:
    """An index counts as a column if the caller knows its name, or all of its labels."""
    headers = [as_text(header) for header in frame.columns]
    data = [_cells(column) for _, column in frame.items()]
    for level, name in reversed(list(enumerate(frame.index.names))):
        labels, header = frame.index.get_level_values(level), as_text(name)
        labelled = len(labels) and all(isinstance(one, str) and one in names for one in labels)
        if (header in names or labelled) and header not in headers:
            headers.insert(0, header)
            data.insert(0, _cells(labels))
    return Table(
        source, names.assign(source, headers, data), frame.index, None, frame.copy(), names
    )


def _cells(column: pd.Series | pd.Index) -> Cells:
    if column.dtype.kind in "iu" and not column.hasnans:
        return np.array(column.to_numpy())
    if column.dtype.kind in "iuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    return from_values(column)

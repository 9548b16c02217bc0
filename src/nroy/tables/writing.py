"""Writes tables that spreadsheets show, and nroy reads back, unchanged."""

import errno
import io
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import pandas as pd

from nroy.errors import InputError
from nroy.tables.cells import as_text, escape


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> None:
    """Write `frame` without its index: as Parquet or Excel by the suffix, and otherwise as CSV.

    With no path, CSV goes to standard output. A file is replaced whole or not at all.
    """
    if path is None:
        sys.stdout.flush()
        _write_csv(frame, getattr(sys.stdout, "buffer", sys.stdout))  # UTF-8 in any locale
        sys.stdout.flush()
        return
    target = Path(path)
    with writing_answer(target) as file:
        if target.suffix.lower() == ".parquet":
            _write_parquet(frame, file)
        elif target.suffix.lower() == ".xlsx":
            from nroy.tables.workbooks import write_workbook  # openpyxl is slow to import.

            write_workbook(frame, file, target.name)
        else:
            _write_csv(frame, file)


@contextmanager
def writing_answer(target: Path) -> Iterator[IO[bytes]]:
    """As `replacing`, for a place that the user chose, and so can choose again."""
    try:
        with replacing(target) as file:
            yield file
    except OSError as error:
        raise InputError(
            f"{target} cannot be written: {error.strerror or error}. Choose another place."
        ) from None


def as_csv(frame: pd.DataFrame) -> bytes:
    content = io.BytesIO()
    _write_csv(frame, content)
    return content.getvalue()


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `target` once it is whole, with the same mode and group."""
    if target.exists() and not target.is_file():  # A device or a pipe must not be replaced.
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    old = target.stat() if target.exists() else None
    if old and not old.st_mode & 0o222:
        raise PermissionError(errno.EACCES, "It is read-only", str(target))
    draft = target.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        draft.touch(0o600 if old else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            with suppress(OSError, AttributeError):  # We may not be in it, and Windows has none.
                os.chown(draft, -1, old.st_gid)
            with suppress(OSError):  # FAT has no modes.
                draft.chmod(old.st_mode & 0o777)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write_csv(frame: pd.DataFrame, file: IO[Any]) -> None:
    shown = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "iuf":
            shown.isetitem(position, [escape(as_text(value), not position) for value in column])
    shown.columns = [escape(str(header)) for header in frame.columns]
    shown.to_csv(file, index=False, lineterminator="\n")


def _write_parquet(frame: pd.DataFrame, file: IO[bytes]) -> None:
    """A Parquet column has one type, so one that mixes numbers and text is written as text."""
    typed = frame.rename(columns=str)
    for position, (_, column) in enumerate(frame.items()):
        if pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer"):
            typed.isetitem(position, [as_text(value) for value in column])
    typed.to_parquet(file, index=False)

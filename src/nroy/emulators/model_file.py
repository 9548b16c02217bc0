"""An exported model's one file: an .npz of plain numbers, with the record's structure as JSON."""

import io
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nroy.errors import InputError
from nroy.records import pack, unpack
from nroy.tables.writing import replacing

FORMAT = 1
_MARK, _RECORD = "nroy_model_format", "record"


def model_bytes(kind: str, content: Any) -> bytes:
    structure, arrays = pack({"kind": kind, "nroy": version("nroy"), "content": content})
    parts: dict[str, Any] = {_MARK: FORMAT, _RECORD: np.frombuffer(structure, np.uint8)}
    file = io.BytesIO()
    np.savez_compressed(file, **parts, **np.load(io.BytesIO(arrays), allow_pickle=False))
    return file.getvalue()


def write_model(path: str | PathLike[str], content: bytes) -> Path:
    """It replaces an earlier model, but nothing else."""
    target = Path(path).expanduser()
    try:
        if target.is_file() and target.stat().st_size and not _is_model(target):
            raise InputError(
                f"{target} is not an exported model, and would be lost. Name another file."
            )
        with replacing(target) as file:
            file.write(content)
    except OSError as error:
        raise InputError(
            f"{target} cannot be written: {error.strerror or error}. Choose another place."
        ) from None
    return target


def _is_model(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK.encode() in file.read(100)


def read_model(content: bytes, place: str) -> tuple[str, Any]:
    """Its kind, and its record."""
    if _MARK.encode() not in content[:100]:
        raise InputError(
            f"{place} is not a model of nroy's. Name a file that `export` or `Emulator.save` wrote."
        )
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            if (found := int(file[_MARK])) <= FORMAT:
                record = unpack(file[_RECORD].tobytes(), content)
                return record["kind"], record["content"]
    except Exception as error:  # The readers of zip and .npy answer damage with almost any kind.
        raise damaged(place, error) from None
    raise InputError(
        f"{place} has format {found}, which is newer than this release of nroy, which reads "
        f"formats up to {FORMAT}. Upgrade nroy."
    )


def damaged(place: str, cause: object) -> InputError:
    return InputError(f"{place} is damaged ({cause!s:.200}). Copy it again, or export it again.")

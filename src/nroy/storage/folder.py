"""Atomic, locked writes to a study folder."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nroy.errors import InputError, StateError

_PATIENCE = 120


class OvertakenError(StateError):
    """Another command changed the study while this one worked, so this one stored nothing."""


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def settings_file(self) -> Path:
        return self.path / "study.toml"

    def run_folder(self, run: str) -> Path:
        return self.path / "runs" / run

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this only to check and commit. The system frees it if the process dies."""
        try:
            with FileLock(self.path / ".lock", timeout=_PATIENCE):
                yield
        except Timeout:
            raise StateError(
                f"{self.path}: another command has held the study for {_PATIENCE} s. "
                "Let it finish, or stop it, and try again."
            ) from None

    def write(self, name: str, content: bytes | Mapping[str, bytes]) -> None:
        """A file, or a new folder of files, which appears whole or not at all."""
        target = self.path / name
        draft = target.with_name(f".draft-{uuid.uuid4().hex}")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                _write_through(draft, content)
            else:
                draft.mkdir()
                for part, data in content.items():
                    _write_through(draft / part, data)
                _sync(draft)
            draft.replace(target)
            _sync(target.parent)
        except OSError as error:
            raise StateError(
                f"{target} could not be written: {error.strerror}. Nothing stored is harmed. "
                "Free some space, or check the folder's permissions, and try again."
            ) from None
        finally:
            with suppress(OSError):  # as when it is in place
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()

    def read_json(self, name: str) -> Any:
        """None if there is no such file."""
        try:
            return json.loads((self.path / name).read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise self.damaged(name, error) from None

    def damaged(self, name: str, cause: object) -> InputError:
        return InputError(f"{self.path / name} is damaged ({cause}). Restore it from a backup.")


def as_json(value: Any, indent: int | None = 1) -> bytes:
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return text.encode(errors="backslashreplace") + b"\n"  # a file's name may not be Unicode


def _write_through(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _sync(directory: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

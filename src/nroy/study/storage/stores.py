"""Where a study's files are kept: in a folder, or in memory. Both hold the same bytes."""

import json
import os
import shutil
import tempfile
import threading
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nroy.errors import InputError, StateError
from nroy.tables import FileContent, TableSource

SETTINGS = "study.toml"
_PATIENCE = 120


class OvertakenError(StateError):
    """Another command changed the study while this one worked, so this one stored nothing."""


class Store(ABC):
    """Files by their names, such as "events/000001.json"."""

    home: Path
    """Where the relative paths of the study's programs start."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What to call the study, if it has no title."""

    @abstractmethod
    def place(self, name: str = "") -> str:
        """A file, or the study itself, as messages name it."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def names(self, directory: str) -> list[str]:
        """Of the files and folders in one of its folders."""

    @abstractmethod
    def write(self, name: str, content: bytes | Mapping[str, bytes]) -> None:
        """A file, or a new folder of files, which appears whole or not at all."""

    @abstractmethod
    def locked(self) -> AbstractContextManager[Any]:
        """Hold this only to check and commit."""

    @abstractmethod
    def table(self, name: str) -> TableSource:
        """A table that study.toml names."""

    @abstractmethod
    def run_folder(self, run: str) -> Path:
        """The working folder of a run that another process makes."""

    def is_same(self, other: "Store") -> bool:
        return other is self

    def read_json(self, name: str) -> Any:
        """None if there is no such file."""
        content = self.read(name)
        try:
            return None if content is None else json.loads(content)
        except ValueError as error:
            raise self.damaged(name, error) from None

    def damaged(self, name: str, cause: object) -> InputError:
        return InputError(f"{self.place(name)} is damaged ({cause}). Restore it from a backup.")


class MemoryStore(Store):
    def __init__(self) -> None:
        self.home, self.files = Path.cwd(), dict[str, bytes]()
        self._lock = threading.RLock()
        # It is made only if a command, or a function in a file, is run.
        self._scratch = Path(tempfile.gettempdir()) / f"nroy-{uuid.uuid4().hex}"
        weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)

    @property
    def name(self) -> str:
        return "study"

    def place(self, name: str = "") -> str:
        return name or "The study in memory"

    def read(self, name: str) -> bytes | None:
        return self.files.get(name)

    def names(self, directory: str) -> list[str]:
        inside = (name.split("/") for name in list(self.files))
        return sorted({parts[1] for parts in inside if parts[0] == directory and parts[1:]})

    def write(self, name: str, content: bytes | Mapping[str, bytes]) -> None:
        if isinstance(content, bytes):
            self.files[name] = content
        else:
            self.files |= {f"{name}/{part}": data for part, data in content.items()}

    def locked(self) -> AbstractContextManager[Any]:
        return self._lock

    def table(self, name: str) -> TableSource:
        return FileContent(name, self.files[name])

    def run_folder(self, run: str) -> Path:
        return self._scratch / run


class FolderStore(Store):
    """Its writes are atomic, and the system frees its lock if the process dies."""

    def __init__(self, path: Path) -> None:
        self.home = self.path = path

    @property
    def name(self) -> str:
        return self.path.resolve().name

    def place(self, name: str = "") -> str:
        return str(self.path / name)

    def read(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def names(self, directory: str) -> list[str]:
        return sorted(file.name for file in (self.path / directory).glob("[!.]*"))

    def table(self, name: str) -> TableSource:
        return self.path / name

    def run_folder(self, run: str) -> Path:
        return self.path / "runs" / run

    def is_same(self, other: Store) -> bool:
        return isinstance(other, FolderStore) and other.path.resolve() == self.path.resolve()

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with FileLock(self.path / ".lock", timeout=_PATIENCE):
                yield
        except Timeout:
            raise StateError(
                f"{self.path}: another command has held the study for {_PATIENCE} s. "
                "Let it finish, or stop it, and try again."
            ) from None

    def write(self, name: str, content: bytes | Mapping[str, bytes]) -> None:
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

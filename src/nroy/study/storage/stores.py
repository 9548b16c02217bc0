"""Where a study's files are kept: in a folder, or in memory. Both hold the same bytes."""

import errno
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

from nroy.errors import InputError, StateError
from nroy.runners.files import link, sync_folder
from nroy.study.storage.trust import is_trusted, record_trust
from nroy.tables import FileContent, TableSource
from nroy.tables.writing import replacing

SETTINGS = "study.toml"
PATIENCE = 120
"""Seconds to wait for another command. NFS may remember a file as absent for 60."""

_PERMANENT = ("events/", "waves/")


class OvertakenError(StateError):
    """Another command changed the study while this one worked, so this one stored nothing."""


class TakenError(OvertakenError):
    """The name belongs to something that is never replaced."""


class Store(ABC):
    """Files by their names, such as "events/000001.json"."""

    home: Path
    """Where the relative paths of the study's programs start."""

    @property
    def trusted(self) -> bool:
        """Whether commands that only read may run the study's own code."""
        return True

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
    def stamps(self, name: str) -> list[object]:
        """Of a file, or of all in a folder: what changes if one is added, removed or replaced."""

    @abstractmethod
    def write(self, name: str, content: bytes | Mapping[str, bytes]) -> None:
        """A file, or a new folder of files, which appears whole or not at all.

        No folder, and nothing among the events or the waves, is ever replaced: see `TakenError`.
        """

    @abstractmethod
    def locked(self) -> AbstractContextManager[Any]:
        """Hold this only to check and commit."""

    @abstractmethod
    def table(self, name: str) -> TableSource:
        """A table that study.toml names."""

    @abstractmethod
    def run_folder(self, run: str) -> Path:
        """The working folder of a run that another process makes."""

    def trust(self) -> None:  # noqa: B027
        """This user has changed the study, and so answers for its code."""

    def taken(self, name: str) -> TakenError:
        return TakenError(f"{self.place(name)} was stored by another command. Try again.")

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
        inside = (name for name in list(self.files) if name.startswith(f"{directory}/"))
        return sorted({name[len(directory) + 1 :].partition("/")[0] for name in inside})

    def stamps(self, name: str) -> list[object]:
        return [one for one in list(self.files.items()) if one[0].startswith(name)]

    def write(self, name: str, content: bytes | Mapping[str, bytes]) -> None:
        if not isinstance(content, bytes):
            if self.names(name):
                raise self.taken(name)
            self.files |= {f"{name}/{part}": data for part, data in content.items()}
        elif name.startswith(_PERMANENT) and name in self.files:
            raise self.taken(name)
        else:
            self.files[name] = content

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
        self._allowed = False

    @property
    def trusted(self) -> bool:
        return self._allowed or is_trusted(self.path)

    def trust(self) -> None:
        try:
            record_trust(self.path)
        except (OSError, RuntimeError):  # With no home folder to write in, it lasts as we do.
            self._allowed = True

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

    def stamps(self, name: str) -> list[object]:
        path = self.path / name
        if not path.is_dir():
            return [_stamp(path.stat())] if path.exists() else []
        with os.scandir(path) as entries:
            return [
                (one.name, self.stamps(one.path) if one.is_dir() else _stamp(one.stat()))
                for one in entries
            ]

    def table(self, name: str) -> TableSource:
        return self.path / name

    def run_folder(self, run: str) -> Path:
        return self.path / "runs" / run

    def is_same(self, other: Store) -> bool:
        return isinstance(other, FolderStore) and other.path.resolve() == self.path.resolve()

    @contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock, Timeout  # which is slow to import

        try:
            with FileLock(self.path / ".lock", timeout=PATIENCE):
                yield
        except Timeout:
            raise StateError(
                f"{self.path}: another command has held the study for {PATIENCE} s. "
                "Let it finish, or stop it, and try again."
            ) from None

    def write(self, name: str, content: bytes | Mapping[str, bytes]) -> None:
        target = self.path / name
        draft = target.with_name(f".draft-{uuid.uuid4().hex}")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if not isinstance(content, bytes):
                draft.mkdir()
                for part, data in content.items():
                    _write_through(draft / part, data)
                sync_folder(draft)
                draft.rename(target)  # which fails if that holds anything
            elif name.startswith(_PERMANENT):
                _write_through(draft, content)
                _publish(draft, target)
            else:
                with replacing(target) as file:
                    file.write(content)
            sync_folder(target.parent)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY) and error.filename2:
                raise self.taken(name) from None
            raise StateError(
                f"{target} could not be written: {error.strerror}. Nothing stored is harmed. "
                "Free some space, or check the folder's permissions, and try again."
            ) from None
        finally:
            with suppress(OSError):  # as when it is in place
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def _stamp(file: os.stat_result) -> tuple[int, int, int]:
    return file.st_size, file.st_mtime_ns, file.st_ctime_ns


def _publish(draft: Path, target: Path) -> None:
    """Give the draft its name, unless a file has it. The server decides that, and no cache."""
    if not link(draft, target):
        if target.exists():  # On such disks, as on FAT, only the lock protects.
            raise FileExistsError(errno.EEXIST, "File exists", draft, None, target)
        draft.rename(target)


def _write_through(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())

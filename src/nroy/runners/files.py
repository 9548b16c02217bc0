"""Small files that survive a crash whole or not at all, on disks that several hosts share."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nroy.errors import StateError

_NO_LINKS = (errno.EPERM, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


class Draft:
    """A file under a name of its own, which is then given its real one.

    Unless it is `durable`, nothing waits for the disk, and a crash of the machine may lose it.
    """

    def __init__(self, path: Path, durable: bool = True) -> None:
        self.path, self.durable = path, durable

    def write(self, value: object) -> None:
        """Write a line of JSON, into the space that the draft already has."""
        with self.path.open("r+b") as file:
            file.write(json.dumps(value).encode() + b"\n")
            file.truncate()
            if self.durable:
                os.fsync(file.fileno())

    def publish(self, target: Path) -> bool:
        """False if `target` exists. The file server decides, so no cached look-up can mislead."""
        try:
            if not link(self.path, target):
                target.touch(exist_ok=False)
                self.path.replace(target)
        except FileExistsError:
            return False
        if self.durable:
            sync_folder(target.parent)
        return True


def link(draft: Path, target: Path) -> bool:
    """Give a file a second name, or raise FileExistsError. False if the disk has no hard links."""
    try:
        os.link(draft, target)
    except OSError as error:
        if draft.stat().st_nlink > 1:  # NFS made the link, lost its reply, and tried again.
            return True
        if error.errno not in _NO_LINKS:
            raise
        return False
    return True


@contextmanager
def draft_in(folder: Path, reserve: int = 0, durable: bool = True) -> Iterator[Draft]:
    """A new draft, which takes `reserve` bytes of the disk at once."""
    path = folder / f"{uuid.uuid4().hex}.draft"
    try:
        path.write_bytes(b" " * reserve)
        yield Draft(path, durable)
    finally:
        path.unlink(missing_ok=True)


def read_record(path: Path) -> Any:
    """The JSON in a file, or None if there is no such file."""
    try:
        return json.loads(path.read_bytes() or b"null")  # It is empty while it is being published.
    except FileNotFoundError:
        return None
    except ValueError:
        raise StateError(
            f"{path} is damaged. Restore it, or delete {path.parent} to run again."
        ) from None


def write_record(path: Path, value: object) -> None:
    """Write JSON, in place of any that is there."""
    with draft_in(path.parent) as draft:
        draft.write(value)
        draft.path.replace(path)
    sync_folder(path.parent)


def publish_record(path: Path, value: object) -> bool:
    """Write JSON, unless the file exists. Whether it was written."""
    with draft_in(path.parent) as draft:
        draft.write(value)
        return draft.publish(path)


def sync_folder(folder: Path) -> None:
    """Wait until the names in it are on the disk, where the system can tell."""
    if os.name != "posix":
        return
    directory = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


@contextmanager
def reporting_disk_errors(place: Path) -> Iterator[None]:
    """Turn a full or failing disk into a message. It is never the fault of a run."""
    try:
        yield
    except OSError as error:
        raise StateError(
            f"{error.filename or place}: {error.strerror or error}. Unfinished runs are still "
            "pending. Free some space or correct the fault, then run them again."
        ) from error

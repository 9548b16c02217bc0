"""Numbered files that are only ever added to: the events, and the lists of standing waves.

A commit takes the next number, and the file system gives each name to one process only. So no
commit is lost where locks do not reach across nodes, or where a node remembers a file as absent.
The lock merely saves wasted attempts.
"""

import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from nroy.errors import InputError, StateError
from nroy.interface import command
from nroy.records import as_json
from nroy.study.storage.stores import PATIENCE, Store, TakenError

_NUMBERED = re.compile(r"(?<!\d)\d{6,}")


def how_to_merge() -> str:
    return (
        f"To merge two copies, list the runs of one with {command('runs')}, and give that table "
        f"to {command('add')} in the other."
    )


class Series:
    def __init__(self, store: Store, directory: str) -> None:
        self.store, self.directory = store, directory
        self.count = 0  # how many of the files have been read

    def name(self, number: int) -> str:
        return f"{self.directory}/{number:06d}.json"

    def numbers(self) -> set[int]:
        """Of the files that are listed. A rival version of one is refused."""
        found = set()
        for file in self.store.names(self.directory):
            if not (digits := _NUMBERED.search(file)):
                continue
            name, proper = f"{self.directory}/{file}", self.name(int(digits[0]))
            if name == proper:
                found.add(int(digits[0]))
            elif self.store.read(name) != self.store.read(proper):
                raise InputError(
                    f"{self.store.place(name)} is another version of {proper}, as when two copies "
                    "of a study are changed and then synchronised. Keep each version in its own "
                    f"copy of the folder, under the name {proper}. {how_to_merge()}"
                )
        return found

    def news(self) -> Iterator[Any]:
        """The content of each file that has not been read yet."""
        while (content := self.store.read_json(self.name(self.count + 1))) is not None:
            self.count += 1
            yield content

    def commit(self, decide: Callable[[], Any]) -> Any:
        """Add and return what `decide` returns, unless that is None. It must read the news first.

        It is called again whenever another process takes the number.
        """
        seen, since = self.count, time.monotonic()
        with self.store.locked():
            while (content := decide()) is not None:
                with suppress(TakenError):
                    self.store.write(self.name(self.count + 1), as_json(content, indent=None))
                    self.count += 1
                    self.store.trust()
                    return content
                if self.count > seen:
                    seen, since = self.count, time.monotonic()
                if (waited := time.monotonic() - since) > PATIENCE:
                    raise StateError(
                        f"{self.store.place(self.name(self.count + 1))} exists, but cannot be read "
                        "from here, so nothing was stored. Check the file system, and try again."
                    )
                time.sleep(random.uniform(0, min(0.005 + waited, 1)))
                self.store.names(self.directory)  # Listing makes NFS forget what was absent.
        return None

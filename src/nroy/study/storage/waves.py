"""The waves' folders, and the one file that says which of them stand.

A wave's folder never changes. Undoing or redoing waves replaces that one file, so it is atomic,
and the folders that it no longer lists are the archive.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import count

from nroy.errors import InputError
from nroy.interface import command
from nroy.matching.wave import Summary
from nroy.records import as_json
from nroy.study.storage.format_1 import mark_as_format_2
from nroy.study.storage.stores import OvertakenError, Store

STANDING, SUMMARY = "waves/standing.json", "summary.json"


def standing(store: Store) -> list[str]:
    """The folders of the waves that stand, in order."""
    return list(store.read_json(STANDING) or [])


def read_summary(store: Store, name: str) -> Summary:
    summary = store.read_json(f"waves/{name}/summary.json")
    if summary is None:
        raise InputError(
            f"{store.place(f'waves/{name}')} is missing. Restore it, or undo that wave."
        )
    try:
        return Summary(**summary)
    except TypeError as error:
        raise store.damaged(f"waves/{name}/summary.json", error) from None


def replace_waves(
    store: Store,
    expected: Sequence[str],
    kept: int,
    new: Sequence[tuple[Summary, Mapping[str, bytes]]] = (),
) -> None:
    """Keep the first `kept` waves and add `new`, if those that stand are still `expected`."""
    with store.locked():
        if standing(store) != list(expected):
            raise OvertakenError(
                f"{store.place()}: another command changed the waves meanwhile, so this one stored "
                f"nothing. See {command('status')}, and repeat it if it is still wanted."
            )
        names = list(expected[:kept])
        if new:
            mark_as_format_2(store)
        for summary, files in new:
            names.append(free_name(store, summary.number))
            store.write(f"waves/{names[-1]}", {**files, SUMMARY: as_json(asdict(summary))})
        store.write(STANDING, as_json(names))


def free_name(store: Store, number: int) -> str:
    """For another attempt at a wave."""
    taken, names = set(store.names("waves")), (f"{number:03d}-{attempt}" for attempt in count(1))
    return next(name for name in names if name not in taken)

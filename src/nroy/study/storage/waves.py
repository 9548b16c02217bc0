"""The waves' folders, and the lists that say which of them stand.

A wave's folder never changes. Making, undoing or redoing waves adds one list, so it is atomic, and
the folders that the last list leaves out are the archive.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import count

from nroy.errors import InputError
from nroy.interface import command
from nroy.matching.wave import Summary
from nroy.records import as_json
from nroy.study.storage.format_1 import mark_as_format_2
from nroy.study.storage.series import Series
from nroy.study.storage.stores import OvertakenError, Store, TakenError

SUMMARY = "summary.json"
_LISTS, _ONLY_LIST = "waves/standing", "waves/standing.json"  # the second is format 1's


def standing(store: Store) -> list[str]:
    """The folders of the waves that stand, in order."""
    return _latest(Series(store, _LISTS))


def _latest(lists: Series) -> list[str]:
    """A file may be listed before this node can read it, and then the one before it serves."""
    for number in [*sorted(lists.numbers(), reverse=True), 1]:
        lists.count = number - 1
        if found := list(lists.news()):
            return _as_names(lists.store, lists.name(lists.count), found[-1])
    return _as_names(lists.store, _ONLY_LIST, lists.store.read_json(_ONLY_LIST) or [])


def _as_names(store: Store, file: str, content: object) -> list[str]:
    if not isinstance(content, list) or not all(isinstance(name, str) for name in content):
        raise store.damaged(file, "it is no list of waves")
    return content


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
    lists, stored = Series(store, _LISTS), list[str]()

    def decide() -> list[str]:
        if _latest(lists) != list(expected):
            raise OvertakenError(
                f"{store.place()}: another command changed the waves meanwhile, so this one stored "
                f"nothing. See {command('status')}, and repeat it if it is still wanted."
            )
        mark_as_format_2(store)
        for summary, files in new[len(stored) :]:
            content = {**files, SUMMARY: as_json(asdict(summary))}
            stored.append(store_wave(store, summary.number, content))
        return [*expected[:kept], *stored]

    lists.commit(decide)


def set_standing(store: Store, names: list[str]) -> None:
    """Whatever stood before."""
    lists = Series(store, _LISTS)
    lists.commit(lambda: None if _latest(lists) == names else names)


def store_wave(store: Store, number: int, files: Mapping[str, bytes]) -> str:
    """The name of its folder, as the first attempt at that wave that is free."""
    listed = set(store.names("waves"))
    for attempt in count(1):
        if (name := f"{number:03d}-{attempt}") not in listed:
            with suppress(TakenError):
                store.write(f"waves/{name}", files)
                break
    return name

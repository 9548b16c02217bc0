"""Matches the headers that people type to the names that the study knows."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from nroy.errors import InputError
from nroy.tables.cells import Cells, to_text

SEARCHED_ROWS = 200
"""How far down a file the header is looked for."""


def folded(name: str) -> str:
    """A name without the differences of case, spacing and Unicode form that people overlook."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _key(header: str) -> str:
    """In a header, a space may also stand for an underscore."""
    return folded(header).replace(" ", "_")


class Names:
    """The column names that the caller knows."""

    def __init__(self, names: Collection[str]) -> None:
        self._exact = frozenset(names)
        self._by_key: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            self._by_key.setdefault(_key(name), []).append(name)

    def __contains__(self, header: object) -> bool:
        return _key(str(header)) in self._by_key

    def count(self, row: Iterable[str]) -> int:
        """How many of the names `row` holds."""
        return len({cell for cell in row if cell in self})

    def assign(
        self, source: str, headers: Sequence[str], data: Sequence[Cells]
    ) -> dict[str, Cells]:
        """The columns by name, without pandas' row numbers or empty columns with no header."""
        columns: dict[str, Cells] = {}
        positions: dict[str, int] = {}
        for position, (header, cells) in enumerate(zip(headers, data, strict=True), start=1):
            name = self._name(source, header, headers)
            if not name or re.fullmatch(r"Unnamed: \d+(\.\d+)?", name):
                text = to_text(cells)
                if not any(text) or (not columns and all(map(str.isdecimal, text))):
                    continue
                name = f"column {position}"
            if name in columns:
                raise InputError(
                    f'{source}: columns {positions[name]} and {position} are both "{name}". '
                    "Rename or remove one of them."
                )
            columns[name], positions[name] = cells, position
        return columns

    def _name(self, source: str, header: str, headers: Sequence[str]) -> str:
        if header in self._exact:
            return header
        free = [name for name in self._by_key.get(_key(header), []) if name not in headers]
        if len(free) > 1:
            raise InputError(
                f'{source}: the column "{header}" could be "{free[0]}" or "{free[1]}". '
                "Spell it exactly as one of them."
            )
        return free[0] if free else header


def filled_width(row: Sequence[str]) -> int:
    """The length of `row` without its trailing empty cells."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width

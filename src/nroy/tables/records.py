"""Reads a file that names each value beside it, as simulators write one for each run."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from nroy.errors import InputError
from nroy.tables.cells import are_numbers, from_values
from nroy.tables.headers import Names
from nroy.tables.table import Table

Prepare: TypeAlias = Callable[[dict[str, Any]], dict[str, Any]]
"""Rewrites a JSON object. The message of an InputError from it follows the file's name."""

_PAIR = re.compile(r"""["']?(.+?)["']?\s*(?:[=:,;\t]|\s(?=\S+$))\s*["']?([^=:;\t]*?)["']?""")
_MOST_CHARACTERS = 20_000_000


def read_record(text: str, source: str, names: Names, prepare: Prepare) -> Table | None:
    """From JSON, or from lines such as `a = 0.5`. None if `text` is neither."""
    if len(text) > _MOST_CHARACTERS:
        return None
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _from_json(text, source, names, prepare)
    pairs = []
    for line in text.splitlines():
        if line := re.sub(r"(^|\s)#.*", "", line).strip():
            pair = _PAIR.fullmatch(line)
            if not pair or any(part.strip(' "') in names for part in pair[2].split(",")):
                return None
            pairs.append((pair[1], pair[2]))
    headers, data = [name for name, _ in pairs], [from_values([value]) for _, value in pairs]
    values = (value for name, value in pairs if name in names and value)
    others = (name for name in headers if name not in names)
    if not are_numbers(values).any() or are_numbers(others).any():  # so it is a table's header
        return None
    return Table(source, names.assign(source, headers, data), [1], "\t", known=names)


def _from_json(text: str, source: str, names: Names, prepare: Prepare) -> Table:
    try:
        content = json.loads(text, object_pairs_hook=lambda pairs: prepare(_unique(pairs)))
        rows = [_flat(one) for one in (content if isinstance(content, list) else [content])]
    except InputError as error:
        raise InputError(f"{source} {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}. Correct it.") from None
    headers = list(dict.fromkeys(name for row in rows for name in row))
    data = [from_values(row.get(name) for row in rows) for name in headers]
    return Table(source, names.assign(source, headers, data), range(1, len(rows) + 1), known=names)


def _flat(record: Any) -> dict[str, Any]:
    """A group, such as "inputs", gives its own entries."""
    if not isinstance(record, Mapping):
        raise InputError(f"lists {record!r:.40}. Give an object for each run.")
    groups = (_flat(one) if isinstance(one, Mapping) else {k: one} for k, one in record.items())
    return _unique(pair for group in groups for pair in group.items())


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise InputError(f'has "{name}" twice. Rename or remove one of them.')
        found[name] = value
    return found

"""The two ways in which nroy declines a request, and the phrases that its messages share."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any


class NroyError(Exception):
    """A failure whose message names the place, the cause and the remedy."""

    exit_code = 1
    study: Any = None
    """From `nroy.match`: the study, with the runs that were made before the failure."""


class InputError(NroyError, ValueError):
    """A file, a setting or an argument is wrong. Nothing has been changed."""

    exit_code = 2


class StateError(NroyError):
    """The request is sound, but the study cannot answer it as it stands."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not among the known ones."""
    names = list(known)
    by_folded = {other.casefold(): other for other in names}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[close[0]]}"?'
    return f"Use one of: {listing(names, most=12)}." if names else "There are none to choose from."


def listing(names: Iterable[object], most: int = 6) -> str:
    """Names for a message, cut short where there are many."""
    words = [str(name) for name in names]
    shown = ", ".join(words[:most])
    return shown if len(words) <= most else f"{shown} and {len(words) - most} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spelled(values: Mapping[str, Any]) -> str:
    """Settings for a message, such as "a = 0.5, b = high"."""
    pairs = (f"{k} = {v:g}" if isinstance(v, float) else f"{k} = {v}" for k, v in values.items())
    return listing(pairs, most=12)

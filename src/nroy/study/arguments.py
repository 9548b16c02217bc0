"""Checks of the arguments that several verbs take."""

from collections.abc import Iterable
from numbers import Integral
from os import PathLike
from pathlib import Path

from nroy.errors import InputError
from nroy.interface import option


def as_names(given: str | Iterable[str] | None) -> list[str]:
    """One name stands for a list of one."""
    if given is None:
        return []
    return [given] if isinstance(given, str) else list(given)


def optional_path(given: str | PathLike[str] | None) -> Path | None:
    return None if given is None else Path(given).expanduser()


def require_count(count: object, most: int, name: str = "n") -> None:
    if not isinstance(count, Integral) or not 1 <= int(count) <= most:
        raise InputError(f"{option(name)} is {count}. Give a whole number from 1 to {most:,}.")


def require_budget(budget: float) -> None:
    if not 0 < budget < float("inf"):
        raise InputError(f"{option('budget')} is {budget:g}. Give a positive cost.")

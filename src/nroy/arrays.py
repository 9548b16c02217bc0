"""The types that the packages pass to each other."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Rng: TypeAlias = np.random.Generator
Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with what is being done, how much is finished, and how much there is in all."""

_T = TypeVar("_T")
_U = TypeVar("_U")


class Map(Protocol):
    """Like the built-in `map`, in order, but free to work in parallel."""

    def __call__(self, function: Callable[[_T], _U], items: Iterable[_T], /) -> Iterable[_U]: ...


def silent(task: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""


def evenly(count: int, most: int) -> Array:
    """At most `most` of `count` rows, evenly spaced from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def row_groups(rows: Array) -> tuple[Array, Array]:
    """The first of each set of equal rows, in their own order, and each row's set."""
    order = np.lexsort(rows.T)
    starts = np.ones(len(rows), bool)
    starts[1:] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    leaders = np.empty(len(rows), int)
    leaders[order] = order[starts][starts.cumsum() - 1]
    first, group = np.unique(leaders, return_inverse=True)
    return first, group

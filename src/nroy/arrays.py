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

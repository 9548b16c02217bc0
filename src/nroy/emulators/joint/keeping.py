"""Answers that are kept, for questions that hold arrays."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from nroy.arrays import Array

_ROOM = 400_000_000  # bytes


class Kept:
    """The first answers stay. Questions come round in turn, so no later one is worth more."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, list[Array]] = {}
        self._size = 0

    def get(self, question: tuple[Any, ...], compute: Callable[[], list[Array]]) -> list[Array]:
        """The caller must not change the answer."""
        if (answer := self._answers.get(key := _key(question))) is None:
            answer = compute()
            if self._size < _ROOM:
                self._answers[key] = answer
                self._size += sum(part.nbytes for part in answer)
        return answer


def _key(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return tuple(map(_key, value)) if isinstance(value, tuple) else value

"""Compilation by numba. Compiled code releases the GIL, so threads can share it."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

_P = ParamSpec("_P")
_R = TypeVar("_R")


def compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile once per installation. Sums are not reordered, which the exponential relies on."""
    flags = {"contract", "nnan", "ninf", "nsz"}
    jit = numba.njit(nogil=True, cache=True, fastmath=flags, error_model="numpy")
    return cast(Callable[_P, _R], jit(function))

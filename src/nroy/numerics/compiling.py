"""Compilation by numba. Compiled code releases the GIL, so threads can share it."""

from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

import numba

_P = ParamSpec("_P")
_R = TypeVar("_R")


def compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile once per installation. Sums are not reordered, which the exponential relies on."""
    flags = {"contract", "nnan", "ninf", "nsz"}
    kernel = numba.njit(nogil=True, fastmath=flags, error_model="numpy")(function)
    # With no folder to write to, each process compiles for itself. With numba turned off, there
    # is nothing to keep.
    with suppress(RuntimeError, AttributeError):
        kernel.enable_caching()
    return cast(Callable[_P, _R], kernel)

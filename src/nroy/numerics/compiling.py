"""Compilation by numba. Compiled code releases the GIL, so threads can share it."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.extending import is_jitted

_P = ParamSpec("_P")
_R = TypeVar("_R")
_CHECKSUMS: dict[str, int] = {}  # by module


def compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile once per installation. Sums are not reordered, which the exponential relies on."""
    # numba keeps machine code under the function's name, and notices edits only to its own file.
    name = function.__qualname__
    function.__qualname__ += f"_{_checksum(function.__globals__):08x}"
    flags = {"contract", "nnan", "ninf", "nsz"}
    kernel = numba.njit(nogil=True, fastmath=flags, error_model="numpy")(function)
    # With no folder to write to, each process compiles for itself. With numba turned off, there
    # is nothing to keep.
    with suppress(RuntimeError, AttributeError):
        kernel.enable_caching()
    function.__qualname__ = name
    return cast(Callable[_P, _R], kernel)


def _checksum(module: dict[str, Any]) -> int:
    """Of a module's source, and that of every module whose compiled functions it imports."""
    if (name := module["__name__"]) not in _CHECKSUMS:
        imported = sorted({value.__module__ for value in module.values() if is_jitted(value)})
        below = sum(_CHECKSUMS.get(other, 0) for other in imported)
        _CHECKSUMS[name] = zlib.crc32(Path(module["__file__"]).read_bytes(), below % 2**32)
    return _CHECKSUMS[name]

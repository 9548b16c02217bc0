"""What a function given in Python consists of: its code, and the user's own things that it uses.

It is read from the compiled code, since the text of a notebook's cell may be gone.
"""

import dis
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_DEEPEST = 6
_LAYOUT = ("NOP", "EXTENDED_ARG", "PUSH_NULL")  # which depend on how the lines are broken
Used = list[tuple[str, Any]]


def function_parts(function: Callable[..., Any]) -> dict[str, str]:
    """A digest of the function, and of each variable that it reads, by the variable's name."""
    parts: dict[str, str] = {}
    used: Used = [("", function)]
    seen = set()
    for name, value in used:
        if (name, id(value)) not in seen:
            seen.add((name, id(value)))
            label = f"the variable {name}" if name else "the simulator's function"
            text = repr([parts.get(label), _described(value, used, _DEEPEST)])
            parts[label] = sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
    return parts


def _described(value: Any, used: Used, depth: int) -> Any:
    """Plain values that are the same in any session. What it refers to by name joins `used`."""
    inner = partial(_described, used=used, depth=depth - 1)
    if value is None or isinstance(value, int | float | complex | str | bytes | range | slice):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.DataFrame):
        array = np.asarray(value)
        if array.dtype.hasobject:
            return inner(array.tolist())
        return array.shape, sha256(array.tobytes()).hexdigest()
    if depth <= 0:
        return None
    if isinstance(value, dict):
        return [(inner(key), inner(entry)) for key, entry in list(value.items())]
    if isinstance(value, list | tuple):
        return [inner(entry) for entry in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(inner(entry)) for entry in value)
    if isinstance(value, partial):
        return [inner(value.func), inner(value.args), inner(value.keywords)]
    if isinstance(value, MethodType):
        return [inner(value.__func__), inner(value.__self__)]
    if isinstance(value, CodeType):
        return [(operation, inner(argument)) for operation, argument in _steps(value)]
    return _described_object(value, used, inner)


def _steps(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Each operation, with its constant, its name, or the number of the step that it jumps to."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _LAYOUT]
    offsets = [step.offset for step in steps]
    for step in steps:
        argument = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if step.opcode in dis.hasjrel:
            argument = bisect_left(offsets, step.argval)
        yield step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument


def _described_object(value: Any, used: Used, inner: Callable[[Any], Any]) -> Any:
    if isinstance(value, FunctionType) and _is_users(value.__globals__.get("__name__")):
        used += _variables(value)
        return [inner(value.__code__), inner(value.__defaults__), inner(value.__kwdefaults__)]
    if isinstance(value, type) and _is_users(value.__module__):
        members = vars(value).items()
        used += [(k, getattr(v, "__func__", v)) for k, v in members if k[:2] != "__" or callable(v)]
        return [inner(base) for base in value.__bases__]
    attributes: Mapping[str, Any] = getattr(value, "__dict__", {})
    if "__wrapped__" in attributes:  # as by numba, or by a cache
        return inner(attributes["__wrapped__"])
    if not isinstance(value, type) and _is_users(type(value).__module__):
        used += attributes.items()
        return inner(type(value))
    named = isinstance(value, type | ModuleType) or callable(value)
    return str(getattr(value, "__name__", "")) if named else type(value).__name__


def _variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Those of its module and of its closure, and what it takes from the user's other modules."""
    names = list(dict.fromkeys(_names(function.__code__)))
    loaded, module = _names(function.__code__, "LOAD_GLOBAL"), function.__globals__
    found = {name: module[name] for name in loaded if name in module}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            found[name] = cell.cell_contents
    for name, value in found.items():
        yield name, value
        if isinstance(value, ModuleType) and _is_users(value.__name__):
            yield from ((f"{name}.{k}", vars(value)[k]) for k in names if k in vars(value))


def _names(code: CodeType, operation: str = "LOAD_") -> Iterator[str]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _names(step.argval, operation)
        elif step.opcode in dis.hasname and step.opname.startswith(operation):
            yield step.argval


def _is_users(module: str | None) -> bool:
    """Whether it is a notebook, a script or a module that is neither Python's nor installed."""
    package = (module or "").partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package not in sys.stdlib_module_names and package != "nroy" and "-packages" not in file

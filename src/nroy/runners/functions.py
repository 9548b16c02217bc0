"""Finds the user's Python function."""

import base64
import hashlib
import importlib
import pickle
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from nroy.errors import InputError, suggestion
from nroy.runners.processes import without_forks


def load_function(reference: str, study: Path) -> Callable[..., Any]:
    """The function "model.py:name", in a file relative to `study`, or "package.module:name"."""
    return load_with_module(reference, study)[0]


def load_with_module(reference: str, study: Path) -> tuple[Callable[..., Any], ModuleType]:
    """The function, and its module, which may import its neighbours as a script would."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f'"{reference}" names no function. Write it as "model.py:simulate".')
    file = locate_file(reference, study)
    if (neighbours := str(file.parent if file else study.absolute())) not in sys.path:
        sys.path.insert(0, neighbours)
    try:
        with without_forks():
            module = _import_file(file) if file else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        raise InputError(
            f"{where}{''.join(lines[-1:])} cannot be loaded: {type(error).__name__}: {error}. "
            "Correct it, or install what it needs."
        ) from error
    function = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise InputError(f'{where} has no function "{name}". {suggestion(name, known)}')
    return function, module


def pickled(function: Callable[..., Any]) -> str:
    """A function that no file holds, such as a notebook's, as text for this batch's workers."""
    import cloudpickle

    try:
        return base64.b64encode(cloudpickle.dumps(function)).decode()
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"The simulator cannot be sent to another process: {error}. Put it in a file, and "
            'name it as "model.py:simulate".'
        ) from None


def unpickled(text: str) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = pickle.loads(base64.b64decode(text))
    except Exception as error:
        raise InputError(
            f"A worker cannot load the simulator: {type(error).__name__}: {error}. "
            "Install what it needs where the workers run."
        ) from error
    return function


def locate_file(reference: str, study: Path) -> Path | None:
    """The file that `reference` names, or None if it names a module."""
    where = reference.rpartition(":")[0]
    if not where.endswith(".py"):
        return None
    if not (file := (study / where).absolute()).is_file():
        raise InputError(f"{file} does not exist. Create it, or correct the path in study.toml.")
    return file


def file_hash(path: Path) -> str:
    """The SHA-256 of a file, or "" if it may be run but not read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _import_file(file: Path) -> ModuleType:
    """Compiled from source: cached bytecode misses an edit made within the same second."""
    taken = sys.modules.get(file.stem)
    free = taken is None or getattr(taken, "__file__", None) == str(file)
    module = ModuleType(file.stem if free else f"{file.stem}_{file_hash(file)[:8]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module

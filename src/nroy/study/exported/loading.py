"""`nroy.load`."""

from collections.abc import Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path

from nroy.emulators.model_file import damaged, read_model
from nroy.emulators.protocol import GroupEmulator
from nroy.errors import InputError, NroyError
from nroy.study.exported.model import Model
from nroy.study.functions import Function


def load(
    path: str | PathLike[str],
    functions: Mapping[str, Function] | None = None,
    emulator: type[GroupEmulator] | None = None,
) -> Model:
    """Read what `export` or `Emulator.save` wrote. Nothing in the file is ever run.

    Parameters
    ----------
    path : path
        The file.
    functions : dict, optional
        By name, the study's own functions: constraints, and any basis or mean of an output. Each
        is checked against values in the file. Only what needs a function is refused without it.
    emulator : subclass of GroupEmulator, optional
        The study's kind of emulator, if it was not one of nroy's own.
    """
    file = Path(path).expanduser()
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(
            f"{file} cannot be read: {error.strerror or error}. Name an exported model's file."
        ) from None
    return _built(content, str(file), tuple((functions or {}).items()), emulator)


def _built(
    content: bytes,
    place: str,
    functions: tuple[tuple[str, Function], ...],
    emulator: type[GroupEmulator] | None,
) -> Model:
    from nroy.study.exported.of_emulator import EmulatorModel
    from nroy.study.exported.of_study import StudyModel
    from nroy.study.loading import KINDS

    kind, record = read_model(content, place)
    kinds = KINDS if emulator is None else (emulator, *KINDS)
    try:
        model = (
            EmulatorModel(record)
            if kind == "emulator"
            else StudyModel(record, dict(functions), kinds)
        )
    except NroyError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(place, repr(error)) from None
    model._rebuild = _unpickled, (content, place, functions, emulator)
    return model


@lru_cache(maxsize=4)
def _remembered(*arguments: object) -> Model:
    return _built(*arguments)  # type: ignore[arg-type]


def _unpickled(content: bytes, place: str, *given: object) -> Model:
    """A pool sends the model with every task, so each worker builds it only once."""
    try:
        hash(given)
    except TypeError:
        return _remembered.__wrapped__(content, place, *given)
    return _remembered(content, place, *given)

"""`init`: a commented study.toml from tables, or from the same things given in Python."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from nroy.errors import InputError, counted, listing
from nroy.problem.inputs import Space
from nroy.problem.observations import COLUMNS, read_observations
from nroy.problem.settings import FORMAT, Settings, check_names, parse_settings
from nroy.storage.folder import Folder
from nroy.storage.statement import read_problem
from nroy.tables import TableSource, read_table, write_table
from nroy.workflows import declarations as declared
from nroy.workflows.console import Console
from nroy.workflows.workspace import UserFunctions

_OBSERVATIONS = "observations.csv"
_COMMENTS = {
    "inputs": 'A range with an optional scale = "log", or choices.',
    "levels": "Cheapest first. A cost is needed for budgets; size and link are optional.",
    "outputs": 'Optional keys include transform = "log", and curve and x.',
    "observations": "Columns: output, and then value and sd, or min and max.",
}
_EXAMPLES = {
    "observations": '# [observations]\n# file = "observations.csv"\n',
    "discrepancy": (
        "# How far even the best input may be from reality. With none, the simulator is taken to\n"
        '# be perfect.\n# [[discrepancy]]\n# name = "structure"\n# kind = "independent"\n'
        "# sd = 0.05\n"
    ),
    "simulator": (
        "# For `nroy run` and `nroy match`. Without it, store runs with `nroy add`.\n"
        '# [simulator]\n# python = "model.py:simulate"\n'
    ),
}


def create(
    path: Path,
    console: Console,
    inputs: declared.Inputs,
    outputs: declared.Outputs = None,
    observations: TableSource | None = None,
    levels: declared.Levels | None = None,
    **sections: Any,
) -> None:
    """`sections` are further keys of study.toml. Nothing is written unless all of it is valid."""
    folder, notes = Folder(path), list[str]()
    if folder.settings_file.exists() or path.is_file():
        cause = "is a file" if path.is_file() else "already holds a study"
        raise InputError(f"{path} {cause}. Name another folder.")
    document = _plain(
        {
            "format": FORMAT,
            "seed": 1,
            "inputs": declared.declare_inputs(inputs, notes),
            "levels": declared.declare_levels(levels) if levels else None,
            "outputs": declared.declare_outputs(outputs, notes),
            "observations": None if observations is None else {"file": _OBSERVATIONS},
            **sections,
        }
    )
    settings = parse_settings(document, "The new study")
    check_names(settings.inputs, settings.outputs, "The new study")

    with TemporaryDirectory() as scratch:
        draft = Folder(Path(scratch))
        draft.settings_file.write_bytes(_as_toml(document).encode())
        names, named = [draft.settings_file.name], set(settings.outputs)
        if observations is not None:
            named |= _copy_observations(observations, settings, draft.path / _OBSERVATIONS, notes)
            if not _is_in_place(observations, path / _OBSERVATIONS):
                names.insert(0, _OBSERVATIONS)  # study.toml comes last: it makes the folder a study
        if not any(statement.file for statement in settings.discrepancy):
            read_problem(draft, UserFunctions(path))
        for name in names:
            folder.write(name, (draft.path / name).read_bytes())
    sizes = f"{counted(len(settings.inputs), 'input')} and {counted(len(named), 'output')}"
    console.say("\n  ".join([f"Wrote {folder.settings_file}, with {sizes}.", *notes]))


def _copy_observations(
    source: TableSource, settings: Settings, target: Path, notes: list[str]
) -> set[str]:
    """The outputs that are observed."""
    space = Space(settings.inputs)
    known = [*COLUMNS, *space.controls]
    table = read_table(source, known, "the observations")
    observed = read_observations(table, space).outputs
    declared.note_ignored(table, known, notes)
    if settings.outputs and (others := [k for k in observed if k not in settings.outputs]):
        notes.append(f"{table.source}: also taken as outputs, being observed: {listing(others)}.")
    write_table(pd.DataFrame({name: table.text(name) for name in table.columns}), target)
    return set(observed)


def _is_in_place(source: TableSource, target: Path) -> bool:
    """A file that is already in the folder is never overwritten."""
    if target.exists() and not (isinstance(source, str | PathLike) and target.samefile(source)):
        raise InputError(f"{target} exists, and is not the file given. Move it, or give that one.")
    return target.exists()


def _plain(value: Any) -> Any:
    """With only the types that TOML has. A key whose value is None is left out."""
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items() if entry is not None}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_plain(entry) for entry in value]
    if isinstance(value, PathLike):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def _inline(value: Any) -> Any:
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({key: _inline(entry) for key, entry in value.items()})
        return table
    return [_inline(entry) for entry in value] if isinstance(value, list) else value


def _as_toml(document: Mapping[str, Any]) -> str:
    def lines(table: Mapping[str, Any]) -> str:
        pairs = ((tomlkit.key(k), tomlkit.item(_inline(v))) for k, v in table.items())
        return "".join(f"{key.as_string()} = {value.as_string()}\n" for key, value in pairs)

    scalars = {k: v for k, v in document.items() if not isinstance(v, Mapping | list)}
    parts = [f"# An nroy study. Paths are relative to this folder.\n{lines(scalars)}"]
    for key, value in document.items():
        comment = f"# {_COMMENTS[key]}\n" if key in _COMMENTS else ""
        if isinstance(value, Mapping):
            parts.append(f"{comment}[{key}]\n{lines(value)}")
        elif key not in scalars:
            parts.append(comment + "\n".join(f"[[{key}]]\n{lines(entry)}" for entry in value))
    return "\n".join([*parts, *(text for key, text in _EXAMPLES.items() if key not in document)])

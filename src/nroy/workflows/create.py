"""`init`: a commented study.toml from tables, or from the same things given in Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tomlkit

from nroy.errors import InputError, listing
from nroy.problem.inputs import Space
from nroy.problem.observations import COLUMNS, read_observations
from nroy.problem.settings import FORMAT, parse_settings
from nroy.storage.folder import Folder
from nroy.storage.statement import read_problem
from nroy.tables import Table, TableSource, read_table, write_table
from nroy.workflows.console import Console
from nroy.workflows.workspace import UserFunctions

_INPUT_COLUMNS = (
    "name",
    "min",
    "max",
    "scale",
    "choices",
    "ordered",
    "role",
    "observed_at",
    "default",
)
_OUTPUT_COLUMNS = ("name", "curve", "x", "transform", "description")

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
        '# be perfect.\n# [[discrepancy]]\n# name = "structure"\n# kind = "independent"\n# sd = 0.05\n'
    ),
    "simulator": (
        "# For `nroy run` and `nroy match`. Without it, store runs with `nroy add`.\n"
        '# [simulator]\n# python = "model.py:simulate"\n'
    ),
}


def create(
    path: Path,
    console: Console,
    inputs: TableSource | Mapping[str, Any],
    outputs: TableSource | Mapping[str, Any] | Sequence[str] | None = None,
    observations: TableSource | None = None,
    levels: str | Mapping[str, float | None] | Sequence[Any] | None = None,
    **sections: Any,
) -> None:
    """`sections` are further keys of study.toml. Nothing is written unless all of it is valid."""
    folder, notes = Folder(path), list[str]()
    if folder.settings_file.exists() or path.is_file():
        raise InputError(f"{path} already holds a study, or is a file. Name another folder.")
    document: dict[str, Any] = {"format": FORMAT, "seed": sections.pop("seed", 1)}
    document["inputs"] = _inputs(inputs, notes)
    if levels:
        document["levels"] = _levels(levels)
    document["outputs"] = _outputs(outputs, notes)
    source = "the study" if isinstance(inputs, Mapping) else _name(inputs)
    space = Space(parse_settings({"format": FORMAT, "inputs": document["inputs"]}, source).inputs)
    if observations is not None:
        document["observations"] = {"file": "observations.csv"}
    document |= sections
    parse_settings(document)

    files = {}
    with TemporaryDirectory() as scratch:
        if observations is not None:
            table = read_table(observations, [*COLUMNS, *space.controls], "the observations")
            read_observations(table, space)
            _note_ignored(table, [*COLUMNS, *space.controls], notes)
            write_table(table.frame(), Path(scratch, "observations.csv"))
            files["observations.csv"] = Path(scratch, "observations.csv").read_bytes()
            _spare(path / "observations.csv", observations, files)
        files["study.toml"] = _as_toml(document).encode()
        if not any("file" in entry for entry in document.get("discrepancy", ())):
            Path(scratch, "study.toml").write_bytes(files["study.toml"])
            read_problem(Folder(Path(scratch)), UserFunctions(path))
    for name, content in files.items():
        folder.write(name, content)
    console.say("\n  ".join([f"Wrote {folder.settings_file}.", *notes]))


def _spare(target: Path, source: TableSource, files: dict[str, bytes]) -> None:
    """Never overwrite a file that is already in the folder."""
    if not target.exists():
        return
    if not (isinstance(source, str | Path) and target.samefile(source)):
        raise InputError(f"{target} exists, and is not the file given. Move it, or give that one.")
    del files[target.name]


def _name(source: TableSource) -> str:
    return Path(source).name if isinstance(source, str | Path) else "the inputs"


def _note_ignored(table: Table, known: Sequence[str], notes: list[str]) -> None:
    if ignored := [name for name in table.columns if name not in known]:
        notes.append(f"{table.source}: ignored the columns {listing(ignored, most=50)}.")


def _value(text: str) -> int | float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    return text if not np.isfinite(number) else int(number) if number.is_integer() else number


def _entries(
    table: Table, columns: Sequence[str], numeric: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Each row's filled cells, by its name."""
    table.require(["name"])
    cells: dict[str, list[Any]] = {
        key: table.numbers(key, missing=True).tolist() if key in numeric else table.text(key)
        for key in columns[1:]
        if key in table
    }
    entries: dict[str, dict[str, Any]] = {}
    for row, name in enumerate(table.text("name")):
        if not name or name in entries:
            raise InputError(
                f'{table.place(row)}: the name "{name}" is empty or repeated. Change it.'
            )
        entries[name] = {k: v[row] for k, v in cells.items() if v[row] != "" and v[row] == v[row]}
    return entries


def _inputs(source: TableSource | Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return {
            name: dict(zip(("min", "max"), spec, strict=False))
            if isinstance(spec, tuple | list)
            else spec
            for name, spec in source.items()
        }
    table = read_table(source, _INPUT_COLUMNS, "the inputs")
    _note_ignored(table, _INPUT_COLUMNS, notes)
    entries = _entries(table, _INPUT_COLUMNS, ("min", "max"))
    for entry in entries.values():
        scale = entry.pop("scale", "").lower()
        if scale not in ("", "linear", "categorical"):
            entry["scale"] = scale
        if scale == "categorical" and "choices" not in entry and {"min", "max"} <= entry.keys():
            entry["choices"] = "|".join(map(str, range(int(entry["min"]), int(entry["max"]) + 1)))
        if "choices" in entry:
            entry["choices"] = [_value(choice.strip()) for choice in entry["choices"].split("|")]
            stepped = entry.pop("ordered", str(scale in ("linear", "log"))).lower() in (
                "true",
                "1",
                "yes",
            )
            entry |= {"ordered": True} if stepped else {}
            entry.pop("min", None), entry.pop("max", None)
        entry |= {key: _value(entry[key]) for key in ("default", "observed_at") if key in entry}
    return entries


def _outputs(
    source: TableSource | Mapping[str, Any] | Sequence[str] | None, notes: list[str]
) -> Any:
    if source is None or isinstance(source, Mapping):
        return dict(source or {})
    if isinstance(source, Sequence) and not isinstance(source, str):
        return {name: {} for name in source}
    table = read_table(source, _OUTPUT_COLUMNS, "the outputs")
    _note_ignored(table, _OUTPUT_COLUMNS, notes)
    entries = _entries(table, _OUTPUT_COLUMNS, ("x",))
    for name, entry in entries.items():
        if "x" in entry and "curve" not in entry:  # smf_0 and smf_1 lie on the curve smf
            entries[name] = {"curve": name.rstrip("0123456789.").rstrip("_- ") or "curve", **entry}
    return entries


def _levels(source: str | Mapping[str, float | None] | Sequence[Any]) -> list[dict[str, Any]]:
    if isinstance(source, Mapping):
        return [
            {"name": k} | ({} if cost is None else {"cost": cost}) for k, cost in source.items()
        ]
    if not isinstance(source, str):
        return [{"name": level} if isinstance(level, str) else dict(level) for level in source]
    levels: list[dict[str, Any]] = []
    for part in source.split(","):
        name, _, cost = (text.strip() for text in part.partition("="))
        if not name or (cost and isinstance(_value(cost), str)):
            raise InputError(f'--levels: "{part}" is unclear. Write it as low=0.125,high=1.')
        levels.append({"name": name} | ({"cost": _value(cost)} if cost else {}))
    return levels


def _inline(value: Any) -> Any:
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({key: _inline(entry) for key, entry in value.items()})
        return table
    if isinstance(value, list | tuple):
        return [_inline(entry) for entry in value]
    return value.item() if isinstance(value, np.generic) else value


def _as_toml(document: Mapping[str, Any]) -> str:
    def lines(table: Mapping[str, Any]) -> str:
        pairs = ((tomlkit.key(k), tomlkit.item(_inline(v))) for k, v in table.items())
        return "".join(f"{key.as_string()} = {value.as_string()}\n" for key, value in pairs)

    scalars = {k: v for k, v in document.items() if not isinstance(v, Mapping | list | tuple)}
    parts = [f"# An nroy study. Paths are relative to this folder.\n{lines(scalars)}"]
    for key, value in document.items():
        comment = f"# {_COMMENTS[key]}\n" if key in _COMMENTS else ""
        if isinstance(value, Mapping):
            parts.append(f"{comment}[{key}]\n{lines(value)}")
        elif key not in scalars:
            parts.append(comment + "\n".join(f"[[{key}]]\n{lines(entry)}" for entry in value))
    return "\n".join([*parts, *(text for key, text in _EXAMPLES.items() if key not in document)])

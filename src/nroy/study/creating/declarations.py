"""The inputs, outputs and levels that `init` is given, as the sections of study.toml."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from nroy.errors import InputError, listing
from nroy.interface import option
from nroy.problem.input_spec import Input
from nroy.problem.outputs import Output
from nroy.problem.settings import MOST_CHOICES, MOST_INPUTS, MOST_OUTPUTS
from nroy.problem.validation_errors import validated
from nroy.tables import Table, TableSource, read_table
from nroy.tables.asides import without_summaries

Inputs: TypeAlias = TableSource | Mapping[str, Any]
Outputs: TypeAlias = TableSource | Mapping[str, Any] | Sequence[str] | None
Levels: TypeAlias = str | Mapping[str, float | None] | Sequence[Any]

_INPUT_COLUMNS = (
    *("name", "min", "max", "scale", "choices"),
    *("ordered", "role", "observed_at", "default", "prior"),
    *("integer", "levels", "label", "unit"),
)
_OUTPUT_COLUMNS = ("name", "curve", "x", "transform", "description", "label", "unit", "x_label")
_NUMBERS, _KEYWORDS = ("min", "max", "x"), ("scale", "ordered", "integer", "role", "transform")


def declare_inputs(source: Inputs, notes: list[str]) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return {name: _range(name, spec) for name, spec in source.items()}
    table = read_table(source, _INPUT_COLUMNS, "the inputs", MOST_INPUTS)
    table.require(["name"] if "choices" in table else ["name", "min", "max"])
    table, inputs = without_summaries(table, ("min", "max"), names="name"), {}
    for place, name, entry in _entries(table, _INPUT_COLUMNS, notes):
        inputs[name] = _input(place, entry)
        validated(Input, inputs[name], place)
    return inputs


def _range(name: str, spec: Any) -> Any:
    if isinstance(spec, Mapping | str) or not hasattr(spec, "__len__"):
        return spec
    if len(spec) != 2:
        raise InputError(
            f'The input {name} is {spec!r:.60}. Give (min, max), or a dict such as {{"min": 1, '
            '"max": 9, "scale": "log"} or {"choices": [1, 2, 3]}.'
        )
    return dict(zip(("min", "max"), spec, strict=True))


def _input(place: str, entry: dict[str, Any]) -> dict[str, Any]:
    """Choices on a linear or log scale are steps; other choices have no order."""
    scale = entry.pop("scale", "")
    entry |= {} if scale in ("", "linear", "categorical") else {"scale": scale}
    entry |= {key: _value(entry[key]) for key in ("default", "observed_at") if key in entry}
    if scale == "categorical" or "choices" in entry:
        entry["choices"] = _choices(place, entry)
        entry.setdefault("ordered", "true" if scale in ("linear", "log") else "false")
        entry = {key: value for key, value in entry.items() if key not in ("min", "max")}
    for key in ("ordered", "integer"):
        if (word := entry.pop(key, "no")) not in ("false", "no", "0"):
            entry[key] = word in ("true", "yes", "1") or word
    if "levels" in entry:
        entry["levels"] = [level.strip() for level in entry["levels"].split("|")]
    return entry


def _choices(place: str, entry: Mapping[str, Any]) -> list[Any]:
    if "|" in entry.get("choices", ""):
        parts = (part.strip() for part in entry["choices"].split("|"))
        return [_value(re.sub(r"^(-?\d+),(\d{1,2})$", r"\1.\2", part)) for part in parts]
    low, high = entry.get("min", math.nan), entry.get("max", math.nan)
    if "choices" in entry or not (0 < high - low < MOST_CHOICES and low % 1 == high % 1 == 0):
        raise InputError(f"{place}: its choices are unclear. List them under choices, as 1|2|3.")
    return list(range(int(low), int(high) + 1))


def declare_outputs(source: Outputs, notes: list[str]) -> dict[str, Any]:
    if isinstance(source, Sequence) and not isinstance(source, str):
        source = {name: {} for name in source}
    if source is None or isinstance(source, Mapping):
        if patterns := [name for name in source or () if str(name).endswith("*")]:
            name = patterns[0]
            stem = name.rstrip("*_") or "y"
            raise InputError(
                f'The output "{name}" looks like a pattern, but outputs are named one by one. For '
                f'values along an x, declare a curve: curves={{"{stem}": {{"x": [...]}}}}.'
            )
        return dict(source or {})
    table, outputs = read_table(source, _OUTPUT_COLUMNS, "the outputs", MOST_OUTPUTS), {}
    table = without_summaries(table, ["x"], names="name")
    for place, name, entry in _entries(table, _OUTPUT_COLUMNS, notes):
        if "x" in entry:  # smf_0 and smf_1 lie on the curve smf
            entry = {"curve": name.rstrip("0123456789.").rstrip("_- ") or "curve"} | entry
        validated(Output, entry, place)
        outputs[name] = entry
    return outputs


def declare_levels(source: Levels) -> list[dict[str, Any]]:
    if isinstance(source, Mapping):
        return [{"name": name, "cost": cost} for name, cost in source.items()]
    if not isinstance(source, str):
        return [{"name": level} if isinstance(level, str) else dict(level) for level in source]
    levels: list[dict[str, Any]] = []
    for part in source.split(","):
        name, _, cost = (text.strip() for text in part.partition("="))
        decimal_comma = name.isdecimal() and not cost and "=" in source
        if not name or decimal_comma or (cost and isinstance(_value(cost), str)):
            raise InputError(
                f'{option("levels")}: "{part}" is unclear. Write it as low=0.125,high=1.'
            )
        levels.append({"name": name, "cost": _value(cost) if cost else None})
    return levels


def note_ignored(table: Table, known: Sequence[str], notes: list[str]) -> None:
    notes += table.notes
    if ignored := [name for name in table.columns if name not in known]:
        columns = "column" if len(ignored) == 1 else "columns"
        notes.append(f"{table.source}: ignored the {columns} {listing(ignored, len(ignored))}.")


def _entries(
    table: Table, columns: Sequence[str], notes: list[str]
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each row's place, name and filled cells."""
    names, cells = table.text("name"), dict[str, list[Any]]()
    if not names:
        raise InputError(f"{table.source} has a header but no rows. Add one for each name.")
    note_ignored(table, columns, notes)
    for key in (key for key in columns[1:] if key in table):
        if key in _NUMBERS:
            cells[key] = table.numbers(key, missing=True).tolist()
        else:
            texts = ("" if text in ("NA", "NaN", "nan") else text for text in table.text(key))
            cells[key] = [text.lower() if key in _KEYWORDS else text for text in texts]
    first = {name: row for row, name in reversed(list(enumerate(names)))}
    for row, name in enumerate(names):
        if not name or first[name] != row:
            cause = f'the name "{name}" is used twice' if name else "the name is empty"
            raise InputError(f"{table.place(row)}: {cause}. Correct it.")
        filled = {k: v[row] for k, v in cells.items() if v[row] != "" and v[row] == v[row]}
        yield f"{table.place(row)}, {name}", name, filled


def _value(text: str) -> int | float | str:
    """A number, unless the text would not survive as one: "007" and "1_2" stay text."""
    if not re.fullmatch(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?", text):
        return text
    return int(number) if (number := float(text)).is_integer() and abs(number) < 1e15 else number

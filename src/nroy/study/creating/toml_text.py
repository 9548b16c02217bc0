"""A study's statement as a commented study.toml."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import tomlkit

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


def toml_values(value: Any) -> Any:
    """With only the types that TOML has. A key whose value is None is left out."""
    if isinstance(value, Mapping):
        return {str(key): toml_values(entry) for key, entry in value.items() if entry is not None}
    if isinstance(value, list | tuple | range):
        return [toml_values(entry) for entry in value]
    if hasattr(value, "tolist"):  # as have the arrays and numbers of NumPy and pandas
        return toml_values(value.tolist())
    return str(value) if isinstance(value, PathLike) else value


def _inline(value: Any) -> Any:
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({key: _inline(entry) for key, entry in value.items()})
        return table
    return [_inline(entry) for entry in value] if isinstance(value, list) else value


def as_toml(document: Mapping[str, Any]) -> str:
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

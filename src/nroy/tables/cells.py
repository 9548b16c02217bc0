"""A column's cells, and the ways in which people spell numbers in them."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nroy.arrays import Array

Cells: TypeAlias = Any
"""An Arrow array of stripped strings, or a NumPy array where the source holds true numbers."""

_MISSING = pa.array(["", "na", "n/a", "#n/a", "<na>", "null", "none"])
_PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_DECIMAL_COMMA = r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d+)?$"
_GROUPED_BY_COMMAS = r"^[+-]?[1-9]\d{0,2}((,\d{3})+\.\d*|(,\d{3}){2,})$"
_GROUPED_BY_SPACES = "^[+-]?[1-9]\\d{0,2}([ \u00a0\u2009\u202f'\u2019]\\d{3})+([.,]\\d+)?$"
_AMBIGUOUS_COMMA = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_AMBIGUOUS_POINT = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_COMMENT = re.compile(r"'*\s*#")
_ESCAPED = r"^'('*\s*[=+\-@#])"


def as_text(value: object) -> str:
    """A cell of a workbook or a DataFrame, as it would be typed."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")
    return str(value)


def from_values(values: Iterable[object]) -> Cells:
    """Cells from values of mixed types."""
    return pa.array([as_text(value) for value in values], pa.string())


def to_text(cells: Cells) -> list[str]:
    """Each cell as it would be typed."""
    if isinstance(cells, np.ndarray):
        return [as_text(value) for value in cells.tolist()]
    return list(cells.to_pylist())


def escape(text: str, first: bool = False) -> str:
    """Text for a CSV file, with an apostrophe before what a spreadsheet would run as a formula.

    In the `first` column, what would be read as a comment gets one too.
    """
    formula = _FORMULA.match(text) and not re.match(_PLAIN, text)
    return f"'{text}" if formula or (first and _COMMENT.match(text)) else text


def unescape(cells: Cells) -> Cells:
    """The inverse of `escape`."""
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, _ESCAPED, r"\1")


def shows_decimal_commas(cells: Cells, *, usual: bool) -> bool:
    """Whether a cell has a decimal comma. "1,234" counts only where such commas are `usual`."""
    if isinstance(cells, np.ndarray):
        return False
    cells = _standard_signs(cells.filter(pc.match_substring(cells, ",")))
    certain = _matches(cells, _DECIMAL_COMMA)
    return bool((certain if usual else certain & ~_matches(cells, _AMBIGUOUS_COMMA)).any())


def shows_decimal_points(cells: Cells) -> bool:
    """Whether a cell has a point that cannot be a thousands separator."""
    if isinstance(cells, np.ndarray):
        return False
    certain = _matches(cells, r"^[+-]?[\d,]*\.\d+([eEdD][+-]?\d+)?$")
    return bool((certain & ~_matches(cells, _AMBIGUOUS_POINT)).any())


def with_decimal_points(cells: Cells) -> Cells:
    """Numbers with decimal commas rewritten, and other cells as they are."""
    return _rewrite(_rewrite(cells, _DECIMAL_COMMA, r"\.", ""), _DECIMAL_COMMA, ",", ".")


def could_group_by_points(cells: Cells) -> Array:
    """Which cells are like 1.234."""
    return _matches(_standard_signs(cells), _AMBIGUOUS_POINT)


def parse(cells: Cells, *, decimal_commas: bool) -> tuple[Array, Array, Array]:
    """The numbers in `cells` (nan if missing), which cells are text, and which are ambiguous."""
    none = np.zeros(len(cells), dtype=bool)
    if isinstance(cells, np.ndarray):
        return cells.astype(np.float64), none, none
    if not decimal_commas:
        try:
            return _floats(cells), none, none
        except pa.ArrowInvalid:
            pass
    cells = _standard_signs(cells)
    cells = _rewrite(cells, _GROUPED_BY_SPACES, r"[^\d.,+-]", "")
    ambiguous = _matches(cells, _AMBIGUOUS_POINT if decimal_commas else _AMBIGUOUS_COMMA)
    cells = _rewrite(cells, _GROUPED_BY_COMMAS, ",", "")
    cells = with_decimal_points(cells)
    cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), _MISSING), "nan", cells)
    plain = pc.match_substring_regex(cells, _PLAIN)
    text = ~plain.to_numpy(zero_copy_only=False)
    return _floats(pc.if_else(plain, cells, "nan")), text, ambiguous


def are_numbers(cells: Iterable[str]) -> Array:
    """What is missing counts too."""
    return ~parse(from_values(cells), decimal_commas=False)[1]


def last_digit(shown: float) -> float:
    """The place value of the last digit that is not 0."""
    return 10.0 ** int(Decimal(repr(float(shown))).normalize().as_tuple().exponent)


def _standard_signs(cells: Cells) -> Cells:
    """Unicode's minus, and Fortran's exponents: 1.0D+03, and 1.0-100 where the letter is lost."""
    cells = pc.replace_substring(cells, "\u2212", "-")
    cells = _rewrite(cells, r"^[+-]?[\d.,]+[dD][+-]?\d+$", "[dD]", "e")
    return _rewrite(cells, r"^[+-]?\d?\.\d+[+-][1-3]\d\d$", r"([+-]\d+)$", r"e\1")


def _rewrite(cells: Cells, where: str, old: str, new: str) -> Cells:
    chosen = pc.match_substring_regex(cells, where)
    if not pc.any(chosen).as_py():
        return cells
    return pc.if_else(chosen, pc.replace_substring_regex(cells, old, new), cells)


def _matches(cells: Cells, pattern: str) -> Array:
    return np.array(pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False))


def _floats(cells: Cells) -> Array:
    return np.array(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))

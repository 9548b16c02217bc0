"""Numbers and names, as short as they can be while still telling things apart."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
VERDICTS = {
    "continue": "in progress",
    "converged": "converged",
    "budget": "budget spent",
    "empty": "nothing matches",
    "stale": "out of date",
}
ROW_LETTERS = 31  # in the name of a figure's row
MINUS, TIMES = "\N{MINUS SIGN}", "\N{MULTIPLICATION SIGN}"


def number(value: float, digits: int = 3, terse: bool = False) -> str:
    """`terse` turns to powers of ten sooner."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}"
    mantissa, _, power = f"{value:.{digits - 1}e}".partition("e")
    if terse - 3 <= int(power) < max(5 - 2 * terse, digits):
        return f"{float(f'{mantissa}e{power}'):.15g}".replace("-", MINUS)
    mantissa, raised = f"{float(mantissa):.15g}", f"10{str(int(power)).translate(_RAISED)}"
    return raised if mantissa == "1" else f"{mantissa.replace('-', MINUS)}{TIMES}{raised}"


def _digits(values: Sequence[float]) -> int:
    """Enough to show the gaps between them, however large their offset."""
    ratios = [max(abs(a), abs(b)) / (b - a) for a, b in pairwise(sorted(set(values)))]
    return min(15, max(3, math.ceil(math.log10(max(ratios, default=1))) + 2))


def numbers(values: Sequence[float]) -> list[str]:
    """In one style, and told apart."""
    shown = _digits(values)
    terse = any(value and not 1e-3 <= abs(value) < 1e5 for value in values)
    return [number(value, shown, terse) for value in values]


def alike(values: Sequence[float]) -> list[str]:
    """With the digits that their whole range needs, and blank where they are not finite."""
    known = list(filter(math.isfinite, values)) or [0.0]
    shown = _digits([min(known), max(known)])
    return [number(value, shown) if math.isfinite(value) else "" for value in values]


def percent(share: float) -> str:
    """Never rounded up to 100% or down to 0%."""
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return f"{number(100 * share, 3 if share > 0.99 else 2)}%"


def small_percent(share: float) -> str:
    """Where it does not matter how small a tiny one is."""
    return percent(share) if share >= 1e-3 else "under 0.1%"


def share(volume: float) -> str:
    return percent(volume) if volume >= 1e-3 else number(volume, 2)


def series(words: Iterable[str], most: int = 5) -> str:
    """As in a sentence: a, b and c."""
    shown = list(words)
    if len(shown) > most + 1:
        shown = [*shown[:most], f"{len(shown) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def sentences(*parts: str | None) -> str:
    """Those that have something to say."""
    return " ".join(filter(None, parts))


def undrawn(names: Iterable[str], which: str = "") -> str:
    """The sentence that says what a figure leaves out, if it leaves out anything."""
    listed = series(names, 6)
    return f"Not drawn{f', {which}' * bool(which)}: {listed}." * bool(listed)


def label(name: object, most: int = 34) -> str:
    """A user's text on one line of a figure."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= most else f"{text[: most - 11]}…{text[-10:]}"


def wrapped(name: str, width: int) -> str:
    """On a few lines, broken between words, after underscores or before capitals.

    A long name is shortened apart from its unit, which is kept on one line if it fits.
    """
    head, bracket, unit = name.partition(" (")
    text, lines = label(head, max(48, 3 * width - 6)) + bracket + label(unit, 40), [""]
    bracketed = rf"\([^()]{{1,{width - 3}}}\):? ?"
    for word in re.findall(rf"{bracketed}|.+?(?:(?<=[_ /])|(?<=[a-z])(?=[A-Z<])|$)", text):
        for piece in (word[start : start + width] for start in range(0, len(word), width)):
            if len(lines[-1]) + len(piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return "\n".join(lines)

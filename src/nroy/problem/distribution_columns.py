"""Reading the distribution of each row's error, in a table of observations or of candidates."""

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError, listing
from nroy.problem.distributions import COUNTS, KINDS, Distribution, Result
from nroy.tables import Table

_SHAPES = {"df": "student", "dispersion": "negative_binomial", "trials": "binomial"}
DISTRIBUTION_COLUMNS = ("distribution", *_SHAPES)
_SPELLINGS = {kind.replace("_", ""): kind for kind in KINDS} | dict.fromkeys(
    ("t", "studentt", "studentst"), "student"
)
_NORMAL = ("", "normal", "gaussian", "na", "nan")
_LARGEST_LOG_SD, _LARGEST_COUNT = 3.0, 1e12


def read_distributions(table: Table, sd: Array) -> dict[int, Distribution]:
    """By row, for those that are not normal. `sd` is NaN where none is given."""
    if "distribution" not in table:
        return {}
    shapes = {name: table.numbers(name, missing=True) for name in _SHAPES if name in table}
    found = {}
    for row, text in enumerate(table.text("distribution")):
        plain = "".join(filter(str.isalnum, text.casefold()))
        if plain not in _NORMAL and plain not in _SPELLINGS:
            raise InputError(
                f'{table.place(row)}: there is no distribution "{text}". '
                f"Give one of {listing(('normal', *KINDS), most=6)}."
            )
        kind = _SPELLINGS.get(plain, "normal")
        given = {name: float(own[row]) for name, own in shapes.items() if not np.isnan(own[row])}
        if fault := _fault(kind, sd[row], given):
            raise InputError(f"{table.place(row)}: {fault}.")
        if kind != "normal":
            scale = 0.0 if kind in COUNTS else float(sd[row])
            found[row] = Distribution(kind, scale, sum(given.values(), 0.0))
    return found


def unused_errors(table: Table) -> str | None:
    """A note, if a count is given an error bar."""
    names = (name for name in ("sd", "variance", "err_lo") if name in table)
    bars = [table.numbers(name, missing=True) for name in names]
    laws = read_distributions(table, np.ones(len(table)))
    if any(np.isfinite(bar[row]) for row in laws if laws[row].kind in COUNTS for bar in bars):
        return "The error of a count follows from its distribution, so its sd is not used."
    return None


def _fault(kind: str, sd: float, given: dict[str, float]) -> str | None:
    for name, owner in _SHAPES.items():
        if name in given and kind != owner:
            return f"{name} is for the distribution {owner}, not {kind}. Change either"
        if kind == owner and not 0 < given.get(name, 0) <= _LARGEST_COUNT:
            return f"the distribution {kind} needs {name}, above 0 and up to 1e12. Give it"
    if given.get("trials", 0) % 1:
        return f"trials is {given['trials']:g}. Give a whole number"
    if kind == "student" and not sd > 0:
        return "the distribution student needs an sd above 0, as its scale. Give one"
    if kind == "lognormal" and not 0 < sd <= _LARGEST_LOG_SD:
        return (
            "the distribution lognormal needs the sd of the natural logarithm, above 0 and up to "
            f"{_LARGEST_LOG_SD:g}. For an error of 10%, give 0.1"
        )
    return None


def read_results(
    table: Table, lower: Array, upper: Array, below: Array, above: Array
) -> dict[int, Result]:
    """By row, the observations whose errors are not normal, given their limits and error bars."""
    found = {}
    for row, law in read_distributions(table, (below + above) / 2).items():
        value, fault = float(lower[row]), None
        if lower[row] != upper[row]:
            fault = f"the distribution {law.kind} needs a value, not min or max. Change either"
        elif law.kind not in COUNTS and below[row] != above[row]:
            fault = f"the distribution {law.kind} takes sd, not err_lo and err_hi. Change either"
        elif law.kind == "lognormal" and value <= 0:
            fault = f"value is {value:g}, but a lognormal one is above 0. Change either"
        elif law.kind in COUNTS and (value % 1 or not 0 <= value <= _LARGEST_COUNT):
            fault = f"value is {value:g}, but {law.kind} needs a count. Give the number counted"
        elif law.kind == "binomial" and value > law.shape:
            fault = f"value is {value:g}, of only {law.shape:g} trials. Correct either"
        if fault:
            raise InputError(f"{table.place(row)}: {fault}.")
        found[row] = Result(law, value / law.shape if law.kind == "binomial" else value)
    return found

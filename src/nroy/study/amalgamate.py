"""`amalgamate`: several surveys of one curve become observations, with their covariance."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, listing, suggestion
from nroy.interface import option
from nroy.problem.amalgamation import Merged, coverage, default_places, merge
from nroy.problem.observations import MOST_OBSERVATIONS
from nroy.problem.surveys import COLUMNS, Ranges, Survey, read_surveys
from nroy.study.api.opening import StudyBase, handle_of
from nroy.study.storage.statement import read_settings
from nroy.study.storage.stores import Store
from nroy.tables import Table, TableSource, read_table
from nroy.tables.headers import folded

MOST_POINTS = 20_000
_ENOUGH_SURVEYS = 5


@dataclass(frozen=True, eq=False)
class Amalgam:
    """Two tables that a study can use as they are, as its observations and their covariance."""

    observations: pd.DataFrame
    covariance: pd.DataFrame
    notes: tuple[str, ...]


def amalgamate(
    surveys: TableSource,
    at: Iterable[float] | None = None,
    *,
    curve: str | None = None,
    ranges: Ranges | None = None,
    study: "StudyBase | str | PathLike[str] | None" = None,
) -> Amalgam:
    """Merge several surveys of one curve into observations, with their covariance.

    Parameters
    ----------
    surveys : table or path
        With the columns `survey`, `x`, `value`, and `err_lo` and `err_hi` or `sd`.
    at : list of float, optional
        The x at which the observations lie. By default, round values where surveys overlap.
    curve : str, optional
        The curve after which they are named. By default, the file's name.
    ranges : dict, optional
        By survey, the least and the most x at which to trust it, as in `{"shallow": (9, None)}`.
    study : Study or path, optional
        In place of `at`: the observations take the x and the names of its outputs on `curve`.
    """
    if at is not None and study is not None:
        raise InputError(
            f"{option('at')} and {option('study')} both say where the observations lie. Give one."
        )
    table = read_table(surveys, COLUMNS, "the surveys", most_rows=MOST_POINTS)
    notes = list(table.notes)
    table = _with_one_spelling(table)
    read = read_surveys(table, ranges or {}, notes)
    stem = Path(surveys).stem if isinstance(surveys, str | PathLike) else "curve"
    if study is not None:
        names, places = _outputs_on(handle_of(study).store, curve, stem)
    else:
        places = default_places(read) if at is None else _chosen(at)
        names, places = _named(curve or stem, places)
    _require_coverage(read, places, table.source)
    merged = merge(read, places)
    covariance = merged.statistical + merged.systematic
    sd = np.sqrt(covariance.diagonal())
    if (exact := sd <= 1e-10 * np.abs(merged.values)).any():
        row = int(exact.argmax())
        raise InputError(
            f"{table.source}: at x = {places[row]:g} the surveys neither disagree nor have errors. "
            "Give their errors."
        )
    columns = {
        "output": names,
        "x": places,
        "value": merged.values,
        "sd": sd,
        "statistical": np.sqrt(merged.statistical.diagonal()),
        "systematic": np.sqrt(merged.systematic.diagonal()),
        "surveys": merged.surveys,
    }
    matrix = pd.DataFrame(covariance, columns=names)
    matrix.insert(0, "output", names)
    return Amalgam(pd.DataFrame(columns), matrix, (*notes, *_remarks(read, places, merged)))


def _with_one_spelling(table: Table) -> Table:
    """Each spelling of a survey's name would count as one more survey."""
    spellings: dict[str, str] = {}
    names = [normalize("NFC", name) for name in table.text("survey")]
    for row, name in enumerate(names):
        if (first := spellings.setdefault(folded(name).rstrip("."), name)) != name:
            raise InputError(
                f'{table.place(row)}: the survey "{name}" is elsewhere spelt "{first}". Spell '
                "them alike or, if they are two surveys, make their names differ by more."
            )
    return table.with_column("survey", names)


def _chosen(at: Iterable[float]) -> Array:
    try:
        places = np.unique(np.fromiter(at, float))
    except (TypeError, ValueError):
        raise InputError(f"at is {at!r:.60}. Give a list of numbers.") from None
    if not 1 <= len(places) <= MOST_OBSERVATIONS or not np.isfinite(places).all():
        raise InputError(
            f"{option('at')} needs from 1 to {MOST_OBSERVATIONS:,} finite values. Correct it."
        )
    return places


def _named(curve: str, places: Array) -> tuple[list[str], Array]:
    """The names have as many decimals as the places need, once those have lost their rounding."""
    places = np.unique([float(f"{x:.12g}") + 0.0 for x in places])
    texts = [np.format_float_positional(x, trim="-") for x in places]
    decimals = max(len(text.partition(".")[2]) for text in texts)
    return [f"{curve}_{x:.{decimals}f}" for x in places], places


def _outputs_on(store: Store, curve: str | None, stem: str) -> tuple[list[str], Array]:
    """With no curve named, the study's only one, or the one that the file is named after."""
    grids, path = read_settings(store).all_curves.grids, store.place()
    if not (curves := list(grids)):
        raise InputError(f"{path}: no output is on a curve. Declare one under [curves].")
    curve = curve or (curves[0] if len(curves) == 1 else stem)
    if curve not in curves:
        raise InputError(
            f'{path} has no curve "{curve}" for {option("curve")}. {suggestion(curve, curves)}'
        )
    if not grids[curve]:
        raise InputError(
            f'{path}: the curve "{curve}" states no x. Give {option("at")} in place of '
            f"{option('study')}."
        )
    names, places = list(grids[curve]), np.array(list(grids[curve].values()), float)
    if len(np.unique(places)) < len(places):
        raise InputError(f'{path}: two outputs on the curve "{curve}" share an x. Correct one.')
    return names, places


def _require_coverage(surveys: list[Survey], places: Array, source: str) -> None:
    if len(outside := places[~coverage(surveys, places).any(axis=0)]):
        spans = listing((f"{s.name} {s.x.min():g} to {s.x.max():g}" for s in surveys), most=12)
        raise InputError(
            f"{source}: no survey covers x = {listing(f'{x:g}' for x in outside)}, and none is "
            f"extrapolated. Choose x within their ranges: {spans}."
        )


def _remarks(surveys: list[Survey], places: Array, merged: Merged) -> list[str]:
    remarks = []
    if unused := [survey.name for survey in surveys if not survey.covers(places).any()]:
        remarks.append(f"No chosen x lies within {listing(unused)}.")
    if (alone := merged.surveys == 1).any():
        source = "none is added" if not merged.systematic.any() else "the nearest is borrowed"
        remarks.append(
            f"One survey alone covers x = {listing(f'{x:g}' for x in places[alone])}, so no "
            f"disagreement shows there, and {source}."
        )
    if 1 < (most := merged.surveys.max()) < _ENOUGH_SURVEYS:
        remarks.append(
            f"{most} surveys may agree by chance. Add a discrepancy for any systematic error that "
            "you know of."
        )
    return remarks

"""The command that merges surveys into observations."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

import nroy
from nroy.cli.app import Out, app, emit
from nroy.errors import InputError

_MOST_STEPS = 100_000


@app.command()
def amalgamate(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table: survey, x, value, err_lo, err_hi.")
    ],
    at: Annotated[
        str | None,
        typer.Option(
            metavar="X", help="9,9.5,10 or FROM:TO:STEP. Default: where two surveys overlap."
        ),
    ] = None,
    curve: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the file's name.")
    ] = None,
    study: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Take x and the names from this study's curve."),
    ] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range", metavar="SURVEY=FROM:TO", help="Either end may be empty. Repeatable."
        ),
    ] = None,
    covariance: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the covariance matrix here.")
    ] = None,
    out: Out = None,
) -> None:
    """Merge several surveys of one curve into observations."""
    limits = dict(map(_range, ranges or ()))
    places = None if at is None else _places(at)
    amalgam = nroy.amalgamate(file, places, curve=curve, ranges=limits, study=study)
    if covariance is not None:
        emit(amalgam.covariance, covariance)
    emit(amalgam.observations, out)
    hint = "The errors are correlated. Add --covariance FILE, and name that file in study.toml."
    for note in (*amalgam.notes, *([hint] if covariance is None else [])):
        print(note, file=sys.stderr)


def _places(text: str) -> list[float]:
    try:
        if ":" not in text:
            return [float(part) for part in text.split(",")]
        start, end, step = map(float, text.split(":"))
        if step > 0 and 0 <= (steps := (end - start) / step) <= _MOST_STEPS:
            return [round(start / step + k, 12) * step for k in range(math.floor(steps + 1e-9) + 1)]
    except ValueError:
        pass
    raise InputError(f'--at: "{text}" is unclear. Write it as 9,9.5,10 or as 9:11:0.25.')


def _range(text: str) -> tuple[str, tuple[float | None, float | None]]:
    name, _, limits = text.rpartition("=")
    try:
        least, most = (float(end) if end.strip() else None for end in limits.split(":"))
    except ValueError:
        name = ""
    if not name.strip():
        raise InputError(f'--range: "{text}" is unclear. Write it as SURVEY=9:11, or SURVEY=9:.')
    return name.strip(), (least, most)

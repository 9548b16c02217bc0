"""The commands that ask about particular inputs."""

from pathlib import Path
from typing import Annotated

import typer

from nroy.cli.app import Folder, Jobs, Out, app, emit, emit_fields, study, wants_fields

Points = Annotated[Path, typer.Argument(metavar="POINTS", help="A table of inputs.")]
Level = Annotated[str | None, typer.Option(help="Default: the matched level.")]


@app.command()
def predict(
    folder: Folder, points: Points, level: Level = None, out: Out = None, jobs: Jobs = None
) -> None:
    """Add each output's mean, and the sd of one new run. -o FILE.nc gives fields."""
    if out is not None and wants_fields(out):
        emit_fields(study(folder, jobs).predict_fields(points, level), out)
    else:
        emit(study(folder, jobs).predict(points, level), out)


@app.command()
def check(
    folder: Folder,
    points: Points,
    level: Level = None,
    each: Annotated[bool, typer.Option("--each", help="Add every observation's own.")] = False,
    emulator_variance: Annotated[
        bool, typer.Option(help="Without it: as if the emulators' means were exact.")
    ] = True,
    out: Out = None,
    jobs: Jobs = None,
) -> None:
    """Add each point's implausibility, and whether it is ruled out."""
    emit(study(folder, jobs).check(points, level, each, emulator_variance), out)


@app.command()
def sample(
    folder: Folder,
    n: Annotated[int, typer.Option("-n", help="How many points.")],
    seed: Annotated[int | None, typer.Option(help="For another draw.")] = None,
    out: Out = None,
    jobs: Jobs = None,
) -> None:
    """Draw distinct points uniformly from the region."""
    emit(study(folder, jobs).sample(n, seed), out)

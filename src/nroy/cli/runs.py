"""The commands that propose, make, store and list runs."""

from pathlib import Path
from typing import Annotated

import typer

from nroy.cli.app import Folder, Jobs, Out, app, emit, study
from nroy.errors import InputError

Detach = Annotated[bool, typer.Option("--detach", help="Submit to the queue, and return at once.")]


@app.command()
def design(
    folder: Folder,
    n: Annotated[int | None, typer.Option("-n", help="How many runs.")] = None,
    level: Annotated[str | None, typer.Option(help="Their level. Default: the cheapest.")] = None,
    budget: Annotated[float | None, typer.Option(help="Further spending, at any levels.")] = None,
    acceptable: Annotated[
        bool,
        typer.Option("--acceptable", help="Draw runs that should match, at the matched level."),
    ] = False,
    screening: Annotated[
        bool, typer.Option("--screening", help="About two runs per input, to see which matter.")
    ] = False,
    replicates: Annotated[int, typer.Option(help="Run each point this many times.")] = 1,
    write: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Fill in the template for each run. Run nothing."),
    ] = None,
    out: Out = None,
    jobs: Jobs = None,
) -> None:
    """Propose runs in the region, and record them as pending."""
    asked = n, level, budget, acceptable, screening
    emit(study(folder, jobs).design(*asked, replicates=replicates, write=write), out)


@app.command()
def run(
    folder: Folder,
    detach: Detach = False,
    keep_outdated: Annotated[
        bool,
        typer.Option("--keep-outdated", help="Runs of the simulator before its edit still hold."),
    ] = False,
    jobs: Jobs = None,
) -> None:
    """Run the simulator on what is pending."""
    study(folder, jobs).run(detach, keep_outdated)


@app.command()
def add(folder: Folder, files: Annotated[list[Path], typer.Argument(metavar="FILE...")]) -> None:
    """Store runs that were made elsewhere. A folder stands for the tables in it."""
    study(folder).add(*files)


@app.command()
def withdraw(
    folder: Folder,
    ids: Annotated[list[str] | None, typer.Argument(metavar="RUN...")] = None,
    restore: Annotated[bool, typer.Option("--restore", help="Take them back.")] = False,
    outdated: Annotated[
        bool, typer.Option("--outdated", help="Every run of the simulator before its edit.")
    ] = False,
) -> None:
    """Set aside faulty runs, or cancel pending ones."""
    if not (ids or outdated):
        raise InputError("withdraw needs the ids of runs, or --outdated. Give either.")
    study(folder).withdraw(ids or (), restore, outdated)


@app.command()
def runs(
    folder: Folder,
    details: Annotated[
        bool, typer.Option("--details", help="Add seeds, errors, provenance and other columns.")
    ] = False,
    out: Out = None,
) -> None:
    """List the stored runs."""
    emit(study(folder).runs(details), out)

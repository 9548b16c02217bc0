"""The commands that start a study."""

from pathlib import Path
from typing import Annotated

import typer

import nroy
from nroy.cli.app import Folder, Jobs, app, study


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"nroy {nroy.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """The options that come before any command."""


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new folder.")] = Path(
        "nroy-demo"
    ),
    example: Annotated[
        str, typer.Option(metavar="NAME", help="Which built-in study.")
    ] = "galaxies",
    jobs: Jobs = None,
) -> None:
    """Run a built-in study from nothing to its report."""
    from nroy.examples import demonstrate

    demonstrate(example, folder, jobs)


@app.command()
def init(
    folder: Folder,
    inputs: Annotated[Path, typer.Option(help="A table: name, min, max, and scale or choices.")],
    outputs: Annotated[
        Path | None, typer.Option(help="A table: name, and x along a curve.")
    ] = None,
    observations: Annotated[
        Path | None, typer.Option(help="A table: output, then value and sd, or min and max.")
    ] = None,
    levels: Annotated[str | None, typer.Option(help="Cheapest first: low=0.125,high=1.")] = None,
) -> None:
    """Write a commented study.toml from tables."""
    nroy.Study.create(folder, inputs, outputs, observations, levels, if_exists="refuse")


@app.command()
def trust(folder: Folder) -> None:
    """Allow commands that only read a study to run its Python files."""
    study(folder).trust()

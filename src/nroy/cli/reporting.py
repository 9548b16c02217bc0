"""The commands that draw a study."""

from typing import Annotated

import typer

from nroy.cli.app import Folder, Jobs, Out, app, study

_FIGURES = (
    "region, emulator, conflict, runs, curves, maps, misfits, surveys, regimes, failures, volume, "
    "cuts, budget, predictions, errors, active, levels, corner, posterior, forecast, sensitivity, "
    "effects, experiments"
)
Names = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Draw this one; repeat it. Default: the most constrained."),
]


@app.command()
def report(folder: Folder, out: Out = None, jobs: Jobs = None) -> None:
    """Write the study as one self-contained HTML file, DIR/report.html."""
    study(folder, jobs).report(out)


@app.command()
def plot(
    folder: Folder,
    figure: Annotated[str, typer.Argument(metavar="[FIGURE]", help=f"{_FIGURES}.")] = "region",
    wave: Annotated[int | None, typer.Option(help="Default: the last.")] = None,
    level: Annotated[str | None, typer.Option(help="Default: the matched one, or all.")] = None,
    inputs: Names = None,
    outputs: Names = None,
    zoom: Annotated[bool, typer.Option("--zoom", help="Close in on the region.")] = False,
    emulator_variance: Annotated[
        bool, typer.Option(help="Without it: as if the last wave's emulators were exact.")
    ] = True,
    smoothed: Annotated[bool, typer.Option("--smoothed", help="The runs as smoothed.")] = False,
    out: Out = None,
    jobs: Jobs = None,
) -> None:
    """Save one of the report's figures as DIR/FIGURE.png, or as the PNG, PDF or SVG given by -o."""
    study(folder, jobs).plot(
        figure,
        out or folder / f"{figure}.png",
        wave=wave,
        level=level,
        inputs=inputs or (),
        outputs=outputs or (),
        zoom=zoom,
        emulator_variance=emulator_variance,
        smoothed=smoothed,
    )

"""The commands that give posteriors, forecasts and sensitivities."""

from pathlib import Path
from typing import Annotated

import typer

from nroy.cli.app import (
    Folder,
    Jobs,
    Out,
    app,
    by_name,
    emit,
    emit_fields,
    set_values,
    study,
    wants_fields,
)
from nroy.errors import InputError

Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="INPUT=VALUE",
        help="Set a control, or take an input as known. Repeatable, also for one control.",
    ),
]
Outputs = Annotated[
    list[str] | None, typer.Option("--outputs", help="Only these: a name or pattern. Repeatable.")
]
Perfect = Annotated[
    bool, typer.Option("--perfect", help="Ignore the discrepancy, for comparison. Not stored.")
]


@app.command()
def tune(
    folder: Folder,
    settings: Set = None,
    outputs: Outputs = None,
    out: Out = None,
    jobs: Jobs = None,
) -> None:
    """Find the weighted least-squares input, for comparison."""
    emit(study(folder, jobs).tune(set_values(settings), outputs), out)


@app.command()
def calibrate(
    folder: Folder,
    n: Annotated[int, typer.Option("-n", help="How many draws.")] = 2000,
    settings: Set = None,
    perfect: Perfect = False,
    effort: Annotated[float, typer.Option(help="Raise it if the sample does not converge.")] = 1.0,
    seed: Annotated[int | None, typer.Option(help="For another sample.")] = None,
    discrepancy: Annotated[
        bool, typer.Option("--discrepancy", help="Add each vertical or horizontal shift.")
    ] = False,
    arviz: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write NetCDF, for ArviZ.")
    ] = None,
    out: Out = None,
    jobs: Jobs = None,
) -> None:
    """Store and print draws from the inputs' posterior."""
    if arviz is not None:
        _require_exportable(perfect)
    opened = study(folder, jobs)
    emit(opened.calibrate(n, set_values(settings), perfect, effort, seed, discrepancy), out)
    if arviz is not None:
        opened.to_arviz(arviz)


def _require_exportable(perfect: bool) -> None:
    from nroy.study.verbs.to_arviz import import_arviz

    if perfect:
        raise InputError(
            "--arviz writes the stored posterior, and --perfect stores none. Drop one."
        )
    import_arviz()


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path, typer.Option("-o", "--output", help="The file, such as model.npz.")],
    jobs: Jobs = None,
) -> None:
    """Write the emulators, likelihood, prior and region as one file, for nroy.load."""
    study(folder, jobs).export(out)


@app.command()
def forecast(
    folder: Folder,
    settings: Set = None,
    outputs: Outputs = None,
    prior: Annotated[bool, typer.Option("--prior", help="Ignore the observations.")] = False,
    perfect: Perfect = False,
    draws: Annotated[
        int | None, typer.Option(metavar="N", help="Give N joint draws, not a summary.")
    ] = None,
    x: Annotated[
        list[float] | None, typer.Option("--x", help="Forecast the curves here. Repeatable.")
    ] = None,
    out: Out = None,
    jobs: Jobs = None,
) -> None:
    """Forecast the real system, and say where its variance comes from. -o FILE.nc gives fields."""
    opened, values = study(folder, jobs), set_values(settings)
    if out is None or not wants_fields(out):
        emit(opened.forecast(values, outputs, prior, perfect, draws, x or None), out)
    elif outputs or draws or x:
        raise InputError(f"{out} is for whole fields. Leave out --outputs, --draws and --x.")
    else:
        emit_fields(opened.forecast_fields(values, prior, perfect), out)


@app.command()
def sensitivity(
    folder: Folder,
    table: Annotated[
        str, typer.Option(help="indices, effects, interactions or constraints.")
    ] = "indices",
    settings: Set = None,
    outputs: Outputs = None,
    vary_controls: Annotated[
        bool, typer.Option("--vary-controls", help="Give the controls their share too.")
    ] = False,
    groups: Annotated[
        list[str] | None,
        typer.Option(
            "--groups",
            "--group",
            metavar="NAME=INPUT,INPUT",
            help="Give these inputs, or patterns, a share together. Repeatable.",
        ),
    ] = None,
    out: Out = None,
    jobs: Jobs = None,
) -> None:
    """Share each output's variance among the inputs."""
    asked = table, set_values(settings), outputs, vary_controls, _groups(groups)
    emit(study(folder, jobs).sensitivity(*asked), out)


def _groups(given: list[str] | None) -> dict[str, list[str]]:
    return {
        name: [member.strip() for members in lists for member in members.split(",")]
        for name, lists in by_name(given, "--groups", "NAME=INPUT,INPUT").items()
    }

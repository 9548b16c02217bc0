"""The command that chooses the next measurement."""

from pathlib import Path
from typing import Annotated

import typer

from nroy.cli.app import Folder, Jobs, Out, app, emit, set_values, study


@app.command()
def experiments(
    folder: Folder,
    candidates: Annotated[
        Path,
        typer.Argument(
            metavar="CANDIDATES", help="A table: output, sd, and optionally cost, group and more."
        ),
    ],
    choose: Annotated[
        int | None, typer.Option(metavar="K", help="Give the best set of K, scored jointly.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="B", help="Give the best set that costs at most B.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="DIR2", help="Judge by telling this rival study apart.")
    ] = None,
    narrow: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Judge by narrowing this input or output. Repeatable."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="INPUT=VALUE", help="A control, for a narrowed output."),
    ] = None,
    robust: Annotated[
        bool, typer.Option("--robust", help="Also try other errors, discrepancies and samples.")
    ] = False,
    vary: Annotated[float, typer.Option(help="With --robust: the factor on the sds.")] = 2.0,
    quantile: Annotated[
        float, typer.Option(help="The chance of doing worse than the pessimistic figure.")
    ] = 0.1,
    points: Annotated[int, typer.Option(help="How many points stand for the region.")] = 4000,
    seed: Annotated[int | None, typer.Option(help="For another draw.")] = None,
    out: Out = None,
    jobs: Jobs = None,
) -> None:
    """Rank the measurements that could be made next, or choose a set."""
    ranked = study(folder, jobs).experiments(
        candidates,
        choose,
        budget=budget,
        against=against,
        narrow=narrow or (),
        set=set_values(settings),
        robust=robust,
        vary=vary,
        quantile=quantile,
        points=points,
        seed=seed,
    )
    emit(ranked, out)

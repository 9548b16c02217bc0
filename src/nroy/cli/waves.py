"""The commands that cut the region, and say where the study stands."""

import json
from pathlib import Path
from typing import Annotated

import typer

from nroy.cli.app import Folder, Jobs, Out, app, emit, study
from nroy.cli.runs import Detach
from nroy.errors import InputError


@app.command()
def wave(
    folder: Folder,
    outputs: Annotated[
        list[str] | None,
        typer.Option("--outputs", help="Use only these: a name or pattern. Repeatable."),
    ] = None,
    rules: Annotated[
        list[str] | None,
        typer.Option("--rule", help="maximum, second, third or multivariate. Repeatable."),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Fit emulators, check them, and cut the region."""
    study(folder, jobs).wave(outputs, rules)


@app.command()
def match(
    folder: Folder,
    budget: Annotated[float, typer.Option(help="The cap on the study's total cost.")],
    waves: Annotated[int | None, typer.Option(metavar="N", help="The most further waves.")] = None,
    detach: Detach = False,
    jobs: Jobs = None,
) -> None:
    """Repeat design, run and wave until there is a verdict."""
    study(folder, jobs).match(budget, detach, waves)


@app.command()
def undo(
    folder: Folder,
    to: Annotated[int | None, typer.Option(metavar="N", help="Withdraw all after wave N.")] = None,
) -> None:
    """Withdraw the last wave. The runs stay."""
    study(folder).undo(to)


@app.command()
def redo(folder: Folder, jobs: Jobs = None) -> None:
    """Refit from the first stale wave, with today's settings."""
    study(folder, jobs).redo()


@app.command()
def status(
    folder: Folder,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    variances: Annotated[
        bool, typer.Option("--variances", help="The variance budget, as a table.")
    ] = False,
    out: Out = None,
) -> None:
    """Say where the study stands, and what to do next."""
    if (out and not variances) or (as_json and variances):
        raise InputError("Give either --json, or --variances with an optional -o FILE.")
    found = study(folder).status()
    if variances:
        emit(found.variance_budget, out)
    elif as_json:  # JSON has no NaN or infinity
        print(json.dumps(json.loads(json.dumps(found), parse_constant=lambda _: None), indent=1))
    else:
        print(repr(found))


@app.command()
def validate(
    folder: Folder,
    runs: Annotated[Path | None, typer.Argument(metavar="[RUNS]", help="Held-out runs.")] = None,
    suggest: Annotated[bool, typer.Option(help="Also try the other transforms.")] = True,
    out: Out = None,
    jobs: Jobs = None,
) -> None:
    """Test the emulators, by cross-validation or on held-out runs."""
    emit(study(folder, jobs).validate(runs, suggest), out)

"""The Typer application, and the options that its commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nroy.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from nroy.study import Study

app = typer.Typer(
    help="Emulate a slow simulator, and find every input that could match the observations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _writable(path: Path | None) -> Path | None:
    """Refuse before any work is done, or any run recorded."""
    if path is not None and (path.is_dir() or not path.parent.is_dir()):
        raise InputError(f"-o {path}: that is a folder, or in one that does not exist. Correct it.")
    return path


Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder.")]
Out = Annotated[
    Path | None,
    typer.Option("-o", "--output", help="Write to this file instead.", callback=_writable),
]
Jobs = Annotated[
    int | None,
    typer.Option("-j", "--jobs", help="Threads, and local runs at a time. Default: every core."),
]


def study(folder: Path, jobs: int | None = None) -> "Study":
    from nroy.study import Study

    return Study(folder, jobs)


def emit(frame: "pd.DataFrame", out: Path | None) -> None:
    from nroy.tables import write_table

    write_table(frame, out)


def set_values(settings: list[str] | None) -> dict[str, list[str]]:
    """Every value that --set gives each input."""
    values: dict[str, list[str]] = {}
    for setting in settings or ():
        name, _, value = (part.strip() for part in setting.partition("="))
        if not (name and value):
            raise InputError(f'--set: "{setting}" is unclear. Write it as INPUT=VALUE.')
        values.setdefault(name, []).append(value)
    return values

"""The Typer application, and the options that its commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from nroy.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from nroy.study import Study

_Function = TypeVar("_Function", bound=Callable[..., Any])
_WRITTEN = ("out", "covariance", "arviz")
_READ = ("points", "runs", "candidates", "file")


class _Command(TyperCommand):
    """Refuses a file to write that would lose something, before any work is done."""

    def invoke(self, ctx: Any) -> Any:
        given = {name: Path(v) for name, v in ctx.params.items() if isinstance(v, str | Path)}
        for name in (name for name in _WRITTEN if name in given):
            from nroy.study.overwriting import require_no_loss

            flag = "-o" if name == "out" else f"--{name}"
            if given[name].is_dir() or not given[name].parent.is_dir():
                raise InputError(
                    f"{flag} {given[name]}: that is a folder, or in one that does not exist. "
                    "Correct it."
                )
            workspace = study(given["folder"]).workspace() if "folder" in given else None
            sources = [given[key] for key in _READ if key in given]
            require_no_loss(given[name], workspace, sources, str(self.name))
        return super().invoke(ctx)


class _App(typer.Typer):
    def command(self, *arguments: Any, **options: Any) -> Callable[[_Function], _Function]:
        return super().command(*arguments, cls=_Command, **options)


app = _App(
    help="Emulate a slow simulator, and find every input that could match the observations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder.")]
Out = Annotated[
    Path | None,
    typer.Option("-o", "--output", help="Write to this file instead."),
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


def wants_fields(out: Path) -> bool:
    from nroy.tables.netcdf import is_dataset

    return is_dataset(out)


def emit_fields(dataset: Any, out: Path) -> None:
    from nroy.tables.netcdf import write_dataset

    write_dataset(dataset, out)


def set_values(settings: list[str] | None) -> dict[str, list[str]]:
    """Every value that --set gives each input."""
    values: dict[str, list[str]] = {}
    for setting in settings or ():
        name, _, value = (part.strip() for part in setting.partition("="))
        if not (name and value):
            raise InputError(f'--set: "{setting}" is unclear. Write it as INPUT=VALUE.')
        values.setdefault(name, []).append(value)
    return values

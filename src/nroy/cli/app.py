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
# The parameters that name a file to write, with their flags, and those that name one to read.
_WRITTEN = {"out": "-o", "covariance": "--covariance", "arviz": "--arviz"}
_READ = ("points", "runs", "candidates", "file")


class _Command(TyperCommand):
    """Refuses a file to write that would lose something, before any work is done."""

    def invoke(self, ctx: Any) -> Any:
        given = {name: Path(v) for name, v in ctx.params.items() if isinstance(v, str | Path)}
        targets = {flag: given[name] for name, flag in _WRITTEN.items() if name in given}
        if len({path.resolve() for path in targets.values()}) < len(targets):
            raise InputError(f"{' and '.join(targets)} name the same file. Give each its own.")
        for flag, target in targets.items():
            from nroy.study.overwriting import require_writable

            workspace = study(given["folder"]).workspace() if "folder" in given else None
            sources = [given[key] for key in _READ if key in given]
            require_writable(target, workspace, sources, str(self.name), flag)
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
    return by_name(settings, "--set", "INPUT=VALUE")


def by_name(given: list[str] | None, flag: str, form: str) -> dict[str, list[str]]:
    """The values of a repeatable option that is written as NAME=VALUE."""
    values: dict[str, list[str]] = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value):
            raise InputError(f'{flag}: "{text}" is unclear. Write it as {form}.')
        values.setdefault(name, []).append(value)
    return values

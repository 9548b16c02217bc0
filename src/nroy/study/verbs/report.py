"""`report` and `plot`."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path

from matplotlib.figure import Figure

from nroy.errors import InputError, listing, suggestion
from nroy.interface import option
from nroy.problem.outputs import select
from nroy.report.catalogue import FIGURES
from nroy.report.charts import rendered
from nroy.report.findings import findings
from nroy.report.page import page
from nroy.report.snapshot import View
from nroy.study.overwriting import require_writable
from nroy.study.verbs.snapshot import snapshot
from nroy.study.workspace import Workspace
from nroy.tables.writing import writing_answer

_KINDS = (".png", ".pdf", ".svg")
_MOST_INPUTS, _MOST_OUTPUTS = 16, 60  # in one figure


def report(workspace: Workspace, path: Path | None) -> Path:
    workspace.require_study()
    if path is None:
        path = workspace.store.home / "report.html"
        if path.is_file() and path.stat().st_size and b"nroy" not in path.read_bytes():
            raise InputError(
                f"{path} is not a report of nroy's, and would be lost. Move it, or choose another "
                f"place with {option('path')}."
            )
    require_writable(path, workspace)
    _write(workspace, path, page(snapshot(workspace), workspace.console.progress).encode())
    return path


def plain_findings(workspace: Workspace) -> dict[str, str]:
    return {f.question: f"{f.answer}. {f.detail}" for f in findings(snapshot(workspace))}


def plot(workspace: Workspace, name: str, view: View, path: Path | None) -> Figure:
    if name not in FIGURES:
        raise InputError(f'There is no figure "{name}". {suggestion(name, FIGURES)}')
    entry, usual = FIGURES[name], asdict(View())
    for key, value in asdict(view).items():
        if value != usual[key] and key not in entry.options:
            takes = f"It takes {listing(entry.options)}." if entry.options else "Leave it out."
            raise InputError(f'The figure "{name}" has no option {key}. {takes}')
    if path is not None:
        if path.suffix.lower() not in _KINDS:
            raise InputError(f"{path}: a figure's file must end in {listing(_KINDS)}. Rename it.")
        require_writable(path, workspace)
    figure = entry.chart(snapshot(workspace), view).figure()
    if path is not None:
        _write(workspace, path, rendered(figure, path.suffix.lower()[1:]))
    return figure


def view_of(
    workspace: Workspace,
    wave: int | None,
    level: str | None,
    inputs: Sequence[str],
    outputs: Sequence[str],
    **switches: bool,
) -> View:
    """The user's choices, checked against the study. `outputs` may be patterns."""
    problem, count = workspace.problem, len(workspace.wave_names)
    if wave is not None and wave not in range(1, count + 1):
        remedy = f"Give 1 to {count}." if count else "The study has none yet."
        raise InputError(f"There is no wave {wave}. {remedy}")
    for name in inputs:
        if name in problem.space.controls:
            raise InputError(f'"{name}" is a control, and no part of the region. Leave it out.')
        if name not in problem.space.names:
            raise InputError(f'There is no input "{name}". {suggestion(name, problem.space.names)}')
    chosen = select(outputs, problem.outputs, option("outputs")) if outputs else []
    return View(
        wave,
        None if level is None else problem.settings.level_index(level),
        _few(dict.fromkeys(inputs), _MOST_INPUTS, "inputs"),
        _few(chosen, _MOST_OUTPUTS, "outputs"),
        **switches,
    )


def _few(names: Collection[str], most: int, what: str) -> tuple[str, ...]:
    if len(names) > most:
        raise InputError(f"{len(names)} {what} are too many for one figure. Name {most} at most.")
    return tuple(names)


def _write(workspace: Workspace, path: Path, content: bytes) -> None:
    with writing_answer(path) as file:
        file.write(content)
    workspace.console.say(f"Wrote {path}.")

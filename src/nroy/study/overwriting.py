"""Refusing to write an answer over a file that holds the only copy of something."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import is_zipfile

import numpy as np

from nroy.errors import InputError, NroyError
from nroy.interface import command
from nroy.study.importing.long_form import gathered
from nroy.study.importing.rows import read_states
from nroy.study.importing.sources import table_of_runs
from nroy.study.saving import programs_of
from nroy.study.storage.statement import read_settings, statement_files
from nroy.study.storage.stores import SETTINGS, FolderStore, Store
from nroy.study.workspace import Workspace
from nroy.tables import read_table
from nroy.tables.delimited import decoded

_RECORDS = ("events", "waves", "statements", "fields")
_FIGURES = (".png", ".pdf")  # which are no text, and hold no results
_PASSING_THROUGH = ("predict", "check")  # their answer is the table that they read, and more
_GIVING_OUTPUTS = ("forecast", "tune")  # their answer may look like runs


def require_writable(
    target: Path,
    workspace: Workspace | None,
    sources: Sequence[Path] = (),
    verb: str = "",
    flag: str = "",
) -> None:
    """As `require_no_loss`, for a file whose folder must exist. Call it before the work is done."""
    if target.is_dir() or not target.parent.is_dir():
        place = f"{flag} {target}" if flag else target
        raise InputError(f"{place} is a folder, or in one that does not exist. Correct it.")
    require_no_loss(target, workspace, sources, verb)


def require_no_loss(
    target: Path, workspace: Workspace | None, sources: Sequence[Path] = (), verb: str = ""
) -> None:
    """`sources` are the files that the command `verb` reads. An earlier answer may be replaced."""
    if cause := next(_losses(target, workspace, sources, verb), None):
        raise InputError(f"{target} {cause}, so nothing was written. Name another file.")


def _losses(
    target: Path, workspace: Workspace | None, sources: Sequence[Path], verb: str
) -> Iterator[str]:
    around = [FolderStore(one) for one in target.resolve().parents if (one / SETTINGS).is_file()]
    if any(
        _is_part_of(store, target) for store in [*around, *([workspace.store] if workspace else [])]
    ):
        yield "is part of a study"
    if not target.is_file() or not target.stat().st_size:
        return
    if not target.stat().st_mode & 0o222:
        yield "is read-only"
    if is_zipfile(target):
        from nroy.tables.workbooks import holds_more_than_a_table

        if holds_more_than_a_table(target):
            yield "has other sheets, formulas or charts, which would be lost"
    if any(source.exists() and source.samefile(target) for source in sources):
        if not (workspace and verb in _PASSING_THROUGH and _survives(workspace, target)):
            yield "is the same file that this command reads, and some of it would be lost"
    elif (
        workspace
        and target.suffix.lower() not in _FIGURES
        and _holds_new_results(workspace, target, verb)
    ):
        yield f"holds results that the study lacks (see {command('add')})"


def _is_part_of(store: Store, target: Path) -> bool:
    """Whether it is among the study's records, or is a file that its study.toml names."""
    path, names = target.resolve(), []
    if isinstance(store, FolderStore):
        folders = [*_RECORDS, *(f"runs/{run}" for run in path.parts if re.fullmatch(r"r\d+", run))]
        if any(path.is_relative_to((store.path / name).resolve()) for name in folders):
            return True
        names += [
            SETTINGS,
            *(f"results/{k}" for k in store.names("results") if k.endswith(".json")),
        ]
    with suppress(NroyError):  # The command itself says what is wrong with study.toml.
        settings = read_settings(store)
        names += [*statement_files(settings), *programs_of(settings), settings.executor.script]
    files = (store.home / name for name in names)
    return target.exists() and any(file.exists() and file.samefile(target) for file in files)


def _survives(workspace: Workspace, points: Path) -> bool:
    """Whether the file is a bare table, with no column of its own that an answer would replace."""
    table, content = read_table(points, workspace.space.names), points.read_bytes()
    outputs = [*workspace.problem.outputs, *workspace.settings.all_curves.grids]
    if any((f"{name}_sd" in table) != (f"{name}_mean" in table) for name in outputs):
        return False
    if content.startswith(b"PAR1"):
        return True
    lines = [] if is_zipfile(points) else decoded(content).splitlines()
    return sum(bool(line.strip()) for line in lines) == len(table) + 1


def _holds_new_results(workspace: Workspace, target: Path, verb: str) -> bool:
    """As a design does, once its outputs have been filled in."""
    try:
        workspace = workspace.as_stored()
        table, outputs = table_of_runs(workspace, target), workspace.problem.outputs
        table, samples = gathered(workspace.problem, table)
        listed = np.isin(read_states(table, []), ["done", "failed", "withdrawn"])
    except InputError:
        return False
    shaped = [*outputs, *workspace.settings.all_curves.grids]
    answer = "implausibility" in table or any(f"{name}_mean" in table for name in shaped)
    has_inputs = verb not in _GIVING_OUTPUTS and all(k in table for k in workspace.space.free.names)
    if answer or not ("run" in table or has_inputs):
        return False
    kept = [run.values.items() for run in workspace.ledger.runs.values()]
    if any(own and not any(own.items() <= one for one in kept) for own in samples):
        return True
    for name in set(workspace.problem.results(table.columns)) & set(table.columns):
        values = table.loose_numbers(name)
        stored = [run.number(name) for run in workspace.ledger.runs.values()]
        if not np.isin(values[np.isfinite(values) & ~listed], stored).all():
            return True
    return False

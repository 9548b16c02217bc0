"""`design`: proposing runs, and recording them as pending."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from nroy.design.planner import Batch, Planner
from nroy.errors import InputError, StateError
from nroy.interface import option
from nroy.problem.settings import MOST_RUNS
from nroy.study.arguments import require_budget, require_count
from nroy.study.storage.ledger import Event, Run, event
from nroy.study.storage.stores import OvertakenError
from nroy.study.verbs.parameter_files import ParameterFiles
from nroy.study.verbs.runs import inputs_frame
from nroy.study.wording import count_by_level
from nroy.study.workspace import Workspace


def design(
    workspace: Workspace,
    n: int | None,
    level: str | None,
    budget: float | None,
    acceptable: bool,
    screening: bool,
    write: Path | None,
    replicates: int,
) -> pd.DataFrame:
    asks_for_runs = (
        (n, level, budget, replicates) != (None, None, None, 1) or acceptable or screening
    )
    if write is not None and not asks_for_runs:
        return _write_pending(workspace, write)
    if (n is not None) + (budget is not None) + screening != 1:
        raise InputError(
            f"design needs exactly one of {option('n')}, "
            f"{option('budget')} and {option('screening')}. Give one."
        )
    if budget is not None and level is not None:
        raise InputError(
            f"{option('budget')} chooses the levels itself. "
            f"Use {option('n')} with {option('level')}."
        )
    if acceptable and n is None:
        raise InputError(f"{option('acceptable')} needs the number of runs. Give {option('n')}.")
    _require_within_limit(workspace, n, budget, replicates)
    index = workspace.settings.level_index(level) if level or acceptable else 0
    while True:
        files = None if write is None else ParameterFiles(workspace, write)
        with suppress(OvertakenError):
            batch = _batch(workspace, n, index, budget, acceptable, replicates).repeated(replicates)
            table = record(workspace, batch, files.checked if files else None)
            if files:
                files.write([workspace.ledger.runs[run] for run in table["run"]])
            return table
        workspace = workspace.enter_context(workspace.again())


def _write_pending(workspace: Workspace, folder: Path) -> pd.DataFrame:
    files = ParameterFiles(workspace, folder)
    if not (pending := workspace.pending()):
        raise StateError(f"No run is pending. To propose some, give {option('n')} too.")
    files.write(pending)
    return inputs_frame(workspace, pending)


def _require_within_limit(
    workspace: Workspace, n: int | None, budget: float | None, replicates: int
) -> None:
    room = MOST_RUNS - len(workspace.ledger.runs)
    if n is not None:
        require_count(n, room)
    most = room // (n or (1 if budget else 2 * len(workspace.space.names) + 5))
    if replicates != 1:
        require_count(replicates, most, "replicates")
    if budget is not None:
        require_budget(budget)
        dearest = workspace.settings.all_levels[workspace.problem.matched_level].cost
        if dearest and budget / dearest > room:
            raise InputError(
                f"{option('budget', budget)} buys more than the {MOST_RUNS:,} runs that a "
                "study holds. Lower it, or correct the levels' costs."
            )


def _batch(
    workspace: Workspace,
    n: int | None,
    level: int,
    budget: float | None,
    acceptable: bool,
    replicates: int,
) -> Batch:
    chooser = planner(workspace, "acceptable" if acceptable else "design")
    if budget is not None:
        batch = chooser.within(budget / replicates)
        if not batch.levels:
            times = f" {replicates} times" if replicates > 1 else ""
            raise InputError(
                f"{option('budget', budget)} does not cover the cheapest run{times}. Raise it."
            )
        return batch
    if n is None:
        return chooser.screening(level)
    return chooser.acceptable(n, level) if acceptable else chooser.at_level(n, level)


def planner(workspace: Workspace, purpose: str = "design") -> Planner:
    stored = workspace.ledger.runs.values()
    runs = workspace.table([run for run in stored if not run.withdrawn])
    return Planner(workspace.history, runs, workspace.rng(purpose, len(stored)))


def record(
    workspace: Workspace, batch: Batch, check: Callable[[list[Run]], object] | None = None
) -> pd.DataFrame:
    """`check` sees the runs before they are stored, and may refuse them."""
    ledger, names = workspace.ledger, workspace.settings.level_names
    rows, specs = workspace.space.frame(batch.unit).to_dict("records"), workspace.settings.inputs
    for level, row in zip(batch.levels, rows, strict=True):
        row |= {k: s.stand_in for k, s in specs.items() if names[level] not in (s.levels or names)}
    entries: list[dict[str, Any]] = [
        {
            "run": ledger.new_id(offset),
            "level": names[level],
            "seed": int(workspace.rng("seed", ledger.new_id(offset)).integers(1, 2**31 - 1)),
            "values": values,
        }
        for offset, (level, values) in enumerate(zip(batch.levels, rows, strict=True))
    ]
    known = len(ledger.runs)
    if check:
        check([Run(one["run"], one["level"], one["values"], seed=one["seed"]) for one in entries])

    def decide() -> Event | None:
        if len(ledger.runs) != known:
            raise OvertakenError("Another command added runs meanwhile. Design again.")
        return event("design", entries, purpose=batch.purpose)

    ledger.commit(decide)

    counts = {name: batch.levels.count(level) for level, name in enumerate(names)}
    costs = [workspace.settings.all_levels[level].cost for level in batch.levels]
    price = "" if None in costs else f", at a cost of {sum(filter(None, costs)):,.6g}"
    workspace.console.say(f"Proposed {count_by_level(counts)}{price}. {batch.expected}".strip())
    return inputs_frame(workspace, [ledger.runs[str(entry["run"])] for entry in entries])

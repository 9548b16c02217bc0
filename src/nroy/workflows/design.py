"""`design`: proposing runs, and recording them as pending."""

from contextlib import suppress

import pandas as pd

from nroy.errors import InputError, StateError
from nroy.planning.spread import screening_design
from nroy.problem.settings import MOST_RUNS
from nroy.storage.folder import OvertakenError
from nroy.workflows.batches import Batch, Planner
from nroy.workflows.fitted import Fitted
from nroy.workflows.runs import inputs_frame
from nroy.workflows.wording import count_by_level, require_budget, require_count
from nroy.workflows.workspace import Workspace


def design(
    workspace: Workspace,
    n: int | None = None,
    level: str | None = None,
    budget: float | None = None,
    acceptable: bool = False,
    screening: bool = False,
) -> pd.DataFrame:
    if (n is not None) + (budget is not None) + screening != 1:
        raise InputError("design needs exactly one of -n N, --budget B and --screening. Give one.")
    if budget is not None and level is not None:
        raise InputError("--budget chooses the levels itself. Use -n N with --level.")
    if acceptable and n is None:
        raise InputError("--acceptable needs the number of runs. Give -n N.")
    _require_room(workspace, n, budget)
    index = workspace.settings.level_index(level) if level or acceptable else 0
    while True:
        with suppress(OvertakenError):
            return record(workspace, _batch(workspace, n, index, budget, acceptable))
        workspace = workspace.enter_context(workspace.again())


def _require_room(workspace: Workspace, n: int | None, budget: float | None) -> None:
    room = MOST_RUNS - len(workspace.ledger.runs)
    if n is not None:
        require_count(n, room)
    if budget is not None:
        require_budget(budget)
        dearest = workspace.settings.all_levels[workspace.problem.matched_level].cost
        if dearest and budget / dearest > room:
            raise InputError(
                f"--budget {budget:g} buys more than the {MOST_RUNS:,} runs that a study holds. "
                "Lower it, or correct the levels' costs."
            )


def _batch(
    workspace: Workspace, n: int | None, level: int, budget: float | None, acceptable: bool
) -> Batch:
    fitted, space = Fitted(workspace), workspace.space
    if budget is not None:
        batch = Planner(fitted).within(budget)
        if not batch.levels:
            raise InputError(f"--budget {budget:g} does not cover the cheapest run. Raise it.")
        return batch
    if n is None:
        if fitted.found.volume < 1:
            raise StateError("A screening design spans the whole box, which is cut. Use -n N.")
        unit = space.snap(screening_design(len(space.names)))
        return Batch([level] * len(unit), unit, purpose="screening")
    if acceptable:
        if not workspace.summaries:
            raise StateError("There is no match to draw acceptable runs from. Run `nroy wave`.")
        points = fitted.sample(n, workspace.rng("acceptable", len(workspace.ledger.runs)))
        unit = space.snap(space.complete(points, space.control_setting()))
        return Batch([level] * n, unit, purpose="acceptable")
    return Planner(fitted).at_level(n, level)


def record(workspace: Workspace, batch: Batch) -> pd.DataFrame:
    ledger, names = workspace.ledger, workspace.settings.level_names
    rows = workspace.space.frame(batch.unit).to_dict("records")
    entries = [
        {
            "run": ledger.new_id(offset),
            "level": names[level],
            "seed": int(workspace.rng("seed", ledger.new_id(offset)).integers(1, 2**31 - 1)),
            "values": values,
        }
        for offset, (level, values) in enumerate(zip(batch.levels, rows, strict=True))
    ]
    known = len(ledger.runs)
    with workspace.folder.locked():
        ledger.refresh()
        if len(ledger.runs) != known:
            raise OvertakenError("Another command added runs meanwhile. Design again.")
        ledger.append("design", entries, purpose=batch.purpose)

    counts = {name: batch.levels.count(level) for level, name in enumerate(names)}
    costs = [workspace.settings.all_levels[level].cost for level in batch.levels]
    price = "" if None in costs else f", at a cost of {sum(filter(None, costs)):,.6g}"
    workspace.console.say(f"Proposed {count_by_level(counts)}{price}. {batch.expected}".strip())
    return inputs_frame(workspace, [ledger.runs[str(entry["run"])] for entry in entries])

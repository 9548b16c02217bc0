"""`match`: design, run and wave, until there is a verdict.

Each step follows from what is stored and nothing else, so an interrupted match resumes exactly.
"""

from contextlib import suppress

from nroy.errors import InputError
from nroy.storage.folder import OvertakenError, as_json
from nroy.workflows.batches import Planner
from nroy.workflows.design import record
from nroy.workflows.fitted import Fitted
from nroy.workflows.run import require_simulator, run
from nroy.workflows.status import BUDGET_FILE, budget_marker, verdict
from nroy.workflows.wave import has_news, wave
from nroy.workflows.wording import require_budget
from nroy.workflows.workspace import Workspace

WAVES = 4
"""The budget is shared among this many waves, unless they would be too small or too large."""

_REASONS = {
    "converged": "The match has converged: more runs would hardly shrink the region.",
    "empty": "The match has stopped: no input is consistent with the observations.",
    "budget": "The match has stopped: the budget is spent.",
}


def match(workspace: Workspace, budget: float, detach: bool = False) -> None:
    require_budget(budget)
    if not len(workspace.problem.observations):
        raise InputError(
            "study.toml has no [observations], so there is nothing to match. Add them."
        )
    require_simulator(workspace, detach)
    while True:
        with workspace.again() as current, suppress(OvertakenError):
            if not _advance(current, budget, detach):
                return


def _advance(workspace: Workspace, budget: float, detach: bool) -> bool:
    """Take one step. Whether there is another to take now."""
    workspace.require_fresh()
    if workspace.pending():
        return run(workspace, detach) == 0
    if has_news(workspace) and _can_fit(workspace) and verdict(workspace) != "empty":
        wave(workspace)
        return True
    reason = verdict(workspace)
    if reason in ("continue", "budget"):
        planner = Planner(Fitted(workspace))
        cheapest = planner.costs[0]
        left = budget - (workspace.cost or 0.0)
        share = left / max(1, WAVES - len(workspace.summaries))
        share = max(share, (3 * len(workspace.space.names) + 2) * cheapest)
        batch = planner.within(left, aim=left if share > 0.75 * left else share)
        if batch.levels:
            record(workspace, batch)
            return True
        reason = "budget"
        with workspace.folder.locked():
            workspace.folder.write(BUDGET_FILE, as_json(budget_marker(workspace)))
    workspace.console.say(f"{_REASONS[reason]} Its cost is {workspace.cost:g}, of {budget:g}.")
    return False


def _can_fit(workspace: Workspace) -> bool:
    """Whether the runs are enough for a first emulator, and for a link to the matched level."""
    runs = workspace.completed()
    levels = runs.level[~runs.failed].tolist()
    matched = workspace.problem.matched_level
    base = next((level for level in range(matched + 1) if levels.count(level) >= 3), None)
    if base is None or base == matched:
        return base is not None
    stated = any(
        any(link.stated) for link in Fitted(workspace).encoding.links[base + 1 : matched + 1]
    )
    return stated or any(level > base for level in levels)

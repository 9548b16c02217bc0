"""`match`: design, run and wave, until there is a verdict.

Each step follows from what is stored and nothing else, so an interrupted match resumes exactly.
"""

from contextlib import suppress

from nroy.errors import InputError
from nroy.storage.folder import OvertakenError, as_json
from nroy.workflows.batches import Planner, level_costs
from nroy.workflows.design import record
from nroy.workflows.fitted import Fitted
from nroy.workflows.next_wave import MoreRunsNeededError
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
    cheapest = level_costs(workspace.problem)[0]
    if workspace.pending():
        return run(workspace, detach) == 0
    obstacle = ""
    if has_news(workspace) and verdict(workspace) != "empty":
        try:
            wave(workspace)
            return True
        except MoreRunsNeededError as error:
            obstacle = f"\n  {error}"
    reason = verdict(workspace)
    if reason in ("continue", "budget"):
        planner = Planner(Fitted(workspace))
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
    spent = f"Its cost is {workspace.cost:g}, of {budget:g}."
    workspace.console.say(f"{_REASONS[reason]} {spent}{obstacle}")
    return False

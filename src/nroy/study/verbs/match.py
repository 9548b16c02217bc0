"""`match`: design, run and wave, until there is a verdict.

Each step follows from what is stored and nothing else, so an interrupted match resumes exactly.
"""

from contextlib import suppress

from nroy.design.planner import level_costs
from nroy.errors import InputError
from nroy.matching.next_wave import MoreRunsNeededError
from nroy.records import as_json
from nroy.study.storage.stores import OvertakenError
from nroy.study.verbs.design import planner, record
from nroy.study.verbs.run import require_simulator, run
from nroy.study.verbs.status import BUDGET_FILE, budget_marker, verdict
from nroy.study.verbs.wave import has_news, wave
from nroy.study.wording import require_budget
from nroy.study.workspace import Workspace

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
    level_costs(workspace.problem)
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
        batch = planner(workspace).for_match(budget - (workspace.cost or 0.0))
        if batch.levels:
            record(workspace, batch)
            return True
        reason = "budget"
        with workspace.store.locked():
            workspace.store.write(BUDGET_FILE, as_json(budget_marker(workspace)))
    spent = f"Its cost is {workspace.cost:g}, of {budget:g}."
    workspace.console.say(f"{_REASONS[reason]} {spent}{obstacle}")
    return False

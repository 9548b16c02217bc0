"""`match`: design, run and wave, until there is a verdict.

Each step follows from what is stored and nothing else, so an interrupted match resumes exactly.
"""

from contextlib import suppress
from numbers import Integral

from nroy.design.planner import CONFIRMING, level_costs
from nroy.design.schedule import Allowance, next_batch
from nroy.errors import InputError
from nroy.interface import option
from nroy.matching.cascade import MoreRunsNeededError
from nroy.records import as_json
from nroy.study.arguments import require_budget
from nroy.study.storage.stores import OvertakenError
from nroy.study.verbs.design import planner, record
from nroy.study.verbs.run import require_simulator, run
from nroy.study.verbs.status import BUDGET_FILE, budget_marker, verdict
from nroy.study.verbs.wave import has_news, wave
from nroy.study.workspace import Workspace

_REASONS = {
    "converged": "The match has converged: more runs would hardly shrink the region.",
    "empty": "The match has stopped: no input is consistent with the observations.",
    "waves": "The match has stopped: it has made the waves that it was allowed.",
    "budget": "The match has stopped: the budget is spent.",
}


def match(workspace: Workspace, budget: float, waves: int | None, detach: bool) -> None:
    require_budget(budget)
    if waves is not None and not (isinstance(waves, Integral) and waves > 0):
        raise InputError(f"{option('waves')} is {waves}. Give a whole number, 1 or more.")
    if not len(workspace.problem.observations):
        raise InputError(
            "study.toml has no [observations], so there is nothing to match. Add them."
        )
    require_simulator(workspace, detach)
    level_costs(workspace.problem)
    last = None if waves is None else len(workspace.wave_names) + waves
    while True:
        with workspace.again() as current, suppress(OvertakenError):
            if not _advance(current, budget, last, detach):
                return


def _advance(workspace: Workspace, budget: float, last: int | None, detach: bool) -> bool:
    """Take one step towards wave `last`. Whether there is another to take now."""
    workspace.require_fresh()
    waves, spent = None if last is None else last - len(workspace.wave_names), workspace.cost or 0.0
    if waves is not None and waves <= 0:
        if (reason := verdict(workspace)) == "continue":
            reason = "budget" if _is_spent(workspace, budget) else "waves"
        return _stop(workspace, reason, budget)
    if workspace.pending():
        return run(workspace, detach) == 0
    newest = next(reversed(workspace.ledger.runs.values()), None)
    confirmed = newest is not None and newest.purpose == CONFIRMING
    obstacle = ""
    if has_news(workspace):
        try:
            wave(workspace, thorough=confirmed or waves == 1 or _is_spent(workspace, budget))
            return True
        except MoreRunsNeededError as error:
            obstacle = f"\n  {error}"
    batch = next_batch(planner(workspace), Allowance(spent, budget - spent, waves), confirmed)
    if batch is not None and batch.levels:
        record(workspace, batch)
        return True
    return _stop(workspace, verdict(workspace) if batch is None else "budget", budget, obstacle)


def _is_spent(workspace: Workspace, budget: float) -> bool:
    return budget * (1 + 1e-9) - (workspace.cost or 0.0) < level_costs(workspace.problem)[0]


def _stop(workspace: Workspace, reason: str, budget: float, obstacle: str = "") -> bool:
    if reason == "budget":
        with workspace.store.locked():
            workspace.store.write(BUDGET_FILE, as_json(budget_marker(workspace)))
    workspace.console.say(
        f"{_REASONS[reason]} Its cost is {workspace.cost:g}, of {budget:g}.{obstacle}"
    )
    return False

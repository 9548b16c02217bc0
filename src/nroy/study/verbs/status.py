"""`status`: where the study stands, and what to do next. It reads summaries, never fits."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from nroy.errors import InputError, counted, listing
from nroy.interface import command
from nroy.matching.rules import Rules
from nroy.matching.runs import compare, compared_runs
from nroy.matching.suspects import usable
from nroy.matching.target import Target
from nroy.matching.wave import Summary
from nroy.problem.settings import UNNAMED
from nroy.runners.jobs import has_result
from nroy.study.verbs.runs import live_state
from nroy.study.workspace import Workspace

_PRIVATE = ("fingerprints", "run_ids", "ranges", "event", "simulated", "emulated", "suspects")
BUDGET_FILE = "budget.json"


def status(workspace: Workspace) -> dict[str, Any]:
    last = workspace.summaries[-1] if workspace.summaries else None
    runs = workspace.ledger.runs.values()
    states = {run.id: live_state(workspace, run) for run in runs}
    totals = Counter(states.values())
    done = Counter(workspace.level_of(run) for run in runs if states[run.id] == "done")
    names = [name or UNNAMED for name in workspace.settings.level_names]
    result = {
        "verdict": verdict(workspace),
        "volume": last.volume if last else 1.0,
        "volume_se": last.volume_se if last else 0.0,
        "constraints": [one.title for one in workspace.settings.constraints],
        "cost": workspace.cost,
        "runs": {name: done[level] for level, name in enumerate(names)},
        "failed": totals["failed"],
        "pending": totals["pending"] + totals["running"],
        "running": totals["running"],
        "withdrawn": totals["withdrawn"],
        "unused": len(workspace.unused()),
        "stale": [
            f"wave {k}: {what}" for k, changed in workspace.stale.items() for what in changed
        ],
        "suspects": _suspects(workspace),
        "acceptable": _acceptable(workspace),
        "more_runs": _more_runs(workspace),
        "waves": [public(summary) for summary in workspace.summaries],
    }
    return result | {"next": _next_step(workspace, result)}


def public(summary: Summary) -> dict[str, Any]:
    return {key: value for key, value in asdict(summary).items() if key not in _PRIVATE}


def budget_marker(workspace: Workspace) -> dict[str, Any]:
    """The state in which `match` ran out of budget. The verdict lasts while that state does."""
    return {"waves": workspace.wave_names, "runs": len(workspace.ledger.runs)}


def verdict(workspace: Workspace) -> str:
    if workspace.stale:
        return "stale"
    last = workspace.summaries[-1] if workspace.summaries else None
    found = last.verdict if last else "continue"
    if (
        last
        and found == "converged"
        and len(last.observations) < len(workspace.problem.observations)
    ):
        found = "continue"
    if found == "continue" and workspace.store.read_json(BUDGET_FILE) == budget_marker(workspace):
        return "budget"
    return found


def _more_runs(workspace: Workspace) -> str | None:
    """What the variance budget says of further runs."""
    if workspace.stale or not workspace.summaries or not workspace.summaries[-1].removable:
        return None
    last = workspace.summaries[-1]
    ranked = sorted(last.removable, key=lambda name: -last.removable[name])
    ratio = last.removable[ranked[0]]
    share = f"{max(0.01, 1 - 1 / (1 + ratio)):.0%} of the variance of {ranked[0]}"
    if ratio <= 0.1:
        return f"More runs would help little: the emulators add at most {share}."
    sources = last.budget[ranked[0]]
    if sources["nugget"] > 2 * sources["emulator"]:
        return (
            f"More runs would help only if the simulator is not noisy: {share} is the emulator's, "
            "mostly scatter between nearby runs. If it is noisy, make replicates, or set "
            "stochastic = true under [runs]."
        )
    return f"More runs would help: the emulators add {share}."


def _suspects(workspace: Workspace) -> list[dict[str, str]]:
    """Those that the last wave's fits showed, and those that show without one."""
    last, stored = workspace.summaries[-1:], workspace.ledger.runs
    found = {one["run"]: one["reason"] for summary in last for one in summary.suspects}
    with suppress(InputError):  # a run that the statement cannot hold is for a wave to refuse
        found |= usable(workspace.completed(), workspace.problem)[1]
    standing = (run for run in found if run in stored and not stored[run].withdrawn)
    return [{"run": run, "reason": found[run]} for run in standing]


def _acceptable(workspace: Workspace) -> dict[str, int] | None:
    """Of the finished runs that were drawn as acceptable, how many met every observation."""
    stored = workspace.ledger.runs.values()
    drawn = [r for r in stored if r.purpose == "acceptable" and r.settled and not r.withdrawn]
    problem = workspace.problem
    if not drawn or workspace.stale or not workspace.summaries or not len(problem.observations):
        return None
    last, runs = workspace.summaries[-1], workspace.table(drawn)
    runs = compared_runs(runs, problem)
    components = problem.discrepancy(problem.matched_level, last.simulated)
    target = Target.of(problem.observations, components, list(problem.outputs))
    found = [
        one for one in compare(runs, target, Rules(last.cutoffs), problem.space) if len(one.runs)
    ]
    return (
        {"runs": len(runs), "matched": sum(len(one.matching) for one in found)} if found else None
    )


def _making_runs(workspace: Workspace, pending: int, running: int) -> str:
    folders = (workspace.store.run_folder(run.id) for run in workspace.pending())
    if finished := sum(map(has_result, folders)):
        return f"Collect {counted(finished, 'finished run')} with {command('run')}."
    if running == pending:
        return (
            f"Wait for {counted(running, 'run')} under way. {command('run')} collects the results."
        )
    how = (
        command("run") if workspace.has_simulator else f"your simulator, and then {command('add')}"
    )
    return f"Make {counted(pending - running, 'pending run')} with {how}."


def _next_step(workspace: Workspace, found: dict[str, Any]) -> str:
    if found["stale"]:
        return f"Run {command('redo')} to refit the stale waves from the stored runs."
    if found["pending"]:
        return _making_runs(workspace, found["pending"], found["running"])
    if found["verdict"] == "empty":
        return (
            "Revisit the discrepancy, the observations or the ranges, "
            f"and then run {command('redo')}."
        )
    if found["verdict"] == "converged":
        return (
            f"Use the region: {command('report')}, {command('sample')}, "
            f"{command('calibrate')}, or {command('design', acceptable=True)}."
        )
    if not workspace.problem.outputs and any(found["runs"].values()):
        return f"List the outputs under [outputs] in study.toml, and run {command('wave')}."
    if found["unused"]:
        return f"Run {command('wave')}, to use {counted(found['unused'], 'new run')}."
    if not workspace.summaries:
        return f"Propose runs with {command('design')}, or store your own with {command('add')}."
    observations = workspace.problem.observations
    if not len(observations):
        return (
            "Add [observations] to study.toml to match, "
            f"or use {command('predict')} and {command('validate')}."
        )
    last = workspace.summaries[-1]
    unused = [
        name
        for row, name in enumerate(observations.names)
        if name not in last.observations
        and not last.set_aside.keys() & observations.outputs_of(row)
    ]
    if unused:
        return f"Run {command('wave')}: the last wave did not use {listing(unused)}."
    if found["verdict"] == "budget":
        return (
            f"The budget is spent. See {command('report')}, "
            f"or run {command('match')} with a larger one."
        )
    return (
        f"Propose more runs in the region with {command('design')}, "
        f"or let {command('match')} carry on."
    )

"""What the study has found, in plain words: the report's first screen."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from nroy.errors import counted
from nroy.interface import command
from nroy.matching.rules import Rules
from nroy.matching.runs import compare, compared_runs
from nroy.report.snapshot import Snapshot
from nroy.report.wording import number, percent, sentences, series, share

Tone: TypeAlias = Literal["good", "wary", "bad", "plain"]
_WIDENED = 4.0  # an inflation of the variance that is worth a mention


@dataclass(frozen=True)
class Finding:
    question: str
    answer: str  # a few words
    detail: str
    tone: Tone


_Answer: TypeAlias = tuple[str, str, Tone]


def findings(study: Snapshot) -> list[Finding]:
    answers = {
        "Is the model consistent with the data?": _consistent(study),
        "How much of the space is left?": _left(study),
        "Which inputs are pinned down?": _pinned(study),
        "Can the emulators be trusted?": _trusted(study),
        "What next?": _next(study),
    }
    return [Finding(question, *answer) for question, answer in answers.items()]


def _consistent(study: Snapshot) -> _Answer:
    observations = study.problem.observations
    if stale := study.status["stale"]:
        return "Not known", f"The waves are out of date ({series(stale, 2)}).", "wary"
    if not len(observations):
        return "Not tested", "The study has no observations.", "plain"
    if not study.cuts:
        return "Not tested yet", "No wave has compared the model with the observations.", "plain"
    if conflict := study.summaries[-1].conflict:
        names = conflict["observations"]
        detail = (
            f"No input meets {series(names)}{' together' * (len(names) > 1)} within the stated "
            f"errors and discrepancy. The closest has implausibility "
            f"{number(conflict['implausibility'])}."
        )
        return "No", detail, "bad"
    used = {name for summary in study.summaries for name in summary.observations}
    unused = [name for name in observations.names if name not in used]
    which = "the observation" if len(used) == 1 else f"all {len(used)} observations"
    matched, evidence = _matching_runs(study)
    settled = study.status["verdict"] == "converged" or matched > 0
    detail = sentences(
        f"Some inputs {'meet' if settled else 'may meet'} {which}{' used' * bool(unused)}, within "
        "the stated errors and discrepancy.",
        evidence,
        f"Not used yet: {series(unused)}." * bool(unused),
    )
    return ("Yes", detail, "good") if settled else ("So far, yes", detail, "wary")


def _matching_runs(study: Snapshot) -> tuple[int, str]:
    """How many runs at the matched level meet every observation: evidence with no emulator."""
    runs, last, space = study.runs, study.summaries[-1], study.problem.space
    runs = runs[(runs.level == study.problem.matched_level) & ~runs.failed]
    if not len(runs):
        return 0, "There is no run at the matched level to confirm it."
    compared = list(
        compare(compared_runs(runs, study.problem), study.target, Rules(last.cutoffs), space)
    )
    if len(compared) != 1 or not len(runs := compared[0].runs) or not last.cutoffs:
        return 0, ""
    matched = len(compared[0].matching)
    level = study.at_level(study.problem.matched_level)
    where = f" at {level}" * bool(level)
    if len(runs) == 1:
        return matched, f"The one completed run{where} {'does' if matched else 'does not'}."
    verb = "do" if matched > 1 else "does"
    what = "means of replicates" if study.problem.compares_mean else "completed runs"
    return matched, f"Of the {len(runs):,} {what}{where}, {matched or 'none'} {verb}."


def _left(study: Snapshot) -> _Answer:
    status = study.status
    if status["stale"]:
        return "Not known", "The region must be cut again.", "wary"
    spent = counted(sum(status["runs"].values()), "completed run")
    priced = status["cost"] and len(study.level_names) > 1
    spent += f", costing {number(status['cost'])} in all" if priced else ""
    if not study.cuts:
        return "All of it", f"Nothing is ruled out. The study has {spent}.", "plain"
    history = f"after {counted(len(study.summaries), 'wave')} and {spent}"
    if not status["volume"]:
        return "None", f"Every input is ruled out, {history}.", "bad"
    volume, error = status["volume"], status["volume_se"] / status["volume"]
    odds = f", about one part in {float(f'{1 / volume:.2g}'):,.0f}," * (1e-10 < volume < 0.05)
    detail = sentences(
        f"That much{odds} is not ruled out {history}.",
        f"The figure's standard error is {error:.0%} of it." * (error >= 0.02),
        study.unexplored,
    )
    return f"{share(volume).capitalize()} of {study.whole}", detail, "plain"


def _pinned(study: Snapshot) -> _Answer:
    if not study.cuts or study.history.explored.empty:
        why = "There is no region" if study.cuts else "No region has been cut"
        return "None", f"{why} to narrow them.", "plain"
    ranked = sorted(study.constraints, key=lambda constraint: constraint.width)
    pinned, narrowed, tied, thinned, free = (
        [c for c in ranked if c.verdict == verdict]
        for verdict in ("pinned down", "narrowed", "tied to others", "thinned", "free")
    )
    best = [f"{c.name} ({c.left})" for c in pinned]
    detail = sentences(
        f"Left with half their range or less: {series(best, 3)}." * bool(pinned),
        f"Narrowed: {series((c.name for c in narrowed), 3)}." * bool(narrowed),
        f"Constrained only in combination: {series((c.name for c in tied), 3)}." * bool(tied),
        f"Thinned in part of their range: {series((c.name for c in thinned), 3)}." * bool(thinned),
        f"Still free: {series((c.name for c in free), 3)}." * bool(free),
    )
    return f"{len(pinned) or 'None'} of {len(ranked)}", detail, "plain"


def _trusted(study: Snapshot) -> _Answer:
    if not study.waves:
        why = "They are out of date." if study.status["stale"] else "No wave has fitted any."
        return "Not known", why, "wary" if study.status["stale"] else "plain"
    cut, last = study.history.region.cuts[-1], study.summaries[-1]
    tested = study.tested(cut)
    errors = [f[name].standardised for f in tested.values() for name in f.keys() - cut.set_aside]
    aside = f"Set aside, and not used to cut: {series(last.set_aside, 3)}." * bool(last.set_aside)
    if suspects := [one["run"] for one in study.status["suspects"]]:
        aside = sentences(
            aside, f"Suspect runs, which they do not learn from: {series(suspects, 3)}."
        )
    if not errors:
        return "Not known", sentences("None could be cross-validated.", aside), "wary"
    sizes = np.abs(np.concatenate(errors))
    cover = float(np.mean(sizes <= 3))
    widened = [
        name
        for name in cut.emulator.outputs
        if name not in cut.set_aside
        and any(
            cut.emulator.describe(name, k).get("inflation", 1) > _WIDENED
            for k in study.levels(cut, name)
        )
    ]
    matched = max((len(runs.rows) for runs in tested.get(cut.level, {}).values()), default=0)
    few = f"only {counted(matched, 'run')}" if matched else "no run"
    few += f" at {study.at_level(cut.level)}" * (len(study.level_names) > 1)
    detail = sentences(
        f"In cross-validation, {percent(cover)} of {len(sizes):,} predictions fall within 3 sd.",
        f"That is after more than doubling the sd of {series(widened, 3)}." * bool(widened),
        f"But {few} could be checked." * (matched < 5),
        aside,
    )
    if cover < 0.97 or matched < 5 or suspects:
        return "With caution", detail, "wary"
    return ("Most of them", detail, "wary") if aside else ("Yes", detail, "good")


def _next(study: Snapshot) -> _Answer:
    status = study.status
    verdict, advice = status["verdict"], status["next"]
    if verdict == "stale":
        return "Refit", advice, "wary"
    if status["pending"]:
        return "Finish the runs", advice, "plain"
    if verdict == "empty":
        return "Revisit the assumptions", advice, "plain"
    answer = "Carry on" if len(study.runs) else "Make runs"
    if verdict == "converged":
        answer = "Use the region"
        advice = (
            f"Draw from the region with {command('sample')}, "
            f"or weigh it with {command('calibrate')}."
        )
    elif verdict == "budget":
        answer = "Stop, or spend more"
        advice = f"The budget is spent; {command('match')} carries on with a larger one."
    return answer, sentences(status["more_runs"], advice), "plain"

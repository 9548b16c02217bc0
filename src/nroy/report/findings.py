"""What the study has found, in plain words: the report's first screen."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from nroy.errors import counted
from nroy.interface import command
from nroy.report.checks import Checks
from nroy.report.snapshot import Snapshot
from nroy.report.wording import number, percent, sentences, series, share, small_percent

Tone: TypeAlias = Literal["good", "wary", "bad", "plain"]
_WIDENED = 2.0  # a factor on an sd that is worth a mention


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
    if conflict := study.conflict:
        names = list(map(study.names.observation, conflict["observations"]))
        detail = (
            f"No input meets {series(names)}{' together' * (len(names) > 1)} within the stated "
            f"errors and discrepancy. The closest has implausibility "
            f"{number(conflict['implausibility'])}."
        )
        return "No", detail, "bad"
    used = {name for summary in study.summaries for name in summary.observations}
    unused = [study.names.observation(name) for name in observations.names if name not in used]
    which = {1: "the observation", 2: "both observations"}.get(
        len(used), f"all {len(used)} observations"
    )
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
    level = study.at_level(study.problem.matched_level)
    where = f" at {level}" * bool(level)
    if not study.compared:
        return 0, f"There is no run{where} to confirm it."
    if len(study.compared) > 1 or not len(runs := study.compared[0].runs):
        return 0, ""
    if not study.summaries[-1].cutoffs:
        return 0, ""
    if controls := study.problem.space.controls:
        where += f" with {series(map(study.names.of, controls), 2)} as observed"
    matched = len(study.compared[0].matching)
    if len(runs) == 1:
        return matched, f"The one completed run{where} {'does' if matched else 'does not'}."
    verb = "do" if matched > 1 else "does"
    what = "means of replicates" if study.problem.compares_mean else "completed runs"
    return matched, f"Of the {len(runs):,} {what}{where}, {matched or 'none'} {verb}."


def _left(study: Snapshot) -> _Answer:
    status = study.status
    if status["stale"]:
        return "Not known", sentences("The region must be found again.", _runs(study)), "wary"
    if not study.cuts:
        return "All of it", sentences("Nothing is ruled out.", _runs(study)), "plain"
    after = f"after {counted(len(study.summaries), 'wave')}"
    if not status["volume"]:
        return "None", sentences(f"Every input is ruled out, {after}.", _runs(study)), "bad"
    volume, error = status["volume"], status["volume_se"] / status["volume"]
    odds = f", about one part in {float(f'{1 / volume:.2g}'):,.0f}," * (1e-10 < volume < 0.05)
    detail = sentences(
        f"That much{odds} is not ruled out {after}.",
        f"The figure's standard error is {error:.0%} of it." * (error >= 0.02),
        study.unexplored,
        _runs(study),
    )
    return f"{share(volume).capitalize()} of {study.whole}", detail, "plain"


def _runs(study: Snapshot) -> str:
    """How many there are, and what they cost, unless that would only count them again."""
    status, settings = study.status, study.problem.settings
    made = counted(sum(status["runs"].values()), "completed run")
    made += f" and {status['failed']:,} that failed" * bool(status["failed"])
    if status["cost"] and (len(study.level_names) > 1 or settings.cost_unit):
        made += f", costing {study.names.spent(status['cost'])}"
        made += " with those pending" * bool(status["pending"])
    late = f"The last wave came before {status['unused']:,} of them."
    return sentences(f"The study has {made}.", late * bool(study.waves and status["unused"]))


def _pinned(study: Snapshot) -> _Answer:
    if study.status["stale"]:
        return "Not known", "The region must be found again.", "wary"
    if not study.cuts or study.history.explored.empty:
        why = "There is no region" if study.cuts else "No region has been cut"
        return "None", f"{why} to narrow them.", "plain"
    ranked = sorted(study.constraints, key=lambda constraint: constraint.width)
    pinned, narrowed, tied, thinned, free = (
        [c for c in ranked if c.verdict == verdict]
        for verdict in ("pinned down", "narrowed", "tied to others", "thinned", "free")
    )
    names = study.names
    best = [f"{names.of(c.name)} ({names.amount(c.name, c.left)})" for c in pinned]
    others = {
        "Narrowed": narrowed,
        "Constrained only in combination": tied,
        "Thinned out in part of their range": thinned,
        "Still free": free,
    }
    detail = sentences(
        f"Left with half their range or less: {series(best, 3)}." * bool(pinned),
        *(f"{k}: {series((names.of(c.name) for c in v), 3)}." for k, v in others.items() if v),
    )
    return f"{len(pinned) or 'None'} of {len(ranked)}", detail, "plain"


def _trusted(study: Snapshot) -> _Answer:
    suspects = _suspects(study)
    if not study.waves:
        why = "They are out of date." if study.status["stale"] else "No wave has fitted any."
        wary = study.status["stale"] or suspects
        return "Not known", sentences(why, suspects), "wary" if wary else "plain"
    checks, of = study.checks(), study.names.of
    cut, tested = checks.cut, checks.tested
    used = [name for name in cut.emulator.outputs if name not in cut.set_aside]
    errors = [
        found[name].standardised for found in tested.values() for name in used if name in found
    ]
    aside = f"Set aside, and ruling nothing out: {series(map(of, cut.set_aside), 3)}."
    aside *= bool(cut.set_aside)
    if not errors:
        return "Not known", sentences("None could be tested.", aside, suspects), "wary"
    sizes = np.abs(np.concatenate(errors))
    cover = float(np.mean(sizes <= 3))
    widened = [
        of(name)
        for name in used
        if any(checks.widening(name, k) > _WIDENED for k in checks.levels(name))
    ]
    matched = max((len(runs.rows) for runs in tested.get(cut.level, {}).values()), default=0)
    few = f"only {counted(matched, 'run')}" if matched else "no run"
    few += f" at {study.at_level(cut.level)}" * (len(study.level_names) > 1)
    detail = sentences(
        f"Tested on runs left out of their fit, {percent(cover)} of {len(sizes):,} predictions "
        "fall within 3 sd.",
        f"That is after more than doubling the sd of {series(widened, 3)}." * bool(widened),
        f"But {few} could be checked." * (matched < 5),
        _weakest(study, checks),
        aside,
        suspects,
    )
    if cover < 0.97 or matched < 5 or suspects:
        return "With caution", detail, "wary"
    return ("Most of them", detail, "wary") if aside else ("Yes", detail, "good")


def _weakest(study: Snapshot, checks: Checks) -> str:
    used = [name for name in checks.errors if name not in checks.cut.set_aside]
    named = [name for name in checks.weak if name in used][:3] or used[:1]
    sizes = series(small_percent(checks.errors[name]) for name in named)
    if len(checks.errors) == 1:
        return f"The typical error is {sizes} of the runs' spread."
    names = series(map(study.names.of, named))
    subject = f"is {names}, whose error is" if len(named) == 1 else f"are {names}, whose errors are"
    return f"The weakest {subject} {sizes} of the runs' spread."


def _suspects(study: Snapshot) -> str:
    if not (suspects := study.status["suspects"]):
        return ""
    if len(suspects) == 1:
        return f"Run {suspects[0]['run']} is suspect: {suspects[0]['reason']}"
    names = series((one["run"] for one in suspects), 3)
    return f"Suspect runs, whose odd values they do not learn from: {names}."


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
    if more := status["more_runs"]:
        removable = study.summaries[-1].removable
        worst = max(removable, key=lambda name: removable[name])
        more = more.replace(f"variance of {worst}", f"variance of {study.names.observation(worst)}")
    return answer, sentences(more, advice), "plain"

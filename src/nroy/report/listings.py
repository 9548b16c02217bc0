"""The report's tables. Each function gives None where the study has nothing to list."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nroy.interface import command
from nroy.report.constraints import declared
from nroy.report.results import staleness
from nroy.report.snapshot import Snapshot
from nroy.report.wording import number, numbers, percent, series, share

_MOST_OPEN = 12  # a longer table starts folded


@dataclass(frozen=True)
class Bar:
    """Stretches of a range, as shares of it: from, and how far."""

    pieces: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Listing:
    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Bar]]
    open_up_to: int = _MOST_OPEN

    @property
    def folded(self) -> bool:
        return len(self.rows) > self.open_up_to


def _filled(
    columns: Sequence[str], rows: Sequence[Sequence[str]]
) -> tuple[list[str], list[list[str]]]:
    """Without the columns that are blank in every row."""
    kept = [k for k in range(len(columns)) if any(row[k] for row in rows)]
    return [columns[k] for k in kept], [[row[k] for k in kept] for row in rows]


def inputs(study: Snapshot) -> Listing:
    if not study.cuts or study.history.explored.empty:
        rows = [
            (name, declared(spec), spec.role) for name, spec in study.problem.space.inputs.items()
        ]
        return Listing("The inputs", "As declared.", ("input", "range", "role"), rows, 40)
    return Listing(
        "What is left of each input",
        "The bar is the declared range on its own scale, and its blue part holds the middle 99% "
        "of the region; the most constrained come first.",
        ("input", "", "left", "declared", ""),
        [(c.name, Bar(c.pieces), c.left, declared(c.spec), c.verdict) for c in study.constraints],
        40,
    )


def waves(study: Snapshot) -> Listing | None:
    rows = [
        (
            str(summary.number),
            " + ".join(f"{n:,} {level}".strip() for level, n in summary.runs.items() if n),
            str(len(summary.observations)),
            ", ".join(f"{rule} {number(cutoff)}" for rule, cutoff in summary.cutoffs.items()),
            share(summary.volume) if summary.volume else "nothing",
            "" if summary.cost is None else number(summary.cost),
            summary.verdict,
        )
        for summary in study.summaries
    ]
    columns = "wave", "runs fitted", "observations", "cutoffs", "left", "total cost", "verdict"
    caption = "A wave fits the runs in and near the region, whichever wave they were made for."
    stale = " These waves are stale." * bool(study.status["stale"])
    return Listing("The waves", caption + stale, *_filled(columns, rows)) if rows else None


def notes(study: Snapshot) -> Listing | None:
    rows = [(str(summary.number), note) for summary in study.summaries for note in summary.notes]
    caption = "What each wave remarked on."
    return Listing("Notes", caption, ("wave", "note"), rows) if rows else None


def suspects(study: Snapshot) -> Listing | None:
    rows = [(one["run"], one["reason"]) for one in study.status["suspects"]]
    caption = "The emulators do not learn from these values."
    return Listing("Suspect runs", caption, ("run", "why"), rows) if rows else None


def set_aside(study: Snapshot) -> Listing | None:
    rows = [
        (name, str(summary.number), reason)
        for summary in reversed(study.summaries)
        for name, reason in summary.set_aside.items()
    ]
    caption = "A wave rules nothing out with an output that it cannot emulate safely."
    return Listing("Outputs set aside", caption, ("output", "wave", "why"), rows) if rows else None


def emulators(study: Snapshot) -> Listing | None:
    if not study.waves:
        return None
    cut = study.history.region.cuts[-1]
    tested, rows = study.tested(cut), []
    for name in cut.emulator.outputs:
        for level in study.levels(cut, name):
            made, scores = cut.emulator.describe(name, level), ["0", "", ""]
            if (runs := tested.get(level, {}).get(name)) is not None:
                rmse = float(np.sqrt(np.mean((runs.actual - runs.mean) ** 2)))
                cover = float(np.mean(np.abs(runs.standardised) <= 3))
                scores = [str(len(runs.rows)), number(rmse, 2), percent(cover)]
            widening = f"{float(made.get('inflation', 1)) ** 0.5:.2f}"
            texts = (str(made.get(key, "")) for key in ("transform", "covariance", "link"))
            rows.append([name, study.level_names[level], *scores, widening, *texts])
    columns = ["output", "level", "runs checked", "rms error", "within 3 sd", "sd widened by"]
    columns += ["transform", "covariance", "link to the level below"]
    return Listing(
        "Every emulator of the last wave",
        "The errors are from cross-validation, in each output's own units.",
        *_filled(columns, rows),
    )


def failures(study: Snapshot) -> Listing | None:
    if not study.status["failed"]:
        return None
    by_cause: dict[str, list[str]] = {}
    for run in study.runs.ids[study.runs.failed]:
        lines = study.errors.get(run, "").strip().splitlines() or ["No output is finite."]
        by_cause.setdefault(lines[0][:200], []).append(run)
    causes = Counter({cause: len(runs) for cause, runs in by_cause.items()}).most_common()
    return Listing(
        "Why runs failed",
        f"{command('runs')} lists them all.",
        ("cause", "runs", "which"),
        [(cause, f"{many:,}", series(by_cause[cause], 4)) for cause, many in causes],
    )


def remedies(study: Snapshot) -> Listing | None:
    if not study.waves or not (conflict := study.summaries[-1].conflict):
        return None
    target, rows = study.target, []
    for name, sd in sorted(conflict["extra_sd"].items(), key=lambda item: -item[1]):
        row = target.observations.names.index(name)
        stated = target.observations.covariance[row, row], target.discrepancy[row, row]
        rows.append((name, *(number(variance**0.5) for variance in stated), number(sd)))
    return Listing(
        "What would reconcile them",
        "The closest input would pass with this much more independent discrepancy.",
        ("observation", "sd of its error", "sd of its discrepancy", "further sd needed"),
        rows,
    )


def closest(study: Snapshot) -> Listing | None:
    if not study.waves or not (conflict := study.summaries[-1].conflict):
        return None
    rows = []
    for name, value in conflict["closest"].items():
        spec = study.space.inputs[name]
        unit = spec.to_unit([value])
        at_end = not spec.choices and abs(unit[0] - 0.5) > 0.49
        shown = str(value) if spec.choices else number(spec.from_unit(unit.round(5))[0], 5)
        rows.append((name, shown, declared(spec), "at an end of its range" * bool(at_end)))
    return Listing(
        "The closest input",
        "An input at an end of its range suggests that the range is too narrow.",
        ("input", "value", "declared", ""),
        rows,
    )


def forecast(study: Snapshot) -> Listing | None:
    if "forecast" not in study.results:
        return None
    result, parts = study.results["forecast"], ["parametric", "input", "emulator", "structural"]
    table = result.tables["posterior"]
    names = ["output", *(name for name in study.problem.space.controls if name in table)]
    variances = table[parts].to_numpy(float)
    shares = variances / np.maximum(variances.sum(axis=1, keepdims=True), 1e-300)
    points = table[["q05", "q50", "q95"]].to_numpy(float).tolist()
    rows = [
        [*given, *numbers(three), *(f"{part:.0%}" for part in split)]
        for given, three, split in zip(table[names].astype(str).values, points, shares, strict=True)
    ]
    return Listing(
        "The forecast in numbers",
        f"The last four columns split its variance by source. {staleness(result)}".strip(),
        [*names, "5%", "median", "95%", *parts],
        rows,
    )


def provenance(study: Snapshot) -> Listing:
    def versions(of: dict[str, str]) -> str:
        return ", ".join(f"{name} {version}" for name, version in of.items())

    fitted: dict[str, list[str]] = {}
    for summary in study.summaries:
        fitted.setdefault(versions(summary.versions), []).append(str(summary.number))
    others = (f"{study.status[k]:,} {k}" for k in ("failed", "pending", "withdrawn"))
    done = sum(study.status["runs"].values())
    rows = [
        ("seed", str(study.problem.settings.seed)),
        ("runs", ", ".join([f"{done:,} completed", *others])),
        *((f"wave{'s' * (len(k) > 1)} {series(k)}", used) for used, k in fitted.items()),
        ("this report", versions(dict(study.versions))),
    ]
    caption = (
        "Every random choice follows from the seed; "
        f"{command('runs', details=True)} gives each run's."
    )
    return Listing("Seeds and versions", caption, (), rows)

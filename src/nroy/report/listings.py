"""The report's tables. Each function gives None where the study has nothing to list."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nroy.interface import command
from nroy.matching.scores import Scores
from nroy.report.constraints import declared
from nroy.report.draws import Draws
from nroy.report.results import staleness
from nroy.report.snapshot import Snapshot
from nroy.report.wording import MINUS, VERDICTS, alike, number, percent, sentences, series, share

_NAMED = "label", "unit"
_MOST_OPEN = 12  # a longer table starts folded
# What differs between two runs that fail in the same way: a log's place, an address, and any
# number that is not the code of the failure.
_PARTICULAR = re.compile(
    r"((?:status|code|signal|errno) -?\d+)|See \S+$|0x[0-9a-f]+|[-+]?\d*\.?\d+(?:e[-+]?\d+)?",
    re.IGNORECASE,
)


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
    columns: Sequence[str], rows: Sequence[Sequence[str | Bar]]
) -> tuple[list[str], list[list[str | Bar]]]:
    """Without the columns that are blank in every row."""
    kept = [k for k in range(len(columns)) if any(row[k] for row in rows)]
    return [columns[k] for k in kept], [[row[k] for k in kept] for row in rows]


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, member in pairs:
        groups.setdefault(key, []).append(member)
    return groups


def _named(study: Snapshot, name: str) -> tuple[str, str, str]:
    """The cells under `_NAMED`. Commands take the name, and figures show the label."""
    label = study.names.of(name)
    return name, label * (label != name), study.names.unit(name)


def inputs(study: Snapshot) -> Listing:
    if not study.cuts or study.history.explored.empty:
        stated = study.problem.space.inputs.items()
        rows = [(*_named(study, name), declared(spec), spec.role) for name, spec in stated]
        columns = "input", *_NAMED, "range", "role"
        return Listing("The inputs", "As declared.", *_filled(columns, rows), 40)
    left = [
        (*_named(study, c.name), Bar(c.pieces), c.left, declared(c.spec), c.verdict)
        for c in study.constraints
    ]
    return Listing(
        "What is left of each input",
        "The bar is the declared range on its own scale, and its blue part holds the middle 99% "
        "of the region; the most constrained come first.",
        *_filled(("input", *_NAMED, "", "left", "declared", ""), left),
        40,
    )


def observations(study: Snapshot) -> Listing | None:
    if not len(target := study.target):
        return None
    found, stated, rows = study.misfits, target.observations, []
    whose, band = [("", np.full((len(target), 3), np.nan)), *found.bands.items()][-1]
    misfits = found.standardised(band)[:, 1] if whose else band[:, 1]
    for row, name in enumerate(stated.names):
        outputs = stated.outputs_of(row)
        label = study.names.observation(name)
        alone = len(outputs) == 1 and stated.incidence[row].sum() == 1
        values = [stated.lower[row], stated.upper[row], *band[row], found.best[row]]
        lower, upper, low, median, high, best = alike(values)
        errors = number(stated.sd_below[row], 2), number(stated.sd_above[row], 2)
        observed = lower if lower == upper else _limits(lower, upper)
        if errors != ("0", "0"):
            observed += (
                f" ± {errors[0]}"
                if len(set(errors)) == 1
                else f" ({MINUS}{errors[0]}, +{errors[1]})"
            )
        shift, sd = target.shift[row], max(target.discrepancy[row, row], 0.0) ** 0.5
        rows.append(
            (
                *(name, label * (label != name), study.names.unit(outputs[0]) * bool(alone)),
                observed,
                f"{number(shift, 2) * bool(shift)} ± {number(sd, 2)}".strip() * bool(shift or sd),
                median,
                f"{low} to {high}" * bool(median),
                number(round(misfits[row], 1), 2) if median and not stated.is_interval[row] else "",
                best,
            )
        )
    columns = ["observation", *_NAMED, "observed", "discrepancy", "model", "5% to 95%"]
    caption = sentences(
        f"The model's median and range are over the {whose}." * bool(whose),
        "Each ± is one sd." * any("±" in cell for row in rows for cell in row[3:]),
        "The discrepancy is the real system less the simulator." * bool(target.shift.any()),
    )
    columns += ["misfit (sd)", "closest run"]
    return Listing("Every observation", caption, *_filled(columns, rows))


def _limits(lower: str, upper: str) -> str:
    if lower and upper:
        return f"{lower} to {upper}"
    return f"at least {lower}" if lower else f"at most {upper}"


def posterior(study: Snapshot) -> Listing | None:
    if "posterior" not in study.results:
        return None
    draws, specs = Draws.of(study), study.space.inputs
    rows = [(*_named(study, name), *draws.summary(name, specs[name])) for name in draws.ranked]
    caption = sentences(
        "The inputs that the observations say most about come first.",
        "A choice has its likeliest value, and the probability of that."
        * any(specs[name].choices is not None for name in draws.ranked),
        staleness(draws.result),
    )
    columns = "input", *_NAMED, "median", "5% to 95%"
    return Listing("The posterior in numbers", caption, *_filled(columns, rows)) if rows else None


def waves(study: Snapshot) -> Listing | None:
    one, unit = study.names.cost
    priced = len(study.level_names) > 1 or study.problem.settings.cost_unit
    rows = []
    for summary in study.summaries:
        fitted = " + ".join(f"{n:,} {level}".strip() for level, n in summary.runs.items() if n)
        others = len(summary.run_ids) - sum(summary.runs.values())
        rows.append(
            (
                str(summary.number),
                fitted + f", and {others:,} set aside" * (others > 0),
                share(summary.volume) if summary.volume else "nothing",
                percent(summary.given_back) * (summary.number > 1),
                str(len(summary.observations)),
                ", ".join(f"{rule} {number(cutoff)}" for rule, cutoff in summary.cutoffs.items()),
                number(summary.cost / one) if priced and summary.cost is not None else "",
                VERDICTS[summary.verdict],
            )
        )
    columns = ["wave", "runs by then", "left", "of which given back", "observations", "cutoffs"]
    columns += [f"total cost ({unit})", "state"]
    caption = "Each wave learns from all the runs that had completed by its time."
    stale = " These waves are stale." * bool(study.status["stale"])
    return Listing("The waves", caption + stale, *_filled(columns, rows)) if rows else None


def notes(study: Snapshot) -> Listing | None:
    made = ((note, str(one.number)) for one in study.summaries for note in dict.fromkeys(one.notes))
    rows = [(", ".join(waves), note) for note, waves in _grouped(made).items()]
    caption = "What each wave remarked on."
    return Listing("Notes", caption, ("waves", "note"), rows) if rows else None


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
    checks, rows = study.checks(), []
    emulator = checks.cut.emulator
    for name in dict.fromkeys([*checks.errors, *emulator.outputs]):
        for level in checks.levels(name):
            made, shown = emulator.describe(name, level), ["0", "", "", ""]
            if (runs := checks.tested.get(level, {}).get(name)) is not None:
                scores = Scores.of(runs)
                error = percent(scores.error) if np.isfinite(scores.error) else ""
                shown = [str(scores.runs), number(scores.rmse, 2), error, percent(scores.cover)]
            shown.append(f"{checks.widening(name, level):.2f}")
            texts = (str(made.get(key, "")) for key in ("transform", "covariance", "link"))
            split = (f"{made[key]} {key}" for key in ("regimes", "modes") if key in made)
            rows.append(
                [
                    name,
                    study.names.unit(name),
                    study.level_names[level],
                    *shown,
                    *texts,
                    "".join(split),
                ]
            )
    columns = [
        "output",
        "unit",
        "level",
        "runs tested",
        "rms error",
        "of the spread",
        "within 3 sd",
    ]
    columns += ["factor on the sd", "scale", "covariance", "link to the level below", "split into"]
    return Listing(
        "Every emulator of the last wave",
        "The weakest come first. The errors are from cross-validation, which also sets the factor: "
        "one well above 1 means that the emulator was too sure of itself before it.",
        *_filled(columns, rows),
    )


def failures(study: Snapshot) -> Listing | None:
    if not study.status["failed"]:
        return None
    causes = {
        run: (study.errors.get(run, "").strip().splitlines() or ["No output is finite."])[0]
        for run in study.runs.ids[study.runs.failed]
    }
    alike = _grouped(
        (_PARTICULAR.sub(lambda found: found[1] or "#", cause.replace(run, "#")), run)
        for run, cause in causes.items()
    )
    groups = sorted(alike.values(), key=len, reverse=True)
    return Listing(
        "Why runs failed",
        f"Runs that failed in the same way share a row. {command('runs')} lists them all.",
        ("runs", "the first one's error", "which"),
        [(f"{len(runs):,}", causes[runs[0]][:300], series(runs, 4)) for runs in groups],
    )


def remedies(study: Snapshot) -> Listing | None:
    if not (conflict := study.conflict):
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
    if not (conflict := study.conflict):
        return None
    rows = []
    for name, value in conflict["closest"].items():
        spec = study.space.inputs[name]
        unit = spec.to_unit([value])
        at_end = not spec.choices and abs(unit[0] - 0.5) > 0.49
        shown = str(value) if spec.choices else number(spec.from_unit(unit.round(5))[0], 5)
        rows.append(
            (*_named(study, name), shown, declared(spec), "at an end of its range" * bool(at_end))
        )
    return Listing(
        "The closest input",
        "An input at an end of its range suggests that the range is too narrow.",
        *_filled(("input", *_NAMED, "value", "declared", ""), rows),
    )


def forecast(study: Snapshot) -> Listing | None:
    if "forecast" not in study.results:
        return None
    result, parts = study.results["forecast"], ["parametric", "input", "emulator", "structural"]
    table = result.tables["posterior"]
    controls = [name for name in study.problem.space.controls if name in table]
    variances = table[parts].to_numpy(float)
    shares = variances / np.maximum(variances.sum(axis=1, keepdims=True), 1e-300)
    points = table[["q05", "q50", "q95"]].to_numpy(float).tolist()
    rows = [
        [*_named(study, name), *given, *alike(three), *(f"{part:.0%}" for part in split)]
        for (name, *given), three, split in zip(
            table[["output", *controls]].astype(str).values, points, shares, strict=True
        )
    ]
    return Listing(
        "The forecast in numbers",
        sentences(
            "The last four columns split its variance by source: the calibrated inputs, the "
            "uncertain ones, the emulators with any noise, and the discrepancy.",
            staleness(result),
        ),
        *_filled(
            ["output", *_NAMED, *map(study.names.title, controls), "5%", "median", "95%", *parts],
            rows,
        ),
    )


def provenance(study: Snapshot) -> Listing:
    def versions(of: dict[str, str]) -> str:
        return ", ".join(f"{name} {version}" for name, version in of.items())

    fitted = _grouped((versions(one.versions), str(one.number)) for one in study.summaries)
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

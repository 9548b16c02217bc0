"""What a wave rests on, and whether any of it has changed."""

import hashlib
import json
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nroy.errors import listing
from nroy.matching.wave import Summary
from nroy.problem.shaped import as_point, is_summary
from nroy.problem.statement import Problem
from nroy.study.storage.ledger import Ledger

_LEARNED = "the choice of scale for"


def digest(value: Any) -> str:
    """Numbers count to 12 digits, so that a file saved again by another program is unchanged."""

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {str(key): plain(entry) for key, entry in item.items()}
        if isinstance(item, list | tuple | np.ndarray):
            return [plain(entry) for entry in item]
        return f"{item + 0.0:.12g}" if isinstance(item, float | int) else item

    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:16]


def _in_steps(value: float, width: float) -> str:
    """What 12 digits would miss of a value with a large offset: its place, to 0.1% of `width`."""
    large = 0 < width < 1e-6 * abs(value) < np.inf
    return f"{1000 * value / width:.0f}" if large else ""


def fingerprints(
    problem: Problem, ledger: Ledger, outputs: Collection[str], observations: Collection[str]
) -> dict[str, str]:
    """A digest of each thing that a wave with these outputs and observations depends on."""
    settings, level = problem.settings, problem.matched_level
    parts: dict[str, Any] = {"the list of inputs": problem.space.names}
    for name, spec in settings.inputs.items():
        stated = spec.model_dump(exclude={"prior", "role", "label", "unit"}, exclude_defaults=True)
        width = (spec.max or 0) - (spec.min or 0)
        parts[f"input {name}"] = [
            stated,
            [_in_steps(end or 0, width) for end in (spec.min, spec.max)],
        ]
    if settings.constraints:
        parts["[[constraints]]"] = sorted(
            digest([one.model_dump(exclude={"name"}), code_of(one.python or "", ledger.store.home)])
            for one in settings.constraints
        )
    parts["the list of levels, or a link"] = [
        entry.model_dump(include={"name", "size", "link"}, exclude_defaults=True)
        for entry in settings.all_levels
    ]
    parts["[matching]"] = [
        level,
        settings.matching.model_dump(exclude={"level"}, exclude_defaults=True),
    ]
    sums = {name for name, spec in problem.outputs.items() if is_summary(spec)}
    for field in settings.fields:
        if any(name.rpartition(":")[0] == field for name in outputs):
            first = next(name for name in sums if problem.outputs[name].group == field)
            parts[f"field {field}"] = [
                field_statement(problem, field),
                _output(problem, ledger, first),
            ]
    passed = sums | settings.curves.keys()  # each wave has sums of its own
    for name in (name for name in problem.outputs if name in outputs and name not in passed):
        parts[f"output {name}"] = _output(problem, ledger, name)
        parts[f"{_LEARNED} {name}"] = problem.outputs[name].transform == "auto"
    parts |= dict(_observations(problem, set(observations) - sums))
    return {label: digest(value) for label, value in parts.items()}


def field_statement(problem: Problem, name: str) -> Any:
    """All that a field's sums depend on, but for the runs."""
    parts = [one.model_dump(exclude={"outputs"}) for one in problem.of_field(name)]
    level = problem.settings.level_names[problem.matched_level]
    return [name, problem.observed_fields[name], parts, level]


def _output(problem: Problem, ledger: Ledger, name: str) -> Any:
    spec, runs = problem.outputs[name], problem.settings.runs
    stated = spec.model_dump(
        exclude={"curve", "x", "min", "max", "description", "label", "unit", "x_label"},
        exclude_defaults=True,
    )
    if spec.transform == "none":
        del stated["transform"]
    grid = problem.settings.all_curves.grids.get(spec.curve or "", {})
    if grid and name not in grid and as_point(name):
        stated["between"] = grid
    if runs.missing:
        stated["missing"] = sorted(runs.missing)
    stated["stochastic"] = runs.stochastic if spec.stochastic is None else spec.stochastic
    if spec.curve in runs.smooth:
        stated["smooth"] = [runs.smooth[spec.curve], grid]
    for function in (*spec.basis, spec.mean, spec.boundary and spec.boundary.value):
        if isinstance(function, str):
            stated[function] = code_of(function, ledger.store.home)
    return stated


def code_of(function: str, home: Path) -> str:
    """The content of the file that holds it, if one does."""
    file = home / function.rpartition(":")[0]
    return _as_on_unix(file.read_bytes()).hex() if file.is_file() else ""


def _as_on_unix(code: bytes) -> bytes:
    return code.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _observations(problem: Problem, names: Collection[str]) -> Iterator[tuple[str, Any]]:
    every = problem.observations
    rows = sorted(
        (row for row, name in enumerate(every.names) if name in names), key=every.names.__getitem__
    )
    used = every.only(rows)
    for row, name in enumerate(used.names):
        weights = {
            f"{used.quantities[c].output} {digest(used.quantities[c].controls)}": used.incidence[
                row, c
            ]
            for c in np.flatnonzero(used.incidence[row])
        }
        limits = [used.lower[row], used.upper[row], used.bar_below[row], used.bar_above[row]]
        width = used.bar_below[row] + used.bar_above[row] or used.upper[row] - used.lower[row]
        if row in used.not_normal:  # its bars are computed, and may vary with SciPy's release
            law = used.not_normal[row].distribution
            limits[2:], width = [law.kind, law.sd, law.shape], 0.0
        yield (
            f"observation {name}",
            [limits, weights, [_in_steps(end, width) for end in limits[:2]]],
        )
    apart = np.triu(used.covariance, 1)
    yield "the observations' covariance", [np.flatnonzero(apart).tolist(), apart[apart != 0]]

    for statement in problem.statements(problem.matched_level):
        members = sorted(set(statement.members(problem.outputs)) & set(used.outputs))
        stated = statement.model_dump(exclude={"outputs", "levels", "file"}, exclude_defaults=True)
        for key in ("sd", "mean"):
            if isinstance(stated.get(key), dict):
                stated[key] = [
                    stated[key].get(k, stated[key].get(problem.outputs[k].group)) for k in members
                ]
                if any(as_point(name) for name in members):  # their neighbours count too
                    stated[key] = getattr(statement, key)
        if statement.kind in ("horizontal", "smooth"):
            stated["places"] = [(problem.outputs[n].curve, problem.outputs[n].x) for n in members]
        if (file := problem.files.get(statement.name)) is not None:
            index = members if statement.kind == "matrix" else file.index
            stated["file"] = file.reindex(index=index, columns=members).to_numpy(float)
        if members:
            yield f'discrepancy "{statement.name}"', [members, stated]


def differing(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Format 1 did not record whether scales are learned, and an output that is gone has none."""
    labels = (k for k in {**then, **now} if not k.startswith(_LEARNED) or (k in then and k in now))
    return [label for label in labels if then.get(label) != now.get(label)]


def changes(summary: Summary, problem: Problem, ledger: Ledger) -> list[str]:
    then = summary.fingerprints
    now = fingerprints(problem, ledger, set(summary.emulated), set(summary.observations))
    found = []
    for label in differing(then, now):
        how = "was added" if label not in then else "changed" if label in now else "was removed"
        found.append(f"{label} {how}")
    gone = [run for run in summary.run_ids if run not in ledger.runs or ledger.runs[run].withdrawn]
    if gone:
        runs, was = ("run", "was") if len(gone) == 1 else ("runs", "were")
        found.append(f"{runs} {listing(gone, most=3)} {was} withdrawn")
    return found

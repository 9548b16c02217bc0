"""`sensitivity`: what drives each output, and what the observations constrained."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, StateError, listing, suggestion
from nroy.inference.constraints import constraints
from nroy.inference.prior import Prior
from nroy.inference.sensitivity import NEGLIGIBLE, Sensitivity
from nroy.inference.sensitivity import sensitivity as analyse
from nroy.problem.inputs import Space
from nroy.workflows.beliefs import Beliefs, Setting, spelled, stated_values
from nroy.workflows.calibrate import restored
from nroy.workflows.results import keep, recall
from nroy.workflows.workspace import Workspace

_COLUMNS = {
    "indices": ["main", "main_lo", "main_hi", "total", "total_lo", "total_hi", "verdict"],
    "effects": ["value", "effect", "mean"],
    "interactions": ["other", "share"],
}
_MOST_INTERACTIONS = 10


def sensitivity(
    workspace: Workspace,
    table: str = "indices",
    values: Mapping[str, Any] | None = None,
    outputs: str | Sequence[str] | None = None,
    vary_controls: bool = False,
) -> pd.DataFrame:
    if table not in (known := [*_COLUMNS, "constraints"]):
        raise InputError(f'--table: there is no table "{table}". {suggestion(table, known)}')
    if table == "constraints":
        if values or outputs or vary_controls:
            raise InputError("--table constraints describes the region as it is. Give it alone.")
        return _constraints(workspace)
    prior, beliefs = _prior(workspace.space, values, vary_controls), Beliefs(workspace)
    found = _analyses(beliefs, beliefs.outputs(outputs), prior)
    rows: dict[str, list[tuple[Any, ...]]] = {name: [] for name in _COLUMNS}
    for output, result in found.items():
        rows["indices"] += ((output, *row) for row in _indices(beliefs, output, result, prior))
        rows["effects"] += ((output, *row) for row in _effects(result, prior))
        rows["interactions"] += ((output, *row) for row in _interactions(result, prior))
    tables = {k: pd.DataFrame(rows[k], columns=["output", "input", *_COLUMNS[k]]) for k in rows}
    held = stated_values(workspace.space, prior.held)
    keep(workspace, "sensitivity", tables, held=held)
    workspace.console.say(_describe(workspace, tables["indices"], held))
    return tables[table]


def _prior(space: Space, values: Mapping[str, Any] | None, vary_controls: bool) -> Prior:
    setting = Setting.of(space, values)
    if len(setting.controls) > 1:
        raise InputError("--set: sensitivity takes one value of each control. Give one.")
    controls = zip(space.controls, setting.controls[0], strict=True)
    fixed = {name: unit for name, unit in controls if not vary_controls or name in (values or ())}
    prior = Prior(space, setting.held | fixed)
    if not prior.marginals:
        raise InputError("--set holds every input, so nothing varies. Leave one free.")
    return prior


def _analyses(beliefs: Beliefs, outputs: list[str], prior: Prior) -> dict[str, Sensitivity]:
    fitted, workspace = beliefs.fitted, beliefs.workspace
    emulators = fitted.whole_box(outputs, beliefs.level)

    def one(name: str) -> Sensitivity:
        encode = partial(fitted.encoding.columns, name)
        return analyse(emulators[name], beliefs.level, encode, prior, workspace.rng("sensitivity"))

    found: dict[str, Sensitivity] = {}
    for name, result in zip(outputs, fitted.mapper(one, outputs), strict=True):
        found[name] = result
        workspace.console.progress("Sharing out the variance", len(found), len(outputs))
    return found


def _indices(
    beliefs: Beliefs, output: str, result: Sensitivity, prior: Prior
) -> Iterator[tuple[Any, ...]]:
    runs = beliefs.fitted.runs
    varied = np.ptp(runs.unit[np.isfinite(runs.column(output))], axis=0) > 0
    for i, (name, column) in enumerate(zip(prior.names, prior.columns, strict=True)):
        if varied[column]:
            yield name, *result.main[:, i], *result.total[:, i], result.verdicts[i]
        else:
            yield name, np.nan, 0.0, 1.0, np.nan, 0.0, 1.0, "unexplored"


def _effects(result: Sensitivity, prior: Prior) -> Iterator[tuple[Any, ...]]:
    for name, (grid, means) in zip(prior.names, result.effects, strict=True):
        for unit, mean in zip(grid, means, strict=True):
            yield name, stated_values(prior.space, {name: unit})[name], mean - result.mean, mean


def _interactions(result: Sensitivity, prior: Prior) -> Iterator[tuple[Any, ...]]:
    pairs = sorted(combinations(range(len(prior.names)), 2), key=lambda pair: -result.pairs[pair])
    for first, second in pairs[:_MOST_INTERACTIONS]:
        if (share := result.pairs[first, second]) >= NEGLIGIBLE:
            yield prior.names[first], prior.names[second], share


def _describe(workspace: Workspace, indices: pd.DataFrame, held: dict[str, Any]) -> str:
    lines = [f"Shares of variance under the priors{f', at {spelled(held)}' if held else ''}."]
    idle = indices["verdict"].eq("inactive").groupby(indices["input"], sort=False).all()
    if idle.any():
        lines.append(f"Under {NEGLIGIBLE:.0%} for every output: {listing(idle.index[idle], 12)}.")
    if len(workspace.problem.observations):
        lines.append(
            "They do not hold inside the region, where the inputs are dependent. For that, use "
            "--table constraints."
        )
    return "\n  ".join(lines)


def _constraints(workspace: Workspace) -> pd.DataFrame:
    """The region against the box, and any stored posterior against the prior."""
    space, beliefs, rng = workspace.space.free, Beliefs(workspace), workspace.rng("constraints")
    parts = []
    if workspace.wave_names:
        box = Prior(
            Space({k: s.model_copy(update={"prior": None}) for k, s in space.inputs.items()})
        )
        parts.append(_learned("region", space, box.draw(4096, rng), beliefs.fitted.found.points))
    if (kept := recall(workspace, "posterior")) is not None and not kept.stale:
        posterior = restored(workspace.space, kept)
        before = beliefs.prior(posterior.held).draw(4096, rng)
        parts.append(_learned("posterior", space, before, posterior.points))
    if not parts:
        raise StateError("Nothing is constrained yet. Run `nroy wave` or `nroy calibrate`.")
    return pd.concat(parts, ignore_index=True)


def _learned(within: str, space: Space, before: Array, after: Array) -> pd.DataFrame:
    found = constraints(space, before, after)
    limits = space.frame(np.quantile(after, [0.005, 0.995], axis=0)).astype(object)
    ordered = [spec.ordered or not spec.choices for spec in space.inputs.values()]
    linked = np.abs(found.correlation) > 0.1
    return pd.DataFrame(
        {
            "within": within,
            "input": space.names,
            "low": limits.iloc[0].where(ordered).tolist(),
            "high": limits.iloc[1].where(ordered).tolist(),
            "removed": found.alone,
            "removed_jointly": found.jointly,
            "partner": pd.Series(np.array(space.names)[found.partner]).where(linked),
            "correlation": np.where(linked, found.correlation, np.nan),
        }
    )

"""What drives each output, and what the observations constrained."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, StateError, listing, spelled
from nroy.inference.beliefs import Beliefs, Setting, stated_values
from nroy.inference.calibration import Calibration
from nroy.inference.constraints import constraints
from nroy.inference.factors import Factors
from nroy.inference.prior import Prior
from nroy.inference.sensitivity import NEGLIGIBLE, Sensitivity
from nroy.inference.sensitivity import sensitivity as analyse
from nroy.interface import command, option
from nroy.problem.inputs import Space

TABLES = {
    "indices": ["main", "main_lo", "main_hi", "total", "total_lo", "total_hi", "verdict"],
    "effects": ["value", "effect", "mean"],
    "interactions": ["other", "share"],
}
_MOST_INTERACTIONS = 10  # listed for each output
_BEFORE = 4096  # points that stand for the box, or for the prior
_LINKED = 0.1  # the least correlation for which an input's partner is named


def sensitivity_tables(
    beliefs: Beliefs, prior: Prior, factors: Factors, outputs: str | Sequence[str] | None
) -> dict[str, pd.DataFrame]:
    """One for each of TABLES."""
    found = _analyses(beliefs, beliefs.outputs(outputs), prior, factors)
    rows: dict[str, list[tuple[Any, ...]]] = {name: [] for name in TABLES}
    for output, result in found.items():
        rows["indices"] += ((output, *row) for row in _indices(beliefs, output, result, factors))
        rows["effects"] += ((output, *row) for row in _effects(result, prior))
        rows["interactions"] += ((output, *row) for row in _interactions(result, factors))
    tables = {k: pd.DataFrame(rows[k], columns=["output", "input", *TABLES[k]]) for k in rows}
    beliefs.context.say(
        _describe(beliefs, tables["indices"], stated_values(prior.space, prior.held))
    )
    return tables


def varying_prior(space: Space, values: Mapping[str, Any] | None, vary_controls: bool) -> Prior:
    setting = Setting.of(space, values)
    if len(setting.controls) > 1:
        raise InputError(f"{option('set')}: sensitivity takes one value of each control. Give one.")
    controls = zip(space.controls, setting.controls[0], strict=True)
    fixed = {name: unit for name, unit in controls if not vary_controls or name in (values or ())}
    prior = Prior(space, setting.held | fixed)
    if not prior.names:
        raise InputError(f"{option('set')} holds every input, so nothing varies. Leave one free.")
    return prior


def _analyses(
    beliefs: Beliefs, outputs: list[str], prior: Prior, factors: Factors
) -> dict[str, Sensitivity]:
    emulator = beliefs.history.whole_box(outputs, beliefs.level).repeating()
    context = beliefs.context

    def one(name: str) -> Sensitivity:
        return analyse(emulator, name, beliefs.level, prior, factors, context.rng("sensitivity"))

    found: dict[str, Sensitivity] = {}
    for name, result in zip(outputs, context.mapper(one, outputs), strict=True):
        found[name] = result
        context.progress("Sharing out the variance", len(found), len(outputs))
    return found


def _indices(
    beliefs: Beliefs, output: str, result: Sensitivity, factors: Factors
) -> Iterator[tuple[Any, ...]]:
    runs = beliefs.history.runs
    varied = np.ptp(runs.unit[np.isfinite(runs.column(output))], axis=0) > 0
    for i, (factor, verdict) in enumerate(zip(factors.every, result.verdicts, strict=True)):
        if not all(varied[beliefs.problem.space.names.index(name)] for name in factor.inputs):
            yield factor.name, np.nan, 0.0, 1.0, np.nan, 0.0, 1.0, "unexplored"
        elif factor.is_independent:
            yield factor.name, *result.main[:, i], *result.total[:, i], verdict
        else:
            verdict = verdict if verdict == "inactive" else "dependent"
            yield factor.name, *result.main[:, i], np.nan, 0.0, result.total[2, i], verdict


def _effects(result: Sensitivity, prior: Prior) -> Iterator[tuple[Any, ...]]:
    for name, (grid, means) in zip(prior.varying, result.effects, strict=True):
        for unit, mean in zip(grid, means, strict=True):
            yield name, stated_values(prior.space, {name: unit})[name], mean - result.mean, mean


def _interactions(result: Sensitivity, factors: Factors) -> Iterator[tuple[Any, ...]]:
    pairs = sorted(combinations(range(len(factors.sets)), 2), key=lambda pair: -result.pairs[pair])
    for first, second in pairs[:_MOST_INTERACTIONS]:
        if (share := result.pairs[first, second]) >= NEGLIGIBLE:
            yield factors.sets[first].name, factors.sets[second].name, share


def _describe(beliefs: Beliefs, indices: pd.DataFrame, held: dict[str, Any]) -> str:
    lines = [f"Shares of variance under the priors{f', at {spelled(held)}' if held else ''}."]
    idle = indices["verdict"].eq("inactive").groupby(indices["input"], sort=False).all()
    if idle.any():
        lines.append(f"Under {NEGLIGIBLE:.0%} for every output: {listing(idle.index[idle], 12)}.")
    if len(tied := indices["input"][indices["verdict"].eq("dependent")].unique()):
        lines.append(
            f"The prior ties {listing(tied, 12)} to other inputs, so each one's main share has "
            "what it tells of those too. Only the whole set has a total."
        )
    if len(beliefs.problem.observations):
        lines.append(
            "They do not hold inside the region, where the inputs are dependent. For that, use "
            f"{option('table', 'constraints')}."
        )
    return "\n  ".join(lines)


def constraints_table(beliefs: Beliefs, posterior: Calibration | None) -> pd.DataFrame:
    """The region against the whole domain, and any stored posterior against the prior."""
    space, rng = beliefs.problem.space.free, beliefs.context.rng("constraints")
    parts = []
    if beliefs.history.waves:
        before = space.domain.sequence(rng)(_BEFORE)
        parts.append(_learned("region", space, before, beliefs.history.found.points))
    if posterior is not None:
        before = beliefs.prior(posterior.held).draw(_BEFORE, rng)
        parts.append(_learned("posterior", space, before, posterior.points))
    if not parts:
        raise StateError(
            f"Nothing is constrained yet. Run {command('wave')} or {command('calibrate')}."
        )
    return pd.concat(parts, ignore_index=True)


def _learned(within: str, space: Space, before: Array, after: Array) -> pd.DataFrame:
    found = constraints(space, before, after)
    limits = space.frame(np.quantile(after, [0.005, 0.995], axis=0)).astype(object)
    ordered = [spec.ordered or not spec.choices for spec in space.inputs.values()]
    linked = np.abs(found.correlation) > _LINKED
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

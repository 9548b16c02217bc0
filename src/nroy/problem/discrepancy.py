"""How the simulator differs from reality: y = f(x*) + eps, with eps a sum of named components."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from nroy.arrays import Array
from nroy.errors import InputError, suggestion
from nroy.problem.curves import smooth_slopes
from nroy.problem.membership import by_output, with_points_between
from nroy.problem.observations import Observations
from nroy.problem.outputs import Output, select
from nroy.problem.section import Section
from nroy.problem.shaped import is_summary

SHIFTS = ("vertical", "horizontal")
"""The kinds that are one number times a known direction."""
_RECONCILED = 3  # sds, within which a reference run is brought
_NEEDS = {
    "independent": {"sd"},
    "vertical": {"sd"},
    "horizontal": {"sd"},
    "smooth": {"sd", "length"},
    "matrix": {"file"},
    "reference": {"file"},
}


class Discrepancy(Section):
    """[[discrepancy]]: one component, as it is stated."""

    name: str = Field(min_length=1)
    kind: Literal["independent", "vertical", "horizontal", "smooth", "matrix", "reference"]
    outputs: str | tuple[str, ...] | None = None
    sd: NonNegativeFloat | dict[str, NonNegativeFloat] | None = None
    mean: float | dict[str, float] = 0.0
    relative: bool = False
    length: PositiveFloat | None = None
    file: str | None = None
    levels: tuple[str, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_kind(cls, table: object) -> object:
        if not isinstance(table, dict):
            return table
        return {"name": table.get("kind", "discrepancy"), **table}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key in ("sd", "length", "file"):
            if getattr(self, key) is None and key in _NEEDS[self.kind]:
                raise ValueError(f'kind "{self.kind}" needs {key}. Add it')
            if getattr(self, key) is not None and key not in _NEEDS[self.kind]:
                raise ValueError(f'kind "{self.kind}" does not use {key}. Remove it')
        if self.outputs in ("", ()) or self.sd == {} or self.levels == ():
            raise ValueError("an empty list or table leaves it nothing to cover. Fill it in")
        if self.relative and self.kind in ("horizontal", "reference"):
            raise ValueError(f'kind "{self.kind}" cannot be relative. Remove relative')
        return self

    @property
    def place(self) -> str:
        return f'study.toml, discrepancy "{self.name}"'

    def applies_at(self, level: str) -> bool:
        return self.levels is None or level in self.levels

    def members(self, outputs: Mapping[str, Output]) -> list[str]:
        """The outputs that it covers, once it is clear that it can."""
        for table in (self.sd, self.mean):
            for name in table if isinstance(table, dict) else ():
                if name not in outputs and all(spec.group != name for spec in outputs.values()):
                    raise InputError(
                        f'{self.place}: there is no output "{name}". {suggestion(name, outputs)}'
                    )
        listed = list(self.sd) if isinstance(self.sd, dict) else None
        members = select(self.outputs or listed, outputs, self.place)
        members = with_points_between(members, outputs)
        if self.kind in ("horizontal", "matrix", "reference"):
            members = self._without_fields(members, outputs)
        for name in self.mean if isinstance(self.mean, dict) else ():
            if name not in members and all(outputs[one].group != name for one in members):
                raise InputError(
                    f"{self.place}: {name} has a mean, but is not among its outputs. "
                    "Add it to them, or remove the mean."
                )
        for name, sd in zip(members, by_output(self.sd, members, outputs, np.nan), strict=True):
            if listed is not None and np.isnan(sd):
                raise InputError(f"{self.place}: the table of sds lacks {name}. Add it.")
            placed = outputs[name].x is not None or is_summary(outputs[name])
            if self.kind in ("horizontal", "smooth") and not placed:
                raise InputError(
                    f"{self.place}: {name} has no x. Give it one under [outputs], or leave it out."
                )
        if self.kind == "horizontal":
            self._require_slopes(members, outputs)
        return members

    def _without_fields(self, members: list[str], outputs: Mapping[str, Output]) -> list[str]:
        others = [name for name in members if not is_summary(outputs[name])]
        if others != members and (self.outputs or isinstance(self.sd, dict) or not others):
            raise InputError(
                f'{self.place}: a field cannot have the kind "{self.kind}". Leave it out, or use '
                '"smooth", "independent" or "vertical".'
            )
        return others

    def _require_slopes(self, members: list[str], outputs: Mapping[str, Output]) -> None:
        for curve in dict.fromkeys(outputs[name].curve for name in members):
            along = _along(curve, outputs)
            if len({outputs[name].x for name in along}) < 2:
                raise InputError(
                    f"{self.place}: {along[0]} is alone on its curve, which so has no slope. "
                    "Declare its neighbours under [outputs], or leave it out."
                )


def _along(curve: str | None, outputs: Mapping[str, Output]) -> list[str]:
    return [name for name, spec in outputs.items() if spec.curve == curve and spec.x is not None]


@dataclass(frozen=True, eq=False)
class Component:
    """One component's moments, over all of the study's outputs in their order."""

    name: str
    mean: Array
    covariance: Array
    direction: Array | None = None  # of a shift: its covariance is this times its transpose


def summed(components: Sequence[Component], rows: Array) -> tuple[Array, Array]:
    """The mean and covariance of the whole discrepancy, over the outputs with these indices."""
    mean, covariance = np.zeros(len(rows)), np.zeros((len(rows), len(rows)))
    for component in components:
        mean += component.mean[rows]
        covariance += component.covariance[np.ix_(rows, rows)]
    return mean, covariance


def discrepancy_components(
    statements: list[Discrepancy],
    outputs: Mapping[str, Output],
    observations: Observations,
    files: Mapping[str, pd.DataFrame],
    simulated: Mapping[str, float],
    of_fields: Mapping[str, Sequence[Component]],
    known: Sequence[Component],
) -> list[Component]:
    """The moments of each component. A reference run comes last, as it adds what the rest lack.

    `files` holds each component's matrix or reference run, by the component's name. A run's
    `attrs["controls"]` is its setting of the controls.
    `simulated` is each output's mean over the region. It stands in where none was observed.
    `of_fields` has each component's parts on the fields' sums, and `known` any further components.
    """
    names = list(outputs)
    observed = observations.direct_values()
    components = list(known)
    for statement in sorted(statements, key=lambda statement: statement.kind == "reference"):
        members = [name for name in statement.members(outputs) if not is_summary(outputs[name])]
        scale = np.ones(len(members))
        if statement.relative:
            scale = np.array([observed.get(name, simulated.get(name, 0.0)) for name in members])
        elif statement.kind == "horizontal":
            scale = -_slopes(members, outputs, observed, simulated)
        rows = [names.index(name) for name in members]
        mean, covariance = np.zeros(len(names)), np.zeros((len(names), len(names)))
        mean[rows] = by_output(statement.mean, members, outputs) * scale
        if statement.kind == "reference":
            others = [*components, Component("", mean, covariance)]
            run = files[statement.name]
            covariance = np.diag(_reconciling(run, rows, observations, names, others))
        else:
            block = _covariance(statement, members, outputs, files) * np.outer(scale, scale)
            covariance[np.ix_(rows, rows)] = block
        parts, direction = of_fields[statement.name], None
        mean += sum(part.mean for part in parts)
        if statement.kind in SHIFTS:
            direction = np.zeros(len(names)) + sum(
                p.direction for p in parts if p.direction is not None
            )
            direction[rows] = by_output(statement.sd, members, outputs) * scale
        if parts:
            shares = sum(part.covariance for part in parts)
            covariance = (
                covariance + shares if direction is None else np.outer(direction, direction)
            )
        components.append(Component(statement.name, mean, covariance, direction))
    return components


def _covariance(
    statement: Discrepancy,
    members: list[str],
    outputs: Mapping[str, Output],
    files: Mapping[str, pd.DataFrame],
) -> Array:
    if statement.kind == "matrix":
        block = files[statement.name].reindex(index=members, columns=members, fill_value=0.0)
        return np.array(block, float)
    sd = by_output(statement.sd, members, outputs)
    if statement.kind == "independent":
        return np.diag(sd**2)
    covariance = np.outer(sd, sd)
    if statement.kind == "smooth":
        x = np.array([outputs[name].x for name in members], float)
        curve = np.array([outputs[name].curve or "" for name in members])
        covariance *= np.exp(-(((x[:, None] - x) / statement.length) ** 2))
        covariance *= curve[:, None] == curve
    return covariance


def _slopes(
    members: list[str],
    outputs: Mapping[str, Output],
    observed: Mapping[str, float],
    simulated: Mapping[str, float],
) -> Array:
    """Of a smooth fit to the observed curve, or to the simulated one where none is observed."""
    slopes: dict[str, float] = {}
    for curve in {outputs[name].curve for name in members}:
        for values in (simulated, observed):
            known = [name for name in _along(curve, outputs) if name in values]
            x = np.array([outputs[name].x for name in known], float)
            if len(set(x)) >= 2:
                fitted = smooth_slopes(x, np.array([values[name] for name in known]))
                slopes.update(zip(known, fitted, strict=True))
    return np.array([slopes.get(name, 0.0) for name in members])


def _reconciling(
    run: pd.DataFrame,
    rows: list[int],
    observations: Observations,
    names: list[str],
    others: list[Component],
) -> Array:
    """The least variance on each output that brings the run within 3 sd of every observation.

    Observations of one output come first. One of several then shares out what it still lacks.
    The run says nothing of observations at other settings of the controls than its own.
    """
    values = run.iloc[0].reindex(names).to_numpy(float)
    incidence = observations.on_outputs(names)
    predicted = incidence @ (np.nan_to_num(values) + sum(other.mean for other in others))
    residual = observations.residual(predicted)
    error = observations.facing_sd(residual)
    total = incidence @ sum(other.covariance for other in others)
    lacking = residual**2 / _RECONCILED**2 - error**2 - np.einsum("ij,ij->i", total, incidence)
    elsewhere = [
        not np.allclose(quantity.controls, run.attrs.get("controls", ()))
        for quantity in observations.quantities
    ]
    lacking[(incidence != 0) @ np.isnan(values)] = 0.0
    lacking[(observations.incidence != 0) @ np.array(elsewhere, bool)] = 0.0

    squares = incidence**2 * np.isin(np.arange(len(names)), rows)
    terms, added = (squares > 0).sum(axis=1), np.zeros(len(names))
    for count in np.unique(terms[terms > 0]):
        group = squares[terms == count]
        each = (lacking[terms == count] - group @ added) / group.sum(axis=1)
        added += (each[:, None] * (group > 0)).max(axis=0, initial=0.0)
    return added

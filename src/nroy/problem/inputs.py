"""The simulator's inputs, and the unit cube in which nroy works on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array, Rng
from nroy.errors import InputError, suggestion
from nroy.interface import option
from nroy.problem.constrained import ConstrainedDomain
from nroy.problem.domain import Domain
from nroy.problem.input_columns import defaults, read_column
from nroy.problem.input_spec import Input
from nroy.problem.relations import Relations
from nroy.tables import Table

_ROUNDING = 1e-9  # of a range
_TRIES = 6  # at controls that suit a point, before it takes them as observed


@dataclass(frozen=True, eq=False)
class Space:
    """Two kinds of unit array: `unit` has a column for every input, `points` omits controls."""

    inputs: Mapping[str, Input]
    relations: Relations | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)  # the values of the study's other inputs

    @cached_property
    def names(self) -> list[str]:
        return list(self.inputs)

    @cached_property
    def controls(self) -> list[str]:
        return [name for name, spec in self.inputs.items() if spec.role == "control"]

    @cached_property
    def free(self) -> "Space":
        """The dimensions of the region: every input but the controls."""
        if not self.controls:
            return self
        free = {k: spec for k, spec in self.inputs.items() if spec.role != "control"}
        observed = {name: self.inputs[name].observed for name in self.controls}
        return Space(free, self.relations, observed)

    @cached_property
    def domain(self) -> Domain:
        if self.relations is None or not self.relations.constraints:
            return self.box
        return ConstrainedDomain(len(self.inputs), self.inputs, self.relations, self.fixed)

    @property
    def box(self) -> Domain:
        """The ranges alone, without the constraints."""
        return Domain(len(self.inputs))

    @cached_property
    def free_columns(self) -> list[int]:
        return [self.names.index(name) for name in self.free.names]

    @cached_property
    def continuous(self) -> Array:
        """Whether each input has a range, be it of integers."""
        return np.array([spec.choices is None for spec in self.inputs.values()])

    def control_setting(self, values: Mapping[str, Any] | None = None) -> tuple[float, ...]:
        """The controls' unit coordinates: at `values`, and otherwise as they were observed."""
        specs = {name: self.inputs[name] for name in self.controls}
        setting = {name: float(spec.read([spec.observed_at])[0]) for name, spec in specs.items()}
        for name, given in (values or {}).items():
            if name not in specs:
                raise InputError(
                    f'{option("set")}: "{name}" is not a control. {suggestion(name, specs)}'
                )
            setting[name], *others = self.set_to(name, given)
            if others:
                raise InputError(f"{option('set')}: {name} takes one value here. Give one.")
        return tuple(setting.values())

    def set_to(self, name: str, given: Any) -> list[float]:
        """The distinct unit coordinates of the value, or values, that a user sets an input to."""
        place = option("set")
        if name not in self.inputs:
            raise InputError(f'{place}: there is no input "{name}". {suggestion(name, self.names)}')
        spec, values = self.inputs[name], list(given) if np.ndim(given) else [given]
        if not values:
            raise InputError(f"{place}: {name} has no value. Give one.")
        units = spec.read(values)
        for value, unit in zip(values, units, strict=True):
            if np.isnan(unit):
                raise InputError(f"{place}: {name} is {value}, {spec.why_not()}.")
            if not -_ROUNDING <= unit <= 1 + _ROUNDING:
                raise InputError(
                    f"{place}: {name} is {value}, outside its range of {spec.min:g} to "
                    f"{spec.max:g}. Correct the value, or widen the range."
                )
        return list(dict.fromkeys(np.clip(units, 0, 1).tolist()))

    def complete(self, points: Array, controls: tuple[float, ...] | Array) -> Array:
        """`points` with the controls' columns filled in."""
        if not self.controls:
            return points
        unit = np.empty((len(points), len(self.names)))
        unit[:, self.free_columns] = points
        unit[:, [self.names.index(name) for name in self.controls]] = controls
        return unit

    def with_any_controls(self, points: Array, rng: Rng) -> Array:
        """`points` with the controls varied across their ranges, as the constraints allow."""
        unit = self.snap(self.complete(points, rng.random((len(points), len(self.controls)))))
        if self.controls and not self.domain.is_box:
            rows = np.flatnonzero(~self.domain.contains(unit))
            for _ in range(_TRIES):
                others = np.delete(self.domain.sample(len(rows), rng), self.free_columns, axis=1)
                unit[rows] = self.snap(self.complete(points[rows], others))
                rows = rows[~self.domain.contains(unit[rows])]
            unit[rows] = self.snap(self.complete(points[rows], self.control_setting()))
        return unit

    def snap(self, unit: Array) -> Array:
        """Move each discrete coordinate to that of its choice, or of its integer."""
        snapped = unit.copy()
        for column, spec in enumerate(self.inputs.values()):
            if spec.count:
                snapped[:, column] = spec.snap(unit[:, column])
        return snapped

    @cached_property
    def smooth_inputs(self) -> Array:
        """Whether each input is neither a choice nor an integer."""
        return np.array([not spec.count for spec in self.inputs.values()])

    @cached_property
    def smooth(self) -> bool:
        return bool(self.smooth_inputs.all())

    def input_slopes(self, slopes: Array) -> Array:
        """From slopes in the `features`, and perhaps in further columns, to those in the inputs."""
        first = np.searchsorted(self.feature_inputs, np.arange(len(self.names)))
        return np.asarray(slopes[:, first] * self.smooth_inputs)

    def features(self, unit: Array) -> Array:
        if self.smooth:
            return unit
        return np.hstack([spec.features(unit[:, i]) for i, spec in enumerate(self.inputs.values())])

    @cached_property
    def feature_inputs(self) -> Array:
        """The input of each column of `features`."""
        widths = [spec.features(np.zeros(1)).shape[1] for spec in self.inputs.values()]
        return np.repeat(np.arange(len(widths)), widths)

    def frame(self, unit: Array) -> pd.DataFrame:
        """In the user's own units."""
        specs = enumerate(self.inputs.items())
        return pd.DataFrame({name: spec.from_unit(unit[:, i]) for i, (name, spec) in specs})

    def unstated(self, table: Table) -> list[str]:
        """The uncertain inputs that a table leaves open."""
        return [
            name
            for name, spec in self.inputs.items()
            if spec.role == "uncertain" and spec.default is None and name not in table
        ]

    def read_parameters(self, table: Table) -> Array:
        """Like `read`, with optional controls, and NaN for uncertain inputs that are left open."""
        unstated = self.unstated(table)
        stated = Space({name: spec for name, spec in self.inputs.items() if name not in unstated})
        unit = np.full((len(table), len(self.names)), np.nan)
        unit[:, [self.names.index(name) for name in stated.names]] = stated.read(table, True)
        return unit

    def read(
        self, table: Table, controls_optional: bool = False, levels: Sequence[str] = ()
    ) -> Array:
        """The unit coordinates of a table's rows. A column with a default may be left out.

        So may an input that a row's level does not have, if the rows' `levels` are given.
        """
        empty = {}
        for name, spec in self.inputs.items():
            optional = controls_optional and spec.role == "control"
            empty[name] = defaults(spec, spec.observed_at if optional else spec.default, levels)
        table.require(name for name in self.names if None in empty[name])
        return np.column_stack([read_column(table, k, s, empty[k]) for k, s in self.inputs.items()])

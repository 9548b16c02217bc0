"""Everything that the user states, with the files that study.toml names already read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import StateError
from nroy.problem.derived import Derived
from nroy.problem.discrepancy import Component, Discrepancy, discrepancy_components
from nroy.problem.inputs import Space
from nroy.problem.observations import Observations
from nroy.problem.outputs import Output
from nroy.problem.relations import Evaluate, Relations
from nroy.problem.settings import Settings


@dataclass(frozen=True, eq=False)
class Problem:
    """`evaluate` calls the user's functions, which the core cannot load for itself."""

    settings: Settings
    observations: Observations
    files: Mapping[str, pd.DataFrame]  # a discrepancy component's matrix or reference run
    evaluate: Evaluate
    code: str = ""  # changes whenever the code of a constraint may have
    observed_fields: Mapping[str, str] = field(default_factory=dict)  # a digest of each one's file
    derived: Derived = field(default_factory=Derived)

    @cached_property
    def space(self) -> Space:
        stated = self.settings
        relations = Relations(stated.constraints, stated.priors, self.evaluate, self.code)
        return Space(stated.inputs, relations)

    @cached_property
    def lacking(self) -> Array:
        """For each level and input, whether the level does not have that input."""
        specs, names = self.settings.inputs.values(), self.settings.level_names
        return np.array([[name not in (spec.levels or names) for spec in specs] for name in names])

    def as_run(self, unit: Array, levels: Array | int) -> Array:
        """With a stand-in for each input that a row's level does not have."""
        return np.where(self.lacking[levels], self._stand_ins, unit) if self.lacking.any() else unit

    @cached_property
    def _stand_ins(self) -> Array:
        return np.concatenate([s.to_unit([s.stand_in]) for s in self.settings.inputs.values()])

    @cached_property
    def outputs(self) -> dict[str, Output]:
        """Those declared, those that stand for curves and fields, and any others observed."""
        return self.derived.outputs(self.settings, self.observations.outputs)

    def with_derived(self, derived: Derived) -> "Problem":
        observations = derived.observations(self.observations, self.space.control_setting())
        return replace(self, observations=observations, derived=derived)

    def results(self, columns: Iterable[str]) -> list[str]:
        """The outputs, and those of a run's stored columns that hold a curve or a field."""
        curves, fields = self.settings.all_curves, self.settings.fields
        shaped = (
            (k for k in columns if k in fields or curves.place(k)) if curves.grids or fields else ()
        )
        return list(dict.fromkeys([*self.outputs, *shaped]))

    def of_field(self, name: str) -> list[Discrepancy]:
        """The components of a field's discrepancy, at any level."""
        outputs, stated = self.outputs, self.settings.discrepancy
        return [
            one for one in stated if any(outputs[k].group == name for k in one.members(outputs))
        ]

    @property
    def matched_level(self) -> int:
        return self.settings.level_index(None)

    @property
    def compares_mean(self) -> bool:
        """Whether the real system is like the simulator's mean, and not like one of its runs."""
        return self.settings.matching.compare == "mean"

    def is_stochastic(self, output: str) -> bool:
        """Whether the user has said so."""
        stated = self.outputs[output].stochastic
        return self.settings.runs.stochastic or self.compares_mean if stated is None else stated

    def require_outputs(self) -> None:
        if not self.outputs:
            raise StateError("study.toml declares no outputs. List them under [outputs].")

    def statements(self, level: int) -> list[Discrepancy]:
        name = self.settings.level_names[level]
        return [statement for statement in self.settings.discrepancy if statement.applies_at(name)]

    def discrepancy(self, level: int, simulated: Mapping[str, float]) -> list[Component]:
        """`simulated` is each output's mean over the region, for those that are not observed."""
        statements, outputs = self.statements(level), self.outputs
        parts = {one.name: self.derived.parts(outputs, one.name) for one in statements}
        known = self.derived.own_components(outputs)
        return discrepancy_components(
            statements, outputs, self.observations, self.files, simulated, parts, known
        )

"""Everything that the user states, with the files that study.toml names already read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import pandas as pd

from nroy.arrays import Array
from nroy.errors import StateError
from nroy.problem.discrepancy import Component, Discrepancy, discrepancy_components
from nroy.problem.inputs import Space
from nroy.problem.observations import Observations
from nroy.problem.outputs import Output
from nroy.problem.settings import Settings

Evaluate: TypeAlias = Callable[[str, pd.DataFrame], Array]
"""Calls one of the user's functions, named as in study.toml, on a table of inputs."""


@dataclass(frozen=True, eq=False)
class Problem:
    settings: Settings
    observations: Observations
    files: Mapping[str, pd.DataFrame]  # a discrepancy component's matrix or reference run
    evaluate: Evaluate

    @cached_property
    def space(self) -> Space:
        return Space(self.settings.inputs)

    @cached_property
    def outputs(self) -> dict[str, Output]:
        """Those declared, and then any others that are observed."""
        observed = (name for name in self.observations.outputs if name not in self.settings.outputs)
        return self.settings.outputs | dict.fromkeys(observed, Output())

    @property
    def matched_level(self) -> int:
        return self.settings.level_index(None)

    def require_outputs(self) -> None:
        if not self.outputs:
            raise StateError("study.toml declares no outputs. List them under [outputs].")

    def statements(self, level: int) -> list[Discrepancy]:
        name = self.settings.level_names[level]
        return [statement for statement in self.settings.discrepancy if statement.applies_at(name)]

    def discrepancy(self, level: int, simulated: Mapping[str, float]) -> list[Component]:
        """`simulated` is each output's mean over the region, for those that are not observed."""
        return discrepancy_components(
            self.statements(level), self.outputs, self.observations, self.files, simulated
        )

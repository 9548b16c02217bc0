"""What cross-validation says of one wave's finest emulators, and which are the weakest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.emulators.prediction import HeldOut
from nroy.matching.cut import Cut
from nroy.matching.scores import Scores
from nroy.problem.run_table import RunTable

_ENOUGH = 10  # runs, for a level to speak for an output
_WEAK = 0.1  # the error, as a share of the runs' spread, from which an emulator is worth naming


@dataclass(frozen=True, eq=False)
class Checks:
    cut: Cut
    runs: RunTable  # those that the cut was given, in its order
    level_count: int

    def levels(self, output: str) -> list[int]:
        """Those at which the output is emulated."""
        return [k for k in range(self.level_count) if self.cut.emulator.reaches(output, k)]

    @cached_property
    def tested(self) -> dict[int, dict[str, HeldOut]]:
        """By level and output, whether it was set aside or not."""
        emulator, found = self.cut.emulator, dict[int, dict[str, HeldOut]]()
        for name in emulator.outputs:
            for level in () if emulator.is_constant(name) else self.levels(name):
                if (tested := emulator.held_out(name, level, self.runs.unit)) and len(tested.rows):
                    found.setdefault(level, {})[name] = tested
        return dict(sorted(found.items()))

    @cached_property
    def errors(self) -> dict[str, float]:
        """Each output's error over its runs' spread: those set aside first, and then the largest.

        It is that of the highest level with runs enough, or else of the fullest.
        """
        chosen: dict[str, Scores] = {}
        for found in self.tested.values():
            for name, tested in found.items():
                if name not in chosen or len(tested.rows) >= min(_ENOUGH, chosen[name].runs):
                    chosen[name] = Scores.of(tested)
        errors = {name: float(np.nan_to_num(scores.error)) for name, scores in chosen.items()}
        order = sorted(errors, key=lambda name: (name not in self.cut.set_aside, -errors[name]))
        return {name: errors[name] for name in order}

    @property
    def weak(self) -> list[str]:
        """The outputs whose emulators are worth a second look, the weakest first."""
        return [k for k, error in self.errors.items() if error > _WEAK or k in self.cut.set_aside]

    @cached_property
    def _shares(self) -> dict[tuple[str, int], Array | None]:
        return {}

    def shares(self, output: str, level: int) -> Array | None:
        """Each input's share of the output's variance, if the emulator can say."""
        if (output, level) not in self._shares:
            self._shares[output, level] = self.cut.emulator.input_shares(output, level)
        return self._shares[output, level]

    def influence(self, outputs: Iterable[str]) -> Array:
        """Each input's shares of these outputs in all, at the matched level or the nearest."""
        total = np.zeros(len(self.cut.space.names))
        for name in filter(self.levels, outputs):
            level = min(self.levels(name), key=lambda k: abs(k - self.cut.level))
            if (shares := self.shares(name, level)) is not None:
                total += np.nan_to_num(shares)
        return total

    def widening(self, output: str, level: int) -> float:
        """The factor that cross-validation put on the sd."""
        return float(np.sqrt(self.cut.emulator.describe(output, level).get("inflation", 1.0)))

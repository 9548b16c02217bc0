"""What is believed about the change between two levels, before the upper one's runs.

Every part of the change is a share of one overall variance, so a few runs that nearly agree with
the level below make all the parts small together.
"""

from dataclasses import dataclass, field

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.amplitudes import MOMENT
from nroy.emulators.gp.hyperparameters import Priors

# The mean and sd of each natural logarithm. The first two are relative to the output's variance.
AMPLITUDES = {
    "change": (-5.0, 3.5),
    "nugget": (-12.0, 4.0),
    "revision": (-0.5, 1.25),  # of the inherited noise
    "offset": (2.5, 2.0),
    "scale": (1.5, 2.0),
    "a": (-2.0, 2.0),
    "b": (-1.0, 2.0),
    "residual": (-1.0, 2.0),
    "bend": (-1.0, 2.0),
    "twist": (-1.0, 2.0),
}
SHAPES = {
    "relevance": (0.0, 2.0),
    "curvature": (-2.0, 1.5),
    "roughness": (1.0, 1.0),
    "precision": (0.0, 1.5),
    "precision below": (-1.0, 2.0),
}
_HALF_TRUSTED = 3  # runs at the level below, for its link to count as much as these priors
_REPEATS = 0.45  # the factor on a prior's sd where the link below is fully known


@dataclass(frozen=True)
class LowerLink:
    """The fitted link below: the best guide to the next one."""

    values: dict[tuple[str, int], float] = field(default_factory=dict)
    runs: int = 0

    @property
    def degrees(self) -> int:
        """What it is worth, as runs at the next level, in judging that level's variance."""
        return min(self.runs, 4)


class LinkPriors:
    """A link's parameters, as they are declared by name."""

    def __init__(self, lower_link: LowerLink) -> None:
        self.priors, self.lower_link = Priors(), lower_link
        self.indices: dict[tuple[str, int], int] = {}

    def add(self, name: str, times: float = 1.0, of: int = 0) -> int:
        """`times` multiplies the default. `of` tells apart those that each input has."""
        mean, sd = (AMPLITUDES | SHAPES)[name]
        mean += np.log(times)
        if (name, of) in self.lower_link.values and name != "revision":
            trust = self.lower_link.runs / (self.lower_link.runs + _HALF_TRUSTED)
            sd *= 1 - trust * (1 - _REPEATS)
            mean += trust * (self.lower_link.values[name, of] - _excess(name, sd) - mean)
        self.indices[name, of] = self.priors.add(mean, sd)
        return self.indices[name, of]

    def stated(self, name: str, variance: float, sd: float) -> int:
        """One whose prior average the user's judgements give."""
        self.indices[name, 0] = self.priors.add(np.log(variance + 1e-10) - _excess(name, sd), sd)
        return self.indices[name, 0]

    @property
    def amplitudes(self) -> list[int]:
        """All but the overall change."""
        named = self.indices.items()
        return [index for (name, _), index in named if name in AMPLITUDES and name != "change"]

    def fitted(self, parameters: Array, runs: int) -> LowerLink:
        return LowerLink({key: float(parameters[i]) for key, i in self.indices.items()}, runs)


def _excess(name: str, sd: float) -> float:
    """How far the log of an amplitude's average lies above the mean of its log."""
    return MOMENT * sd**2 / 2 if name in AMPLITUDES else 0.0

"""What is believed about the change between two levels, before the upper one's runs.

Every part of the change is a share of one overall variance, so a few runs that nearly agree with
the level below make all the parts small together. The shares depend on the kind of change.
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
    # Of an input that no level below has. They are relative to this level's own variance.
    "new relevance": (-2.0, 2.3),
    "new curvature": (-2.0, 2.0),
    "new interaction": (-1.0, 2.0),
}


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of change: its prior probability, and where its priors differ from those above."""

    chance: float
    priors: dict[str, tuple[float, float]]


# Any mixture of the parts, most likely a small one.
SMOOTH = Kind(0.5, {})
# An offset, a scale and linear terms, which may be as large as the output, and little else.
LINEAR = Kind(
    0.25,
    {
        "change": (-1.5, 2.0),
        "scale": (0.0, 1.0),
        "b": (1.0, 1.0),
        "a": (-10.0, 2.0),
        "residual": (-10.0, 2.0),
        "curvature": (-12.0, 1.5),
    },
)
# Mostly a residual, as large as that. Its lengths are about a quarter of the smooth kind's, and are
# held there, since a few runs can look smooth in some direction by chance.
WIGGLY = Kind(
    0.25,
    {
        "change": (-1.5, 2.0),
        "offset": (0.5, 2.0),
        "scale": (-3.0, 1.0),
        "a": (-4.0, 1.0),
        "b": (-3.0, 1.0),
        "residual": (0.0, 1.0),
        "roughness": (4.0, 0.5),
        "precision": (0.0, 0.5),
    },
)
KINDS = SMOOTH, LINEAR, WIGGLY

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
        self._times: dict[tuple[str, int], float] = {}

    def add(self, name: str, times: float = 1.0, of: int = 0) -> int:
        """`times` multiplies the default. `of` tells apart those that each input has."""
        self._times[name, of] = times
        self.indices[name, of] = self.priors.add(*self._prior(name, of, SMOOTH))
        return self.indices[name, of]

    def _prior(self, name: str, of: int, kind: Kind) -> tuple[float, float]:
        mean, sd = kind.priors.get(name) or AMPLITUDES.get(name) or SHAPES[name]
        mean += np.log(self._times[name, of])
        if (name, of) in self.lower_link.values and name != "revision":
            trust = self.lower_link.runs / (self.lower_link.runs + _HALF_TRUSTED)
            sd *= 1 - trust * (1 - _REPEATS)
            mean += trust * (self.lower_link.values[name, of] - _excess(name, sd) - mean)
        return mean, sd

    def of_kind(self, kind: Kind) -> Priors:
        """The same parameters, as they would be if the change were of this kind."""
        means, sds = [*self.priors.means], [*self.priors.sds]
        for name, of in self._times:
            if name in kind.priors:
                index = self.indices[name, of]
                means[index], sds[index] = self._prior(name, of, kind)
        return Priors(means, sds)

    def with_linear_part(self, parameters: Array, times: float) -> Array:
        """With the variances of the offset, the scale and the linear terms multiplied."""
        parameters = parameters.copy()
        parameters[[self.indices[name, 0] for name in ("offset", "scale", "b")]] += np.log(times)
        parameters[self.indices["curvature", 0]] -= np.log(times)  # it is a share of b
        return parameters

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

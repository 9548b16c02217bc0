"""What an expert can state about an output, and about the step from one level to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nroy.emulators.gp.correlations import Correlation


@dataclass(frozen=True)
class Judgements:
    """Inputs are named by their index. Whatever is left out is learned from the runs.

    After the inputs' own columns, x has `basis` columns of known functions and then, if
    `anchored`, an offset o(x) and an envelope w(x): the output is emulated as o + w h.
    """

    transform: str = "none"
    correlation: Correlation | None = None
    lengths: Mapping[int, float] = field(default_factory=dict)  # in the units of x
    active: tuple[int, ...] | None = None
    interactions: tuple[tuple[int, int], ...] | None = None
    basis: int = 0
    anchored: bool = False
    stochastic: bool = False
    averaged: bool = False  # whether the simulator's mean is wanted, and not one of its runs


@dataclass(frozen=True)
class Link:
    """beta' = a beta + b and u' = u + du, with Var[du] = gamma Var[u].

    b_sd is in units of the output's sd over the runs. `length` multiplies the correlation
    lengths of u to give those of du. `size` is this level's own, as in [[levels]].
    """

    a_sd: float | None = None
    b_sd: float | None = None
    gamma: float | None = None
    length: float | None = None
    size: float | None = None
    shrunk: bool = False  # whether a linear change stays shrunk while no run is left to test it

    def shrink_from(self, below: "Link") -> float:
        """The factor on stochastic variance that the two levels' sizes imply."""
        return below.size / self.size if below.size and self.size else 1.0

    @property
    def stated(self) -> tuple[bool, bool, bool]:
        return self.a_sd is not None, self.b_sd is not None, self.gamma is not None

"""A wave: the region that it left, and what it found. Nothing here loads SciPy or numba."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nroy.matching.region import Region
    from nroy.sampling.splitting import RegionSample


@dataclass(frozen=True)
class Summary:
    """What a wave found, and what it rests on. `status` reads nothing else of it."""

    number: int
    volume: float
    volume_se: float
    verdict: str
    level: str
    cutoffs: dict[str, float]
    runs: dict[str, int]  # that it learned from, by level
    observations: list[str]
    set_aside: dict[str, str]  # by output, the reason
    notes: list[str]
    cuts: dict[str, float]  # by observation, the share of the wave's domain that it ruled out
    budget: dict[str, dict[str, float]]  # by observation, the variance from each source
    removable: dict[str, float]  # by observation, what runs could remove over the rest
    conflict: dict[str, Any] | None  # why the region is empty
    simulated: dict[str, float]  # each output's mean over the wave's domain
    options: dict[str, list[str] | None]  # the rules and outputs that it was told to use
    ranges: dict[str, list[float]]  # of the continuous inputs, as first declared for its runs
    run_ids: list[str]
    emulated: list[str]
    suspects: list[dict[str, str]] = field(default_factory=list)  # each one's run and reason
    given_back: float = 0.0  # the share of its region that the wave before it had ruled out
    regimes: int = 1
    # The study fills in the rest.
    cost: float | None = None  # of the study at the time
    refocused: bool = False  # whether it had no runs that the wave before it lacked
    event: int = 0  # the last that it saw
    fingerprints: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Wave:
    summary: Summary
    load: Callable[[], tuple["Region", "RegionSample"]]
    """A stored wave's emulators are read only if they are wanted."""

    @cached_property
    def _content(self) -> tuple["Region", "RegionSample"]:
        return self.load()

    @property
    def region(self) -> "Region":
        return self._content[0]

    @property
    def found(self) -> "RegionSample":
        """The region's volume, and a few thousand uniform points of it."""
        return self._content[1]


@dataclass(frozen=True)
class WaveOptions:
    """What a wave is told, beyond the study's own settings."""

    outputs: list[str] | None = None
    rules: list[str] | None = None
    ranges: Mapping[str, list[float]] = field(default_factory=dict)  # as in the last summary
    thorough: bool = True  # whether its region is sampled well enough for more than a design

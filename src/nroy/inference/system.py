"""The real system at an input x: y = f(x) + eps, observed as z = M y + e."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from nroy.arrays import Array, Map
from nroy.matching.prediction import Moments
from nroy.problem.discrepancy import Component, summed
from nroy.problem.observations import Observations, Quantity

_U = TypeVar("_U")
_LARGEST_SD = 1e140  # whose square is still finite
_CELLS = 2**20  # of covariance matrices held at a time


@dataclass(frozen=True, eq=False)
class System:
    """Beliefs about some quantities, of which those that the observations need come first."""

    quantities: tuple[Quantity, ...]
    observations: Observations
    predict: Callable[[Sequence[Quantity], Array], Moments]
    correlation: Array  # between the emulators' errors
    shift: Array  # E[eps]
    discrepancy: Array  # Sigma
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # of each output

    @classmethod
    def of(
        cls,
        quantities: Sequence[Quantity],
        observations: Observations,
        predict: Callable[[Sequence[Quantity], Array], Moments],
        correlation: Array,
        components: Sequence[Component],
        outputs: Mapping[str, object],
    ) -> Self:
        """An output has one discrepancy, whatever the setting of the controls."""
        position = {name: row for row, name in enumerate(outputs)}
        rows = np.array([position[quantity.output] for quantity in quantities], int)
        shift, total = summed(components, rows)
        return cls(tuple(quantities), observations, predict, correlation, shift, total)

    @property
    def observed(self) -> Array:
        return np.arange(len(self.observations.quantities))

    def moments(self, points: Array, observed_only: bool = False) -> Moments:
        """E[f(x)] + E[eps] and the emulators' sds, with a row for each point."""
        count = len(self.observed) if observed_only else len(self.quantities)

        def shifted(own: Moments) -> Moments:
            mean, upper = own.mean + self.shift[:count], own.upper and shifted(own.upper)
            return replace(own, mean=mean, sd=np.minimum(own.sd, _LARGEST_SD), upper=upper)

        return shifted(self.predict(self.quantities[:count], points))

    def covariance(self, sd: Array, rows: Array, columns: Array) -> Array:
        """A block of C = Psi(x) + Sigma at each point."""
        block = np.ix_(rows, columns)
        emulator = sd[:, rows, None] * self.correlation[block] * sd[:, None, columns]
        return np.asarray(emulator + self.discrepancy[block])

    def measured(self, values: Array) -> Array:
        """M applied along the last axis, which runs over the observed quantities."""
        incidence = self.observations.incidence
        if self._selection is None:
            return np.asarray(values @ incidence.T)
        return np.asarray(values[..., self._selection] * incidence.sum(axis=1))

    @cached_property
    def _selection(self) -> Array | None:
        """The one quantity of each observation, if none has more."""
        rows, columns = np.nonzero(self.observations.incidence)
        return columns if len(rows) == len(self.observations) else None

    def measured_covariance(self, sd: Array) -> Array:
        """M C M^T at each point."""
        covariance = self.covariance(sd, self.observed, self.observed)
        return self.measured(self.measured(covariance).swapaxes(1, 2))

    def tiled(
        self, function: Callable[[Array, Array], _U], moments: Moments, mapper: Map
    ) -> Iterator[_U]:
        """Over as many points at a time as their covariance matrices allow."""
        mean, sd = moments.mean, moments.sd
        size = max(1, _CELLS // max(mean.shape[1], len(self.observations), 1) ** 2)
        tiles = [slice(start, start + size) for start in range(0, len(mean), size)]
        spread = mapper if len(tiles) > 1 else map
        return iter(spread(lambda tile: function(mean[tile], sd[tile]), tiles))

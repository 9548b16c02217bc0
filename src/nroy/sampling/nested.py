"""One run of importance nested sampling, by nautilus."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from nautilus import Sampler
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

from nroy.arrays import Array, Rng

OUTSIDE = -1e100
"""The log-likelihood outside the support is this times 1 + the distance from it.

Nested sampling climbs by rank alone, so that leads it in, and gives those points no weight.
"""

_BATCH = 500
_STRIDE = 8  # live sets between bounds, not nautilus's 1: building a bound takes most of the time
_UNEXPLORED = 0.2  # the share of the evidence in the live points at which the bounds are final


@dataclass(frozen=True)
class Effort:
    live: int  # points
    networks: int  # that learn each bound's shape. With none, it is a union of ellipsoids
    most_calls: int


class NestedRun:
    """A likelihood's mass over the unit cube."""

    def __init__(
        self, log_likelihood: Callable[[Array], Array], width: int, effort: Effort, rng: Rng
    ) -> None:
        self._width, self._effort = width, effort
        self._sampler = Sampler(
            lambda cube: cube[:, :width],
            log_likelihood,
            n_dim=max(width, 2),  # nautilus needs two
            n_live=effort.live,
            n_update=_STRIDE * effort.live,
            n_like_new_bound=5 * _STRIDE * effort.live,
            n_networks=effort.networks,
            n_batch=_BATCH,
            vectorized=True,
            seed=int(rng.integers(2**63)),
        )

    def advance(self, effective: float, tick: Callable[[], None]) -> bool:
        """Sample until the effective size is reached. False if the effort runs out first."""
        sampler = self._sampler
        while sampler.n_like < self._effort.most_calls and not self.shut_out:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore", ConvergenceWarning)  # a rough bound only costs time
                done = sampler.run(
                    f_live=_UNEXPLORED, n_eff=effective, n_like_max=sampler.n_like + 2 * _BATCH
                )
            tick()
            if done:
                return True
        return False

    @property
    def shut_out(self) -> bool:
        """Whether the climb has stalled outside the support."""
        if self.calls < 4 * self._effort.live:
            return False
        best = np.sort(np.concatenate(self._sampler.log_l))[-self._effort.live :] / OUTSIDE - 1
        return bool(best[-1] > 0 and best[0] - best[-1] <= 0.01 * best[-1])

    @property
    def calls(self) -> int:
        return int(self._sampler.n_like)

    @property
    def effective(self) -> float:
        with np.errstate(all="ignore"):
            return float(self._sampler.n_eff) if self._sampler.explored else 0.0

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.weighted()[1]))

    def weighted(self) -> tuple[Array, Array]:
        """The points in the support, and log weights that sum to the evidence."""
        sampler = self._sampler
        log_likelihood = np.concatenate(sampler.log_l)
        log_weights = log_likelihood + np.repeat(self._log_spacing, sampler.shell_n)
        inside = log_likelihood > OUTSIDE
        return np.concatenate(sampler.points)[inside, : self._width], log_weights[inside]

    @property
    def _log_spacing(self) -> Array:
        return np.asarray(self._sampler.shell_log_v - np.log(np.maximum(self._sampler.shell_n, 1)))

    def log_spacing(self, cube: Array) -> Array:
        """The volume that a sample at each of these points would have stood for."""
        padded = np.full((len(cube), self._sampler.n_dim), 0.5)
        padded[:, : self._width] = np.clip(cube, 0, 1 - 1e-16)
        return np.asarray(self._log_spacing[self._sampler.shell_association(padded)])

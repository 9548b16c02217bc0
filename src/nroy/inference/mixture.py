"""The modes that the real system may be in.

At one setting of the controls it is one run, whose outputs share a mode. At another it is another
run, with a mode of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from nroy.arrays import Array
from nroy.inference.system import System
from nroy.matching.prediction import Moments

_MOST_DOUBTED = 3  # settings whose modes are summed over; the others take their likelier one


@dataclass(frozen=True, eq=False)
class Mixture:
    """A choice of modes has a row for each point and a column for each setting. True is upper."""

    system: System
    lower: Moments

    @cached_property
    def setting(self) -> Array:
        """That of each quantity. Those at which something was observed come first."""
        places: dict[tuple[float, ...], int] = {}
        quantities = self.system.quantities[: self.lower.mean.shape[1]]
        return np.array([places.setdefault(q.controls, len(places)) for q in quantities], int)

    @cached_property
    def unobserved(self) -> Array:
        """Whether nothing was observed at each setting."""
        return np.isin(np.unique(self.setting), self.setting[self.system.observed], invert=True)

    @cached_property
    def log_odds(self) -> Array:
        """Of the upper mode, before the observations. They are even where the modes are alike."""
        assert self.lower.log_odds is not None
        belongs = np.eye(len(self.unobserved))[self.setting]
        known = np.isfinite(self.lower.log_odds)
        total = np.nan_to_num(self.lower.log_odds) @ belongs
        return np.asarray(total / np.maximum(known @ belongs, 1))

    def choices(self) -> Iterator[Array]:
        """Those that the observations may leave, each with the lower mode at other settings."""
        choice = np.zeros((len(self.lower.mean), len(self.unobserved)), bool)
        seen = 0 if self.lower.upper is None else int((~self.unobserved).sum())
        doubted = np.tile(np.arange(seen), (len(choice), 1))
        if seen > _MOST_DOUBTED:
            odds = self._rough_log_odds()[:, :seen]
            choice[:, :seen], doubted = odds > 0, np.abs(odds).argsort(axis=1)[:, :_MOST_DOUBTED]
        for modes in product([False, True], repeat=doubted.shape[1]):
            np.put_along_axis(choice, doubted, np.array(modes, bool), axis=1)
            yield choice.copy()

    def _rough_log_odds(self) -> Array:
        """Given the observations, as if their errors were normal and independent."""
        system, observations, logs = self.system, self.system.observations, []
        for mode in filter(None, (self.lower, self.lower.upper)):
            residual = observations.residual(system.measured(mode.mean[:, system.observed]))
            own = mode.sd[:, system.observed] ** 2 + system.discrepancy.diagonal()[system.observed]
            variance = own @ observations.incidence.T**2 + observations.facing_sd(residual) ** 2
            variance += observations.rounding**2
            logs.append(-np.minimum(residual**2, 1e100 * variance) / variance - np.log(variance))
        settings = self.setting[np.abs(observations.incidence).argmax(axis=1)]
        evidence = (logs[1] - logs[0]) / 2 @ np.eye(len(self.unobserved))[settings]
        return np.asarray(self.log_odds + evidence)

    def given(self, choice: Array) -> Moments:
        """With the chance of the modes that are chosen where something was observed."""
        if (upper := self.lower.upper) is None:
            return self.lower
        lower, columns = self.lower, choice[:, self.setting]
        chances = -np.logaddexp(0, np.where(choice, -self.log_odds, self.log_odds))
        scales = None
        if upper.scales is not None and lower.scales is not None:
            scales = np.where(columns, upper.scales, lower.scales)
        return Moments(
            np.where(columns, upper.mean, lower.mean),
            np.where(columns, upper.sd, lower.sd),
            lower.log_chance + chances[:, ~self.unobserved].sum(axis=1),
            scales,
        )

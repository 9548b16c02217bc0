"""A cut's view of some points, and how the views of its parts combine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array


@dataclass(frozen=True, eq=False)
class Assessment:
    """The points are the columns."""

    signed: Array  # r_i / sqrt(V_ii), with a row for each of the cut's observations
    scales: Array  # sqrt(V_ii)
    multivariate: Array | None  # r^T V^-1 r, if a rule uses it
    excess: Array  # over the cutoffs: positive where the point is ruled out
    log_chance: Array | float = 0.0  # of the regime that all this holds for

    @property
    def implausibilities(self) -> Array:
        return np.abs(self.signed)

    @property
    def log_likelihood(self) -> Array:
        """As if the observations' errors were independent, and without its constant."""
        return np.asarray(self.log_chance - (self.signed**2 / 2 + np.log(self.scales)).sum(axis=0))

    @classmethod
    def chosen(cls, regimes: Sequence[Self], best: Array, excess: Array, log_chance: Array) -> Self:
        """With the implausibilities of each point's `best` regime."""

        def picked(parts: list[Array]) -> Array:
            return np.asarray(np.array(parts)[best, ..., np.arange(len(best))].T)

        forms = [one.multivariate for one in regimes if one.multivariate is not None]
        return cls(
            picked([one.signed for one in regimes]),
            picked([one.scales for one in regimes]),
            picked(forms) if forms else None,
            excess,
            log_chance,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self], rows: Sequence[Array]) -> Self:
        """From those of separate `rows` of the observations, any of which may rule a point out."""
        signed, scales = np.empty((2, sum(map(len, rows)), len(parts[0].excess)))
        for part, own in zip(parts, rows, strict=True):
            signed[own], scales[own] = part.signed, part.scales
        forms = [part.multivariate for part in parts if part.multivariate is not None]
        return cls(
            signed,
            scales,
            np.max(forms, axis=0) if forms else None,
            np.max([part.excess for part in parts], axis=0),
            sum(part.log_chance for part in parts),
        )

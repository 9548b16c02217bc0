"""Errors that are not normal: how a measurement falls about the true value mu.

SciPy and numba are imported only when they are needed, so that `status` starts quickly.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nroy.arrays import Array

KINDS = ("lognormal", "student", "poisson", "negative_binomial", "binomial")
"""In the order in which `numerics.convolution` numbers them."""
COUNTS = KINDS[2:]

_UPPER = np.append(np.arange(1, 61) / 10, np.geomspace(6.25, 30, 24))
_SCORES = np.concatenate([-_UPPER[::-1], [0.0], _UPPER])  # normal scores, at which tables are made
_VAST = 1e100  # stands for infinity, and can still be squared
_ANGLES = np.linspace(0, np.pi / 2, 7)  # ways to share a score between mu and the error
_TABULATED = 200  # values of mu between which a quantile is interpolated


@dataclass(frozen=True)
class Distribution:
    """A binomial result is held as the share of its trials, so that it has the output's units."""

    kind: str
    sd: float = 0.0  # of the natural logarithm, or the scale of Student's t
    shape: float = 0.0  # the degrees of freedom, the dispersion or the trials

    def variance(self, mu: Array | float) -> Array:
        """Roughly, and as if a count were at least 1. Student's t has that of its core."""
        if self.kind == "binomial":
            share = np.clip(mu, 0.5 / self.shape, 1 - 0.5 / self.shape)
            return np.asarray(share * (1 - share) / self.shape)
        if self.kind in COUNTS:
            rate = np.maximum(mu, 1.0)
            return np.asarray(rate + (rate**2 / self.shape if self.shape else 0.0))
        return np.square(self.sd * (mu if self.kind == "lognormal" else np.ones_like(mu)))

    def quantile(self, mu: Array, score: Array | float) -> Array:
        """The result that lies at this normal `score`."""
        from scipy import special, stats

        chance, rate = special.ndtr(score), np.clip(mu, 1e-12, 1e12)
        if self.kind == "student":
            return np.asarray(mu + self.sd * special.stdtrit(self.shape, chance))
        if self.kind == "lognormal":
            return np.asarray(np.maximum(mu, 0) * np.exp(self.sd * score))
        if self.kind == "binomial":
            return np.asarray(stats.binom.ppf(chance, self.shape, mu.clip(0, 1)) / self.shape)
        size = self.shape or 1e6 * np.maximum(rate, 1)  # then a Poisson, whose own ppf is slow
        return np.asarray(stats.nbinom.ppf(chance, size, size / (size + rate)))

    def farthest(self, mean: Array, sd: Array, score: float, factor: float = 1.0) -> Array:
        """The result at this `score`, for a normal mu, with `factor` on the error itself.

        The score is shared between mu and the error in whichever way reaches furthest.
        """
        ends = []
        for angle in _ANGLES:
            mu = mean + score * np.cos(angle) * sd
            grid = np.quantile(mu, np.linspace(0, 1, _TABULATED))
            errors = self.quantile(grid, score * np.sin(angle)) - grid
            ends.append(mu + factor * np.interp(mu, grid, errors))
        end = np.max(ends, axis=0) if score > 0 else np.min(ends, axis=0)
        if self.kind not in COUNTS or factor != 1:
            return np.asarray(end)
        step = 1 / self.shape if self.kind == "binomial" else 1.0
        return np.asarray((np.round(end / step) + np.sign(score) / 2) * step)


@dataclass(frozen=True)
class Result:
    """A measured value, and the distribution that it was drawn from."""

    distribution: Distribution
    value: float

    @cached_property
    def bars(self) -> tuple[float, float]:
        """The sds, below and above, of a normal error that rules out the same values at 3 sd."""
        low, high = (
            0.0 if table is None else float(np.interp(-3, _SCORES, table)) for table in self._tables
        )
        above = -high - self.value if self._tables[1] is not None else 0.0
        return (self.value - low) / 3, above / 3

    def score(self, mean: Array, sd: Array) -> Array:
        """The normal score of the chance of a result at least this far out, for a normal mu.

        It is positive if the result is too large. A count's tail includes the count itself.
        """
        from scipy.special import ndtri

        from nroy.numerics.convolution import FAR, tails

        (mean, sd), found = _columns(mean, sd), np.zeros(np.shape(mean))
        for sign, table in zip((1.0, -1.0), self._tables, strict=True):
            if table is not None:
                rows = np.flatnonzero(sign * mean < table[len(table) // 2])
                distance, chance = tails(_SCORES, table, sign * mean[rows], sd[rows])
                near = -ndtri(np.clip(chance, 1e-300, 0.5))
                found[rows] = sign * np.where(distance < FAR, near, distance)
        return found

    def tilted(self, mean: Array, sd: Array) -> tuple[Array, Array, Array]:
        """The log likelihood of a normal mu; its mean and variance given the result, in sds."""
        from nroy.numerics.convolution import tilted

        at_least, at_most = self._tables
        table = at_least if at_most is None else -at_most[::-1]
        assert table is not None
        log, shift, variance = tilted(self._numbers, _SCORES, table, *_columns(mean, sd))
        return log + self._log_peak, shift, variance

    def deviance_residual(self, mu: Array) -> Array:
        """Signed, so that least squares in these is maximum likelihood."""
        from nroy.numerics.convolution import log_kernels

        logs = log_kernels(*self._numbers, np.ascontiguousarray(mu, float))
        return np.asarray(np.sign(self.value - mu) * np.sqrt(np.maximum(-2 * logs, 0)))

    @property
    def _numbers(self) -> tuple[int, float, float, float]:
        law = self.distribution
        return KINDS.index(law.kind), float(self.value), float(law.sd), float(law.shape)

    @cached_property
    def _log_peak(self) -> float:
        """The log density of the value, were it also mu."""
        from scipy import stats

        law, z = self.distribution, self.value
        if law.kind == "lognormal":
            return -math.log(z * law.sd * math.sqrt(2 * math.pi))
        if law.kind == "student":
            return float(stats.t.logpdf(0, law.shape, scale=law.sd))
        if law.kind == "poisson":
            return float(stats.poisson.logpmf(z, z))
        if law.kind == "binomial":
            return float(stats.binom.logpmf(round(z * law.shape), law.shape, z))
        return float(stats.nbinom.logpmf(z, law.shape, law.shape / (law.shape + z)))

    @cached_property
    def _tables(self) -> tuple[Array | None, Array | None]:
        """The mu at which a result at least this large has each score; and -mu, for at most.

        One is None if every result is as large, or as small.
        """
        law, z = self.distribution, self.value
        count = round(z * law.shape) if law.kind == "binomial" else z
        every = law.kind == "binomial" and count == law.shape
        at_least = None if law.kind in COUNTS and count == 0 else self._table(count)
        return at_least, None if every else -self._table(count + (law.kind in COUNTS))[::-1]

    def _table(self, z: float) -> Array:
        from scipy import special

        law, chance = self.distribution, special.ndtr(-np.abs(_SCORES))

        def by_side(lower: Any, upper: Any, *shape: float) -> Array:
            return np.asarray(np.where(_SCORES < 0, lower(*shape, chance), upper(*shape, chance)))

        with np.errstate(all="ignore"):
            if law.kind == "lognormal":
                table = z * np.exp(law.sd * _SCORES)
            elif law.kind == "student":
                table = z + law.sd * np.sign(_SCORES) * np.abs(special.stdtrit(law.shape, chance))
            elif law.kind == "poisson":
                table = by_side(special.gammaincinv, special.gammainccinv, z)
            elif law.kind == "binomial":
                table = by_side(special.betaincinv, special.betainccinv, z, law.shape - z + 1)
            else:
                share = by_side(special.betaincinv, special.betainccinv, z, law.shape)
                rest = by_side(special.betainccinv, special.betaincinv, law.shape, z)
                table = law.shape * share / rest
        middle, table = len(table) // 2, table.clip(-_VAST, _VAST)  # rounding may spoil far tails
        below, above = np.fmin.accumulate(table[middle::-1]), np.fmax.accumulate(table[middle:])
        return np.asarray(np.append(below[:0:-1], above))


def _columns(mean: Array, sd: Array) -> Array:
    columns: Array = np.array(np.broadcast_arrays(mean, sd), float).clip(-_VAST, _VAST)
    return columns

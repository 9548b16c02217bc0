"""The principal components of some runs, each of which is many values with gaps and errors.

Every point is first divided by its noise, by which is meant whatever a plain regression on the
inputs leaves unexplained. The leading components are then those that the inputs explain best,
rather than the largest.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array, evenly
from nroy.emulators.gp.pilot import PILOT_RUNS, pilot_errors

FEWEST_RUNS = 6
"""At one level, to tell its noise from its signal."""
MOST_COMPONENTS = 32
_LEAST_NOISE = 1e-4  # of a point's variance, so that no point outweighs all the others
_FILLINGS = 24  # rounds of refitting the values that are missing or doubtful
_SHOWS = 0.2  # of its usual freedom from the fit, for a residual to count
_UNINFORMED = 25.0  # a score whose error variance is this many times the scores' own is dropped


@dataclass(frozen=True, eq=False)
class Values:
    """A row for each run, and a column for each point. NaN is missing."""

    y: Array
    level: Array
    stated: Array | None = None  # each value's variance, where the simulator gives any

    @property
    def levels(self) -> list[int]:
        return list(np.unique(self.level).tolist())


def mean_of(values: Array, weights: Array | float = 1.0, empty: Array | float = np.nan) -> Array:
    """Of each column, leaving out what is missing."""
    known = np.isfinite(values)
    weights = np.where(known, weights, 0.0)
    total = weights.sum(axis=0)
    mean = np.einsum("ij,ij->j", np.where(known, values, 0.0), weights) / np.maximum(total, 1e-300)
    return np.where(total > 0, mean, empty)


@dataclass(frozen=True, eq=False)
class Basis:
    """y = centres[level] + scale (scores . directions) + what is left."""

    scale: Array  # each point's noise sd, in a typical run
    weights: Array  # one over each run's noise variance, against a typical run's
    centres: dict[int, Array]
    directions: Array  # orthonormal rows, the leading one first
    variances: Array  # of the scores along each
    left: float  # the variance, at one point, that all of them leave

    @classmethod
    def of(
        cls, x: Array, values: Values, smoother: Array | None = None, evening: float = 1.0
    ) -> Self:
        """`x` are the runs' inputs, and `smoother` is a matrix that smooths a row of values.

        Each point is divided by its noise to the power `evening`.
        """
        noise = _noise(x, values, evening)
        logs = np.where(np.isfinite(values.y), np.log(noise), np.nan)
        by_run = mean_of((logs - mean_of(logs)).T, empty=0.0)
        weights = np.exp(-by_run) / np.exp(-by_run).mean()
        scale = np.exp(mean_of(logs + np.log(weights)[:, None], weights[:, None]) / 2)
        trust = np.isfinite(values.y).astype(float)
        if values.stated is not None:
            trust *= np.minimum(2 * scale**2 / weights[:, None] / noise, 1.0)
        del noise, logs
        filled = _filled(values.y / scale, trust, weights, values.level)
        centres = {}
        for level in values.levels:
            rows = values.level == level
            centres[level] = np.average(filled[rows], axis=0, weights=weights[rows]) * scale
            filled[rows] -= centres[level] / scale
        filled *= np.sqrt(weights / max(len(x) - len(centres), 1))[:, None]
        total = float(np.vdot(filled, filled))
        if smoother is not None:
            filled = (filled * scale) @ smoother.T / scale
        variances, directions = leading(filled, min(MOST_COMPONENTS, len(x) // 2))
        left = max((total - variances.sum()) / len(scale), 1e-3 * variances[-1] / len(scale))
        return cls(scale, weights, centres, directions, variances, left)

    def _centred(self, values: Values) -> Array:
        centres = np.array([self.centres[level] for level in values.level])
        return np.asarray((values.y - centres) / self.scale)

    def residuals(self, values: Values, count: int) -> tuple[Array, Array | None]:
        """What the first `count` components cannot fit, and the stated variance that is in it.

        Gaps and uneven errors may let the fit pass through a value, which then shows nothing.
        """
        left, directions = self._centred(values), self.directions[:count]
        noise = None if values.stated is None else values.stated / self.scale**2
        ridge = np.diag(1e-3 / self.variances[:count])
        for row, own in enumerate(left):
            known = np.isfinite(own)
            if noise is None and known.all():
                own -= own @ directions.T @ directions
                continue
            stated, seen = 0.0 if noise is None else noise[row, known], directions[:, known]
            weighted = seen / (stated + self.left)
            gain = np.linalg.solve(weighted @ seen.T + ridge, weighted)
            free = 1 - np.einsum("kj,kj->j", seen, gain)
            shows = free > _SHOWS * (1 - (seen**2).sum(axis=0)) + 1e-3
            own[known] = np.where(shows, own[known] - gain @ own[known] @ seen, np.nan)
            if noise is not None:
                passed = np.einsum("kj,kj->j", gain * stated @ gain.T @ seen, seen)
                noise[row, known] = np.maximum(stated * (2 * free - 1) + passed, 0.0)
        return left * self.scale, None if noise is None else noise * self.scale**2

    def scores(self, values: Values) -> tuple[Array, Array, Array]:
        """Each run's unbiased scores, their error variances, and the scores most likely for it.

        With gaps or stated errors they come from the Bayes linear adjustment of all the scores
        by the run's values. Each is then freed of its own prior, so that it can serve as data.
        """
        centred = self._centred(values)
        likeliest = np.nan_to_num(centred) @ self.directions.T
        unbiased, errors = likeliest.copy(), np.zeros_like(likeliest)
        prior, stated = self.variances, np.zeros(len(self.scale))
        if values.stated is not None:
            typical = np.nanmedian(values.stated / self.scale**2 * self.weights[:, None])
            prior = np.maximum(prior - typical, 0.1 * prior)
        for row, own in enumerate(centred):
            known = np.isfinite(own)
            if values.stated is not None:
                stated = values.stated[row] / self.scale**2
            elif known.all():
                continue
            rooted = self.directions[:, known] * np.sqrt(prior)[:, None]
            weighted = rooted / (stated[known] + self.left)
            information = weighted @ rooted.T
            covariance = np.linalg.inv(information + np.eye(len(prior)))
            resolution, gain = covariance @ information, covariance @ weighted
            kept = np.maximum(resolution.diagonal(), 1e-12)
            leaked = (resolution**2).sum(axis=1) - resolution.diagonal() ** 2
            likeliest[row] = np.sqrt(prior) * (gain @ own[known])
            unbiased[row] = likeliest[row] / kept
            errors[row] = prior * (np.maximum(leaked, 0) + gain**2 @ stated[known]) / kept**2
            vague = errors[row] * min(self.weights[row], 1) > _UNINFORMED * self.variances
            unbiased[row, vague | (kept <= 1e-12)] = np.nan
        return unbiased, errors, likeliest


def leading(rows: Array, most: int) -> tuple[Array, Array]:
    """The largest eigenvalues of rows^T rows, and their eigenvectors as rows."""
    wide = rows.shape[0] < rows.shape[1]
    spectrum, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = np.flatnonzero(spectrum > 1e-13 * spectrum[-1])[::-1][:most]
    spectrum, vectors = spectrum[kept], vectors[:, kept].T
    if wide:
        vectors = vectors @ rows / np.sqrt(spectrum)[:, None]
    largest = vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)]
    return spectrum, vectors * np.sign(largest)[:, None]


def _noise(x: Array, values: Values, evening: float) -> Array:
    """Each value's variance about a plain regression, with its stated error if it has one."""
    y, level, stated = values.y, values.level, values.stated
    spread = mean_of((y - mean_of(y)) ** 2)
    found = {}
    for k in (k for k in values.levels if (level == k).sum() >= FEWEST_RUNS):
        rows = np.flatnonzero(level == k)
        rows = rows[evenly(len(rows), PILOT_RUNS)]
        error = _pilot_error(x[rows], y[rows])
        if stated is not None:
            error = np.fmax(error - mean_of(stated[rows]), 0.05 * error)
        found[k] = error**evening * mean_of(error[:, None]) ** (1 - evening)
    usual = mean_of(np.array(list(found.values())), empty=spread)
    noise = np.empty(y.shape)
    for k in values.levels:
        own = found[min(found, key=lambda other: abs(other + 0.1 - k))]
        noise[level == k] = np.maximum(np.where(np.isnan(own), usual, own), _LEAST_NOISE * spread)
    if stated is not None:
        return np.asarray(noise + np.nan_to_num(stated))
    by_point = np.exp(np.log(noise).mean(axis=0))  # so that a whole run's scores are a projection
    return np.outer(np.exp(np.log(noise / by_point).mean(axis=1)), by_point)


def _pilot_error(x: Array, y: Array) -> Array:
    """Each column's mean squared leave-one-out error under kernel ridge regression."""
    known, best = np.isfinite(y), np.full(y.shape[1], np.nan)
    for errors in pilot_errors(x, np.nan_to_num(y - mean_of(y))):
        best = np.fmin(best, np.einsum("ij,ij,ij->j", errors, errors, known))
    counts = known.sum(axis=0)
    return np.where(counts >= FEWEST_RUNS, best / np.maximum(counts, 1), np.nan)


def _filled(y: Array, trust: Array, weights: Array, level: Array) -> Array:
    """With each value moved towards a low-rank fit, wholly where `trust` is 0.

    The fit's components are shrunk less and less, down to the size of a middling one.
    """
    doubtful = (trust < 1).any(axis=0)
    if not doubtful.any():
        return y
    member = (level == np.unique(level)[:, None]).astype(float)
    averaging = member * weights / (member @ weights)[:, None]
    root = np.sqrt(weights)[:, None]
    sure, given, trust = y[:, ~doubtful], y[:, doubtful], trust[:, doubtful]
    sure = (sure - member.T @ (averaging @ sure)) * root
    if sure.shape[1] > len(y):  # only its inner products matter
        sure = np.asarray(np.linalg.qr(sure.T, mode="r")).T
    overall = mean_of(given, trust * weights[:, None])
    fit = member.T @ [mean_of(given, trust * row[:, None], overall) for row in averaging]
    given = np.nan_to_num(given)
    for turn in range(_FILLINGS):
        current = trust * given + (1 - trust) * fit
        centres = member.T @ (averaging @ current)
        rows = np.hstack([(current - centres) * root, sure])
        spectrum, directions = leading(rows, len(y))
        middling = max(spectrum[len(spectrum) // 2], 1e-6 * spectrum[0])
        shrinkage = middling * (spectrum[0] / middling / 10) ** max(1 - 1.5 * turn / _FILLINGS, 0)
        scores = rows @ directions.T * (spectrum / (spectrum + shrinkage))
        fit = centres + scores @ directions[:, : given.shape[1]] / root
    y[:, doubtful] = trust * given + (1 - trust) * fit
    return y

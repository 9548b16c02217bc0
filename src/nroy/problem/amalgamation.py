"""Several surveys of one curve, merged by a random-effects model at each x:

    value of survey s = curve + d_s + e_s

e_s is the survey's stated error. d_s is its systematic error, whose variance tau^2 is what the
surveys' disagreement shows. The stated errors average out, but tau^2 is kept whole: surveys share
methods and sky, so the truth is taken to be as far from their mean as one more survey would be.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array
from nroy.problem.curves import local_fit, third_nearest
from nroy.problem.surveys import Survey

_GRID = 65  # points along the curve at which the disagreement is measured
_PRIOR_SURVEYS = 4.0  # the weight of a smooth correlation, against that of the surveys' own
_ROUGHNESS = 0.1  # the share of the stated errors that is independent between the chosen x
_MOST_BY_DEFAULT = 30  # steps in x
_WIDTH = 0.7  # of a survey's smoother, as a share of the distance to its third nearest x
_POOLED = 0.25  # the share of the overlap across which two surveys' disagreement is averaged
_ALIKE = 0.05, 0.98  # limits on a correlation, which keep its length finite and above 0


@dataclass(frozen=True, eq=False)
class Merged:
    values: Array
    statistical: Array  # the covariance from the surveys' stated errors
    systematic: Array  # and from their disagreement
    surveys: Array  # how many cover each x


def coverage(surveys: Sequence[Survey], at: Array) -> Array:
    """A row for each survey: whether each x lies within its points."""
    return np.array([survey.covers(at) for survey in surveys])


def shared_span(surveys: Sequence[Survey]) -> tuple[float, float]:
    """From the first to the last x that two surveys cover; or that any does, if none overlap."""
    ends = np.concatenate([[survey.x.min(), survey.x.max()] for survey in surveys])
    shared = ends[coverage(surveys, ends).sum(axis=0) >= 2]
    shared = shared if len(shared) else ends
    return float(shared.min()), float(shared.max())


def default_places(surveys: Sequence[Survey]) -> Array:
    """Round values of x where surveys overlap, no closer together than their own points."""
    start, end = shared_span(surveys)
    if start == end:
        return np.array([start])
    gaps = np.concatenate([np.diff(np.unique(survey.x)) for survey in surveys])
    least = max(np.median(gaps) if len(gaps) else 0.0, (end - start) / _MOST_BY_DEFAULT)
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 2.5, 5, 10])
    step = steps[steps >= 0.999 * least][0]
    places = step * np.arange(np.floor(start / step), np.ceil(end / step) + 1)
    counts = coverage(surveys, places).sum(axis=0)
    needed = min(2, coverage(surveys, np.array([start])).sum())
    return places[counts >= needed] if (counts >= needed).any() else np.array([start])


def merge(surveys: Sequence[Survey], at: Array) -> Merged:
    """Some survey must cover each of `at`. What one x gets does not depend on the others chosen."""
    grid = np.linspace(*shared_span(surveys), _GRID)
    grid = grid[coverage(surveys, grid).any(axis=0)]
    places, chosen = np.concatenate([at, grid]), slice(len(at))
    covered = coverage(surveys, places)
    smoothers = [_smoother(survey.x, places) for survey in surveys]
    values = np.array([s @ survey.values for s, survey in zip(smoothers, surveys, strict=True)])
    errors = [s * survey.sd for s, survey in zip(smoothers, surveys, strict=True)]
    variances = np.array([(error**2).sum(axis=1) for error in errors])
    variances += (1e-12 * np.abs(values[covered]).max()) ** 2 + 1e-150  # an exact survey's weight

    between = between_variance(values, variances, covered)
    degrees = covered.sum(axis=0) - 1
    between = np.maximum(between, _pooled(places, grid, between[len(at) :], degrees[len(at) :]))
    weights = covered / (variances + between)
    weights /= weights.sum(axis=0)
    mean = (weights * values).sum(axis=0)

    shares = np.hstack([w[chosen, None] * e[chosen] for w, e in zip(weights, errors, strict=True)])
    statistical = shares @ shares.T * np.where(np.eye(len(at)), 1.0, 1 - _ROUGHNESS)
    # E[d_s] / tau, given the survey's departure from the mean.
    departures = covered * (values - mean) * np.sqrt(between) / (variances + between)
    length = _correlation_length(grid, departures[:, len(at) :])
    correlation = _correlation(at, departures[:, chosen], length)
    sd = np.sqrt(between * (1 + (weights**2).sum(axis=0)))[chosen]  # the mean has its own share
    systematic = correlation * np.outer(sd, sd)
    return Merged(mean[chosen], statistical, systematic, covered[:, chosen].sum(axis=0))


def between_variance(values: Array, variances: Array, covered: Array) -> Array:
    """Paule and Mandel's tau^2 for each column, whose rows are the surveys.

    It solves sum_s (value_s - mean)^2 / (variance_s + tau^2) = surveys - 1, or else is 0.
    """

    def too_small(between: Array) -> Array:
        weights = covered / (variances + between)
        mean = (weights * values).sum(axis=0) / weights.sum(axis=0)
        excess: Array = (weights * (values - mean) ** 2).sum(axis=0) > covered.sum(axis=0) - 1
        return excess

    low, high = np.zeros(values.shape[1]), 2 * np.var(values, axis=0, where=covered)
    for _ in range(60):  # halvings, which exhaust a float's digits
        middle = (low + high) / 2
        raised = too_small(middle)
        low, high = np.where(raised, middle, low), np.where(raised, high, middle)
    return low


def _smoother(x: Array, at: Array) -> Array:
    """A local quadratic over about the survey's own spacing, so that it keeps the curve's shape."""
    gaps = third_nearest(x, at)
    return local_fit(x, at, np.where(gaps > 0, _WIDTH * gaps, 1.0))


def _pooled(places: Array, grid: Array, between: Array, degrees: Array) -> Array:
    """tau^2 averaged over the nearest overlap. Surveys that cross, or one alone, show none."""
    if not degrees.any():
        return np.zeros(len(places))
    grid, between, degrees = grid[degrees > 0], between[degrees > 0], degrees[degrees > 0]
    nearest = grid[np.abs(places[:, None] - grid).argmin(axis=1)]
    centres = np.where(np.abs(places - nearest) > np.ptp(grid) / _GRID, nearest, places)
    # Two surveys say little at one x, so they need a longer stretch than nine do.
    widths = _POOLED * (np.ptp(grid) or 1.0) / np.interp(centres, grid, degrees)
    weights = degrees * np.exp(-(((centres[:, None] - grid) / widths[:, None]) ** 2) / 2)
    pooled: Array = weights @ between / np.maximum(weights.sum(axis=1), 1e-300)
    return pooled


def _correlation_length(grid: Array, departures: Array) -> float:
    """Of exp(-|dx| / length), from how alike a survey's departures are an eighth of the way on."""
    lag = max(1, len(grid) // 8)
    near, far = departures[:, :-lag], departures[:, lag:]
    both = (near != 0) & (far != 0)
    norm = np.sqrt((near[both] ** 2).sum() * (far[both] ** 2).sum())
    alike = np.clip((near * far).sum() / norm if norm else 0.0, *_ALIKE)
    return float(-(grid[lag] - grid[0]) / np.log(alike)) or 1.0


def _correlation(at: Array, departures: Array, length: float) -> Array:
    """The surveys' own, which is of low rank, shrunk towards one that is positive definite."""
    scatter = departures.T @ departures
    scatter += _PRIOR_SURVEYS * np.exp(-np.abs(at[:, None] - at) / length)
    correlation: Array = scatter / np.sqrt(np.outer(scatter.diagonal(), scatter.diagonal()))
    return correlation

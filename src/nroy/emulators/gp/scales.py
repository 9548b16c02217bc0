"""Learning the scale on which an output is smoothest.

Scales are compared by the density with which each run is predicted from the others, in the user's
units. Most dynamical simulators are far smoother in logs.
"""

from dataclasses import replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.base_level import quick_fit, refit
from nroy.emulators.gp.hyperparameters import Fit
from nroy.emulators.gp.runs import Runs
from nroy.emulators.gp.structure import Structure
from nroy.emulators.gp.validation import leave_one_out
from nroy.emulators.transforms import ASINH, LOG, NONE, SQRT, Transform

_FEWEST_VALUES = 8
_CLEARLY, _PER_RUN = 3.0, 0.03  # the gain in log density for which the user's own units are left
_HOPELESS = 8.0  # a loss in log density, after which still stronger scales are not tried
_NARROW = 3.0  # a ratio of values within which the scales between none and log hardly differ
_SMALL_RANGE, _LOWER = 10.0, 0.8  # within this ratio, errors must also fall to this share
_SQUARABLE = 1e100


def plain(y: Array) -> Transform:
    """The user's own scale, in a unit in which variances do not overflow."""
    largest = float(np.nanmax(np.abs(y), initial=0.0))
    return Transform(NONE, largest if largest > _SQUARABLE else 1.0)


def candidates(y: Array, must_take: Array) -> list[Transform]:
    """From the mildest to the strongest. Each takes every value in `must_take`."""
    sizes = np.abs(y[y != 0])
    least, most = float(sizes.min()), float(sizes.max())
    units = [unit for unit in (most / 10, most / 100, most / 1e4) if unit > 3 * least]
    rungs = [Transform(SQRT)] * (most > _NARROW * least or not y.all())
    rungs += [Transform(ASINH, unit) for unit in units]
    log = Transform(LOG)
    rungs.append(log if log.takes(must_take).all() else Transform(ASINH, max(least, most / 1e6)))
    return [rung._replace(learned=True) for rung in rungs if rung.takes(must_take).all()]


def learn_scale(runs: Runs, structure: Structure, must_take: Array) -> tuple[Transform, Fit | None]:
    """`runs` are in the user's units. Also returns the fit on that scale, to start from."""
    y, own = runs.y, plain(must_take)
    if len(np.unique(y)) < _FEWEST_VALUES:
        return own, None
    fit = quick_fit(replace(runs, y=_standard(own, y)[0]), np.zeros(len(y)), structure)
    before, sizes = _densities(fit, own, y), np.abs(y)
    # Over a small range, a scale may gain density just by evening out noise, as a nugget can.
    most_error = _LOWER * _error(fit, own, y) if sizes.max() < _SMALL_RANGE * sizes.min() else None
    best, gains = (own, fit), [max(_CLEARLY, _PER_RUN * len(y))]
    for transform in candidates(y, must_take):
        fit = refit(replace(fit.model, residuals=_standard(transform, y)[0]), fit)
        gain = _trimmed_sum(_densities(fit, transform, y) - before)
        if most_error is not None and _error(fit, transform, y) > most_error:
            gain = min(gain, 0.0)
        if gain > max(gains):
            best = transform, fit
        elif gain < -_HOPELESS and best[0] == own:
            break
        gains.append(gain)
    return best


def _standard(transform: Transform, y: Array) -> tuple[Array, float]:
    t = transform.forward(y)
    return (t - t.mean()) / t.std(), float(t.std())


def _densities(fit: Fit, transform: Transform, y: Array) -> Array:
    """Of each run, given the others. A zero stands for anything up to the next value."""
    errors, variance, noise = leave_one_out(fit.model, fit.parameters)
    total, sd = variance + noise, _standard(transform, y)[1]
    slopes = transform.slope(np.where(y == 0, np.abs(y[y != 0]).min(), y))
    return np.asarray(np.log(slopes / sd) - (errors**2 / total + np.log(total)) / 2)


def _error(fit: Fit, transform: Transform, y: Array) -> float:
    """The mean absolute error of each run given the others, in the user's units to first order."""
    errors = leave_one_out(fit.model, fit.parameters)[0] * _standard(transform, y)[1]
    return float(np.mean(np.abs(errors / transform.slope(y))))


def _trimmed_sum(values: Array) -> float:
    """So that a few runs near zero, where a scale's slope is huge, do not decide in its favour."""
    return float(np.minimum(values, np.quantile(values, 0.95)).sum())

"""Learning the scale on which an output is smoothest.

Scales are compared by the density with which each run is predicted from the others, in the user's
units. Most dynamical simulators are far smoother in logs.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from nroy.arrays import Array
from nroy.emulators.gp.base_level import quick_fit, refit
from nroy.emulators.gp.hyperparameters import Fit
from nroy.emulators.gp.runs import Runs
from nroy.emulators.gp.structure import Structure
from nroy.emulators.gp.validation import leave_one_out
from nroy.emulators.student import Student
from nroy.emulators.transforms import ASINH, LOG, NONE, SQRT, Transform

_FEWEST_VALUES = 8  # distinct ones, that can choose a scale
_CLEARLY, _PER_RUN = 3.0, 0.03  # the gain in log density for which the user's own units are left
_HOPELESS = 8.0  # a loss in log density, after which still stronger scales are not tried
_NARROW = 3.0  # a ratio of values within which the scales between none and log hardly differ
_SMALL_RANGE, _LOWER = 10.0, 0.8  # within this ratio, errors must also fall to this share
_TRIMMED = 0.95  # the quantile of the runs' gains, beyond which none counts for more
_SQUARABLE = 1e100  # the largest value whose variances surely stay finite
_WIDEST = 1e6  # the ratio of values that a stand-in for the log treats as the log does
_RESOLVABLE = 1e-12  # of the largest value: a finer resolution is lost in rounding


def plain(y: Array) -> Transform:
    """The user's own scale, in a unit in which variances do not overflow."""
    largest = float(np.nanmax(np.abs(y), initial=0.0))
    return Transform(NONE, largest if largest > _SQUARABLE else 1.0)


def nearly_log(values: Array) -> Transform:
    """The nearest thing to the logarithm that can take zeros and negative values."""
    sizes = np.abs(values[values != 0])
    return Transform(ASINH, float(max(sizes.min(), sizes.max() / _WIDEST)), learned=True)


def candidates(y: Array, must_take: Array) -> list[Transform]:
    """From the mildest to the strongest. Each takes every value in `must_take`."""
    sizes = np.abs(y[y != 0])
    least, most = float(sizes.min()), float(sizes.max())
    units = [unit for unit in (most / 10, most / 100, most / 1e4) if unit > 3 * least]
    rungs = [Transform(SQRT)] if most > _NARROW * least or not y.all() else []
    rungs += [Transform(ASINH, unit) for unit in units]
    log = Transform(LOG)
    rungs.append(log if log.takes(must_take).all() else nearly_log(y))
    return [rung._replace(learned=True) for rung in rungs if rung.takes(must_take).all()]


def learn_scale(
    runs: Runs, structure: Structure, must_take: Array, resolution: float = 0.0
) -> tuple[Transform, Fit | None]:
    """`runs` are in the user's units. Also returns the fit on that scale, to start from.

    A scale gains nothing by predicting runs more finely than the `resolution`.
    """
    y, own = runs.y, plain(must_take)
    if len(np.unique(y)) < _FEWEST_VALUES:
        return own, None
    fit = quick_fit(replace(runs, y=_standard(own, y)[0]), np.zeros(len(y)), structure)
    if resolution <= _RESOLVABLE * np.abs(y).max():
        resolution = 0.0
    clearly = max(_CLEARLY, _PER_RUN * len(y))
    rungs = [_Rung.fitted(own, fit, y, resolution)]
    for transform in candidates(y, must_take):
        rungs.append(_Rung.of(transform, rungs[-1].fit, y, resolution))
        gains = [rung.gain_over(rungs[0]) for rung in rungs]
        if gains[-1] < -_HOPELESS and max(gains) <= clearly:
            break
    best = max(rungs, key=lambda rung: rung.gain_over(rungs[0]))
    if best.gain_over(rungs[0]) > clearly:  # perhaps only because its search found a better mode
        again = _Rung.of(own, best.fit, y, resolution)
        rungs[0] = again if again.fit.misfit < fit.misfit else rungs[0]
    # Over a small range, a scale may gain density just by evening out noise, as a nugget can.
    if np.abs(y).max() < _SMALL_RANGE * np.abs(y).min():
        rungs[1:] = [one for one in rungs[1:] if one.error(y) <= _LOWER * rungs[0].error(y)]
    gains = [rung.gain_over(rungs[0]) for rung in rungs]
    tied = [
        r for r, gain in zip(rungs, gains, strict=True) if gain > max(clearly, max(gains) - clearly)
    ]
    # Of those that predict about as well, the one with the lightest tails cuts most.
    best = min(tied, key=_Rung.reach) if len(tied) > 1 else (tied or rungs)[0]
    return best.transform, best.fit


@dataclass(frozen=True, eq=False)
class _Rung:
    """One of the scales, mild to strong, with each run as predicted on it from the others."""

    transform: Transform
    fit: Fit
    errors: Array
    sd: Array
    log_densities: Array

    @classmethod
    def of(cls, transform: Transform, start: Fit, y: Array, resolution: float) -> Self:
        fit = refit(replace(start.model, residuals=_standard(transform, y)[0]), start)
        return cls.fitted(transform, fit, y, resolution)

    @classmethod
    def fitted(cls, transform: Transform, fit: Fit, y: Array, resolution: float) -> Self:
        errors, variance, noise = leave_one_out(fit.model, fit.parameters)
        errors, sd = np.array([errors, np.sqrt(variance + noise)]) * _standard(transform, y)[1]
        if resolution:
            return cls(transform, fit, errors, sd, _within(resolution, transform, y, errors, sd))
        # A zero stands for anything up to the next value.
        slopes = transform.slope(np.where(y == 0, np.abs(y[y != 0]).min(), y))
        return cls(transform, fit, errors, sd, np.log(slopes / sd) - (errors / sd) ** 2 / 2)

    def gain_over(self, other: Self) -> float:
        """Trimmed, so that a few runs near zero, where a slope is huge, do not decide for it."""
        gains = np.sort(self.log_densities - other.log_densities)
        return float(np.minimum(gains, gains[round(_TRIMMED * (len(gains) - 1))]).sum())

    def error(self, y: Array) -> float:
        """The mean absolute one, in the user's units to first order."""
        return float(np.mean(np.abs(self.errors / self.transform.slope(y))))

    def reach(self) -> float:
        """Of its errors' tails, which a cut has to cover."""
        return Student.fit(self.errors / self.sd, 0.0).reach


def _standard(transform: Transform, y: Array) -> tuple[Array, float]:
    t = transform.forward(y)
    return (t - t.mean()) / t.std(), float(t.std())


def _within(distance: float, transform: Transform, y: Array, errors: Array, sd: Array) -> Array:
    """The log chance that each prediction gave to the values this near its run."""
    mean, taken = transform.forward(y) - errors, transform.takes(y - distance)
    below = np.where(taken, transform.forward(np.where(taken, y - distance, y)), -np.inf)
    ends = (np.array([below, transform.forward(y + distance)]) - mean) / sd
    far, near = np.sort(np.where(errors > 0, -ends, ends), axis=0)  # the lower tail keeps digits
    share = -np.expm1(log_ndtr(far) - log_ndtr(near))
    return np.asarray(log_ndtr(near) + np.log(np.maximum(share, 1e-300)))

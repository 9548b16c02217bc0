"""Cross-validation, and the widening that follows from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from nroy.arrays import Array
from nroy.emulators.gp.hyperparameters import Fit, Model
from nroy.emulators.gp.planes import Planes
from nroy.emulators.gp.runs import Runs
from nroy.emulators.gp.structure import Structure
from nroy.emulators.gp.unidentified import unidentified
from nroy.emulators.student import Student
from nroy.numerics.adjustment import JITTER, Adjustment, factorise
from nroy.numerics.compiling import compiled
from nroy.numerics.lapack import invert

FOLDS = 5
_STEPS = 6  # of the search in a fold, which starts from the whole fit
_ENOUGH_SCATTERED = 10  # to judge alone, since only they test what lies between the planes


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Each distinct run as predicted without it, in scaled units and before any widening."""

    errors: Array  # the run, less its prediction
    variance: Array  # that more runs could remove
    noise: Array
    checked: Array  # whether the run is in or near the region
    source: Array

    @classmethod
    def of(cls, fit: Fit, runs: Runs, refit: bool) -> "CrossValidation":
        found = refitted_folds(fit) if refit else leave_one_out(fit.model, fit.parameters)
        return cls(*found, runs.checked, runs.source)

    @classmethod
    def by_planes(
        cls, fit: Fit, runs: Runs, refit: bool, planes: Planes, structure: Structure
    ) -> "CrossValidation":
        """With whole planes held out, and the variance of what each fold cannot identify."""
        found = np.empty((3, len(runs)))
        for out, scored in planes.folds(runs.x, FOLDS):
            found[:, scored] = _held_out(fit, out, scored, refit)
            prior = unidentified(runs.x[~out], runs.y[~out], planes.on(~out), structure)
            found[1, scored] += prior.given(runs.x[~out]).variance(runs.x[scored])
        scattered = runs.checked & planes.scattered
        checked = scattered if scattered.sum() >= _ENOUGH_SCATTERED else runs.checked
        return cls(found[0], found[1], found[2], checked, runs.source)

    @property
    def standardised(self) -> Array:
        standardised: Array = self.errors / np.sqrt(self.variance + self.noise)
        return standardised

    @property
    def mean_square(self) -> float:
        """Of the standardised errors in the region."""
        return float(np.mean(self.standardised[self.checked] ** 2))

    @cached_property
    def student(self) -> Student:
        """The distribution of the next standardised error in the region."""
        noise = np.mean((self.noise / (self.variance + self.noise))[self.checked])
        return Student.fit(self.standardised[self.checked], float(noise))


def leave_one_out(model: Model, parameters: Array) -> tuple[Array, Array, Array]:
    """Errors, variances and noise in closed form, with the hyperparameters held."""
    errors, total = _each_given_the_others(model.variance(parameters), model.residuals)
    noise = model.noise(parameters)
    return errors, np.maximum(total - noise, 0.0), noise


@compiled
def _each_given_the_others(variance: Array, residuals: Array) -> tuple[Array, Array]:
    """With the least jitter that rounding error allows."""
    jitter, definite = JITTER, False
    while not definite and jitter < 10:
        inverse, solved = variance + np.diag(jitter * np.diag(variance)), residuals.copy()
        definite, jitter = invert(inverse, solved)[0], 10 * jitter
    total = 1 / np.diag(inverse)
    return solved * total, total


def refitted_folds(fit: Fit) -> tuple[Array, Array, Array]:
    """Errors, variances and noise with the hyperparameters refitted in each fold.

    The runs are sorted by output, so dealing them in turn gives folds that span it evenly.
    """
    count = len(fit.model.residuals)
    found = np.empty((3, count))
    for fold in range(min(FOLDS, count)):
        out = np.arange(count) % FOLDS == fold
        found[:, out] = _held_out(fit, out, out, refit=True)
    return found[0], found[1], found[2]


def _held_out(fit: Fit, out: Array, scored: Array, refit: bool) -> Array:
    """Rows of errors, variances and noise for the `scored` runs, given those that are not `out`."""
    model, parameters = fit.model, fit.parameters
    if refit:
        parameters = model.on(~out).mode(fit, tolerance=0.1, steps=_STEPS).parameters
    variance, noise = model.variance(parameters), model.noise(parameters)[scored]
    adjustment = Adjustment(factorise(variance[np.ix_(~out, ~out)]))
    whitened = adjustment.whiten(variance[np.ix_(~out, scored)])
    errors = model.residuals[scored] - adjustment.whiten(model.residuals[~out]) @ whitened
    left = variance.diagonal()[scored] - (whitened**2).sum(axis=0) - noise
    return np.array([errors, np.maximum(left, 1e-14), noise])


def log_score(model: Model, parameters: Array) -> float:
    """The leave-one-out log predictive density, by which rival structures are compared."""
    errors, variance, noise = leave_one_out(model, parameters)
    total = variance + noise
    return -float(np.sum(errors**2 / total + np.log(total))) / 2


def tail_factor(count: int) -> float:
    """How much further than 3 sd a Student t with count + 4 degrees puts the same tail."""
    return float(stdtrit(count + 4, 0.99865)) / 3

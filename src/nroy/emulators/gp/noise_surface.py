"""A simulator's noise, where its logarithm is no plane.

A sample variance is its true value times a chi-squared variable, so the plane is a gamma
regression. A latent Gaussian process bends it, and is fitted by reweighted least squares. That is
unbiased even if the noise is not normal, and takes variances of zero.
"""

from dataclasses import replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.correlations import MATERN
from nroy.emulators.gp.hyperparameters import ZERO, Model, Priors, Product
from nroy.emulators.gp.kernel import BELOW, ONE, as_features
from nroy.emulators.gp.noise import Bend, Noise, noise_predictors
from nroy.numerics.adjustment import Adjustment, factorise

_FEWEST_POINTS, _MOST_POINTS = 12, 400
# The mean and sd of each natural logarithm. The dispersion is 1 for normal noise.
_AMPLITUDE, _PRECISION, _DISPERSION = (0.0, 1.5), (-1.0, 2.0), (0.0, 0.7)
_ROUNDS, _LONGEST_STEP = 8, 1.5
_WILD = 9.0  # a ratio of variances, beyond which its pull grows only as its logarithm
_CLEARLY = 3.0  # in log density
_GOLDEN = 0.618034  # its multiples, less their whole parts, spread evenly however many are taken


def bent(plane: Noise, x: Array, mean: Array, variances: Array, degrees: Array) -> Noise:
    """The bent noise, if it predicts each variance from the others clearly better than the plane.

    `degrees` are the degrees of freedom of the `variances`.
    """
    rows = np.flatnonzero(degrees > 0)
    if plane.slopes is None or len(rows) < _FEWEST_POINTS:
        return plane
    spaced = np.argsort(np.arange(len(rows)) * _GOLDEN % 1)
    rows = rows[spaced[np.argsort(-degrees[rows[spaced]], kind="stable")][:_MOST_POINTS]]
    x, mean, degrees = x[rows], mean[rows], degrees[rows]
    ratios = variances[rows] / plane.at(x, mean)
    model = _model(as_features(x, mean), degrees)
    fit, logs = model.mode(model.prior_moments[0], steps=0), np.zeros(len(rows))
    for _ in range(_ROUNDS):
        left = ratios * np.exp(-logs)
        working = logs + np.minimum(left, _WILD) - 1 + np.log(np.maximum(left / _WILD, 1))
        fit = replace(model, residuals=working).mode(fit, steps=4)
        adjustment = Adjustment(factorise(model.variance(fit.parameters)))
        weights = adjustment.solve(working)
        fitted = working - model.noise(fit.parameters) * weights
        logs = logs + (fitted - logs).clip(-_LONGEST_STEP, _LONGEST_STEP)
    unseen = (working - weights / adjustment.precisions()).clip(-50, 50)
    gains = (ratios - unseen - ratios * np.exp(-unseen)) / model.noise(fit.parameters)
    if gains.sum() < _CLEARLY:
        return plane
    seen = fitted + noise_predictors(x, mean) @ plane.slopes
    bend = Bend(model.kernel(fit.parameters), model.features, weights)
    return replace(plane, bend=bend, lowest=float(seen.min()), highest=float(seen.max()))


def _model(features: Array, degrees: Array) -> Model:
    """A change of plane, and a residual in the inputs and the output's own mean."""
    priors, columns = Priors(), features.shape[1] - 2
    amplitude, dispersion = priors.add(*_AMPLITUDE), priors.add(*_DISPERSION)
    precisions: list[Product] = [(2 / columns, [priors.add(*_PRECISION)]) for _ in range(columns)]
    precisions += [(1.0, [priors.add(*_PRECISION)]), ZERO]
    terms = [(ONE, ONE), (BELOW, ONE), *((column, ONE) for column in range(columns))]
    return Model(
        priors,
        np.array(terms),
        priors.products([(1.0, ()), (1.0, ()), *[(1 / columns, ())] * columns]),
        priors.products(precisions),
        priors.products([(1.0, [amplitude])]),
        MATERN,
        features,
        np.zeros(len(degrees)),
        np.zeros(len(degrees)),
        (priors.products([(2 / one, [dispersion]) for one in degrees]),),
    )

"""Whether a scale learned at the cheapest level also suits the level above it.

A bias that is a constant in the user's units is a nonlinear change in logs, which a few runs cannot
learn. So the upper level's runs get a say in the scale.
"""

from dataclasses import replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.base_level import refit
from nroy.emulators.gp.hyperparameters import Fit
from nroy.emulators.gp.kernel import as_features
from nroy.emulators.gp.runs import Runs
from nroy.emulators.transforms import Transform
from nroy.numerics.adjustment import Adjustment, factorise

_FEWEST_FOR_A_SLOPE = 4  # with fewer, a line through the runs fits well by luck too often
_CLEARLY = 0.5  # in log density. A tie goes to the user's units, where wide intervals stay finite
_ROUNDING = 1e-12  # a share of the output's sd, so that an exact fit has a finite score


def suiting_link(
    learned: Transform, fit: Fit, own: Transform, cheap: Runs, x: Array, y: Array
) -> tuple[Transform, Fit]:
    """The learned scale, if the `cheap` runs clearly predict the upper ones, y at x, better on it.

    `fit` is to the cheap runs on the `learned` scale. All outputs are in the user's units.
    """
    x, rows = np.unique(x, axis=0, return_inverse=True)
    if len(x) < 2:
        return learned, fit
    y = np.bincount(rows.ravel(), y) / np.bincount(rows.ravel())
    t = own.forward(cheap.y)
    rival = refit(replace(fit.model, residuals=(t - t.mean()) / t.std()), fit)
    gain = _score(learned, fit, cheap, x, y) - _score(own, rival, cheap, x, y)
    return (learned, fit) if gain > _CLEARLY else (own, rival)


def _score(transform: Transform, fit: Fit, cheap: Runs, x: Array, y: Array) -> float:
    """The log density of y, in the user's units, about a line in the cheap level's mean."""
    model, t = fit.model, transform.forward(cheap.y)
    weights = Adjustment(factorise(model.variance(fit.parameters))).solve(model.residuals)
    mean = t.std() * model.kernel(fit.parameters).matrix(as_features(x), model.features) @ weights
    change = transform.forward(y) - mean
    terms = np.vander(mean, 2 if len(y) >= _FEWEST_FOR_A_SLOPE else 1)
    left = change - terms @ np.linalg.lstsq(terms, change)[0]
    density = np.log(transform.slope(y)).mean() - np.log(left.std() + _ROUNDING * t.std())
    return float((len(y) - terms.shape[1]) * density)

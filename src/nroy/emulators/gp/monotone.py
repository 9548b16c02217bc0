"""Making a level's mean rise or fall with an input."""

from dataclasses import replace

import numpy as np
import scipy

from nroy.arrays import Array
from nroy.emulators.gp.stage import Stage
from nroy.numerics.adjustment import Adjustment, factorise


def made_monotone(stage: Stage, x: Array, contrasts: Array, offsets: Array) -> Stage:
    """The most probable mean for which contrasts . f(x) + offsets is nowhere negative.

    With C the adjusted covariance of the contrasts and m their mean, the multipliers minimise
    w^T C w / 2 + m^T w over w >= 0. The variance is left as it was, which errs on the wide side.
    """
    sites, mean = stage.locate(x)
    rises = contrasts @ mean + offsets
    if (rises >= 0).all():
        return stage
    covariance = contrasts @ stage.adjusted_covariance(sites) @ contrasts.T
    slack = 1e-4 * covariance.diagonal() + 1e-10 * sites.variance().max()
    adjustment = Adjustment(factorise(covariance + np.diag(slack)))
    multipliers, _ = scipy.optimize.nnls(
        adjustment.factor.T, -adjustment.whiten(rises), maxiter=50 * len(rises)
    )
    pull = multipliers @ contrasts
    used = pull != 0
    return replace(stage, pull_x=x[used], pull=pull[used])

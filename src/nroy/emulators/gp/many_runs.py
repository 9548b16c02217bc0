"""A level with more runs than its hyperparameters were fitted to, adjusted by every one of them."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from nroy.arrays import Array
from nroy.emulators.gp.knots import Regression
from nroy.emulators.gp.runs import Runs
from nroy.emulators.gp.stage import Stage
from nroy.emulators.gp.validation import CrossValidation
from nroy.numerics.adjustment import JITTER, Adjustment

_CANDIDATES = 3  # for each knot that there may be
_ROUNDS = 16  # of drawing knots, each from what those before it leave
_SLIGHT = 0.03  # the variance that the knots may miss, over the noise that they leave


def with_every_run(fitted: Stage, runs: Runs, planes: bool = False) -> Stage:
    """`fitted` has some of the `runs`, and the result has at most as many knots as that.

    If they lie in `planes`, the folds that held out whole planes remain its test.
    """
    guide = fitted.locate(runs.x)[1]
    noise = runs.noise_of_means(fitted.stochastic.at(runs.x, guide))
    noise = noise + fitted.inactive.at(runs.x, guide)
    stage = replace(fitted, x=runs.x, y=runs.y, noise=noise)
    stage = replace(stage, knots=_knots(stage, len(fitted.y)))
    errors, variance = Regression(stage).leave_one_out()
    held = CrossValidation(errors, variance, noise, runs.checked, runs.source)
    if planes and (folds := fitted.validation):
        _, rows, own = np.intersect1d(runs.source, folds.source, return_indices=True)
        held = replace(held, checked=np.isin(runs.source, folds.source[folds.checked]))
        held.errors[rows], held.variance[rows] = folds.errors[own], folds.variance[own]
    return replace(stage, validation=held, inflation=held.student.variance)


def _knots(stage: Stage, most: int) -> Array:
    """Rows of its runs, by Cholesky's method with pivots drawn where most variance is left.

    m knots leave at most m / n of the noise in the adjusted variance. So there are enough once the
    variance that they miss is slight beside that.
    """
    count, rng = len(stage.y), np.random.default_rng(0)
    rows = np.sort(rng.permutation(count)[: _CANDIDATES * most])
    sites = stage.prior(stage.x[rows])[0]
    below = stage.below.whiten(sites) if stage.below else np.empty((0, len(rows)))
    whitened, jitter = np.vstack([below, np.empty((most, len(rows)))]), JITTER * sites.variance()
    left, noise = sites.variance() - (below**2).sum(axis=0), stage.noise[rows] + jitter
    chosen, batch = np.empty(0, int), -(-most // _ROUNDS)
    while len(chosen) < most:
        shares, done = np.maximum(left, jitter) / noise, len(below) + len(chosen)
        shares[chosen] = 0.0
        if shares.mean() < _SLIGHT * len(chosen) / count:
            break
        drawn = np.argsort(-shares / rng.exponential(size=len(rows)))
        drawn = drawn[: min(2 * batch, len(rows) - len(chosen))]
        own = stage.prior(stage.x[rows[drawn]])[0]
        cross = own.covariance(sites) - whitened[:done, drawn].T @ whitened[:done]
        factor, order, rank, _ = lapack.dpstrf(
            cross[:, drawn] + np.diag(2 * jitter[drawn]), lower=1
        )
        if not (size := min(rank, batch, most - len(chosen))):
            break
        best = order[:size] - 1
        new = Adjustment(np.tril(factor[:size, :size])).whiten(cross[best])
        whitened[done : done + size], left = new, left - (new**2).sum(axis=0)
        chosen = np.append(chosen, drawn[best])
    return np.asarray(rows[chosen])

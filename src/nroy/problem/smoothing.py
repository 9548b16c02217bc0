"""Smoothing each run along a curve, such as a mass function counted in a small box."""

import numpy as np

from nroy.arrays import Array
from nroy.problem.curves import local_fit


def smooth_runs(x: Array, y: Array, sd: Array, width: float) -> tuple[Array, Array]:
    """One level's runs, a row each, and their stated sds, after smoothing.

    Only each run's departure from the mean curve is smoothed, so a feature that all runs share
    is not flattened. With S the smoother, stated variances v become S^2 v. Noise that is not
    stated is measured afterwards, on the smoothed runs. A missing value stays missing.
    """
    finite = np.isfinite(y)
    mean = np.where(finite, y, 0.0).sum(axis=0) / np.maximum(finite.sum(axis=0), 1)
    smoothed, smoothed_sd = y.copy(), sd.copy()
    for present in np.unique(finite, axis=0):
        cells = np.ix_((finite == present).all(axis=1), present)
        smoother = local_fit(x[present], x[present], width)
        smoothed[cells] = mean[present] + (y[cells] - mean[present]) @ smoother.T
        smoothed_sd[cells] = np.sqrt(sd[cells] ** 2 @ smoother.T**2)
    return smoothed, smoothed_sd

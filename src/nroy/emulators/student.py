"""The predictive distribution of an emulator's standardised error.

Errors out of sample are taken to be Student's t, with an unknown scale and unknown degrees of
freedom. Averaging over both gives wide tails after few runs, and keeps them if the errors show any.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln, softmax, stdtr

from nroy.arrays import Array

_DEGREES = np.array([3.0, 4.0, 6.0, 10.0, 20.0, 200.0])[:, None]
_INTERPOLATING = np.array([0.1, 0.15, 0.25, 0.25, 0.15, 0.1])  # the prior for an emulator's errors
_NOISE = np.array([0.005, 0.005, 0.01, 0.03, 0.05, 0.9])  # and for scatter, which is seldom wild
_LOG_SCALE_SD = 0.5  # about a scale of 1; the prior has the tails of a t with 4 degrees
_BEYOND_3_SD = 0.00135  # on one side
_STEPS = 25  # of the grid of scales
MEDIAN_SIZE = 0.7
"""Of an error with sd 1: about 0.67 for a normal one, and a little more for a t."""


@dataclass(frozen=True)
class Student:
    """Neither figure is below that of a standard normal: a lucky test narrows nothing."""

    variance: float
    reach: float  # a third of the distance beyond which it has the normal's mass beyond 3 sd

    @classmethod
    def fit(cls, errors: Array, noise_share: float) -> Self:
        """`noise_share` is the part of their variance that is scatter between nearby runs."""
        errors = np.abs(errors).clip(max=1e50)
        middle, width = np.log(np.median(errors) / MEDIAN_SIZE + 1e-3), 6 / np.sqrt(len(errors) + 4)
        upper = max(middle, np.log(np.mean(errors**2) + 1e-6) / 2)
        lower, upper = (min(middle, 0), max(upper, 0)) if len(errors) < 10 else (middle, upper)
        logs = np.linspace(lower - width, upper + width, _STEPS)
        scales, nu = np.exp(logs), _DEGREES
        squares = (errors / scales[:, None]) ** 2
        constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(nu) / 2
        density = len(errors) * (constant - logs)
        density -= (nu + 1) / 2 * np.log1p(squares / nu[:, :, None]).sum(axis=2)
        prior = np.log((1 - noise_share) * _INTERPOLATING + noise_share * _NOISE)[:, None]
        weights = softmax(density + prior - 2.5 * np.log1p((logs / _LOG_SCALE_SD) ** 2 / 4))
        variance = float(np.sum(weights * scales**2 * nu / (nu - 2)))
        distances = np.sqrt(variance) * np.geomspace(2.5, 12, 8)
        beyond = (weights * stdtr(nu, -distances[:, None, None] / scales)).sum(axis=(1, 2))
        far = np.interp(-np.log(_BEYOND_3_SD), -np.log(beyond + 1e-300), np.log(distances))
        return cls(max(variance, 1.0), max(float(np.exp(far)) / 3, 1.0))

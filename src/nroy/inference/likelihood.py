"""L(x) = Normal(r(x); 0, V(x)), with V = M (Psi(x) + Sigma) M^T + D.

An interval contributes its normal probability, given the values and the intervals before it.
That is exact for one interval, or for independent ones. Between correlated intervals it matches
two moments at each step, as Mendell and Elston do. An error that is not normal is taken in the
same way, with the value that it measures integrated out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_ndtr

from nroy.arrays import Array, Map
from nroy.inference.mixture import Mixture
from nroy.inference.system import System
from nroy.matching.prediction import Moments
from nroy.numerics.whitening import Factors
from nroy.problem.distributions import Result
from nroy.problem.observations import Observations

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2

_Evidence = Callable[[Array, Array], tuple[Array, Array, Array]]
"""From a normal's mean, less the prediction, and its sd: the log likelihood, the shift of the mean
in sds, and the share of the variance that is resolved."""


@dataclass(frozen=True, eq=False)
class Misfit:
    """At each point. An interval or a count appears as the normal value that teaches as much."""

    log_likelihood: Array
    residual: Array  # r
    error: Array  # D
    variance: Array  # V


def log_likelihood(system: System, points: Array, mapper: Map = map) -> Array:
    if not len(points):
        return np.empty(0)
    mixture = Mixture(system, system.moments(points, observed_only=True))
    joints = [log_joint(system, mixture.given(choice), mapper) for choice in mixture.choices()]
    return np.asarray(np.logaddexp.reduce(joints))


def log_joint(system: System, moments: Moments, mapper: Map = map) -> Array:
    """Of the observations and of one choice of modes."""
    parts = system.tiled(lambda *tile: misfit(system, *tile).log_likelihood, moments, mapper)
    return np.asarray(np.concatenate(list(parts)) + moments.log_chance)


def misfit(system: System, mean: Array, sd: Array) -> Misfit:
    """From the emulators' moments. Normal values are taken together, and the others in turn."""
    observations = system.observations
    predicted = system.measured(mean[:, system.observed])
    residual = observations.residual(predicted)
    modelled = system.measured_covariance(sd)
    error = _facing_error(observations, residual)
    variance = modelled + error

    in_turn = observations.is_interval.copy()
    in_turn[[*observations.not_normal]] = True
    values, others = np.flatnonzero(~in_turn), np.flatnonzero(in_turn)
    factors = Factors.of(variance[:, values[:, None], values])
    whitened = factors.whiten(residual[:, values, None])
    log = -(whitened**2).sum(axis=(1, 2)) / 2 - factors.log_root_determinant
    log += _two_piece(observations, values, modelled, factors.sd) - len(values) * _LOG_ROOT_2PI
    if len(others):
        cross = factors.whiten(variance[:, values[:, None], others]).swapaxes(1, 2)
        probability, value, noise = _in_turn(
            [_evidence(observations, row, predicted[:, row]) for row in others.tolist()],
            (cross @ whitened)[:, :, 0],
            variance[:, others[:, None], others] - cross @ cross.swapaxes(1, 2),
        )
        log += probability
        residual[:, others] = value
        error[:, others, others] += noise
        variance[:, others, others] += noise
    return Misfit(log, residual, error, variance)


def _facing_error(observations: Observations, residual: Array) -> Array:
    """D, with the error bar that faces each prediction. Errors that are not normal are left out."""
    usual = np.sqrt(observations.covariance.diagonal())
    facing = np.broadcast_to(observations.facing_sd(residual), residual.shape)
    stretch = np.divide(facing, usual, out=np.ones(residual.shape), where=usual > 0)
    stretch[:, [*observations.not_normal]] = 0.0
    error = observations.covariance * stretch[:, :, None] * stretch[:, None, :]
    return np.asarray(error + np.diag(observations.rounding**2))


def _two_piece(observations: Observations, values: Array, modelled: Array, sd: Array) -> Array:
    """What joins the two halves of an asymmetric error into one continuous density."""
    below, above = observations.sd_below[values], observations.sd_above[values]
    uneven = below != above
    rest = modelled[:, values[uneven], values[uneven]]
    middle = (np.sqrt(rest + below[uneven] ** 2) + np.sqrt(rest + above[uneven] ** 2)) / 2
    return np.asarray(np.log(sd[:, uneven] / middle).sum(axis=1))


def _evidence(observations: Observations, row: int, predicted: Array) -> _Evidence:
    if row in observations.not_normal:
        return partial(_measured, observations.not_normal[row], predicted)
    lower, upper = observations.lower[row] - predicted, observations.upper[row] - predicted
    return lambda mean, sd: _truncated((lower - mean) / sd, (upper - mean) / sd)


def _measured(
    result: Result, predicted: Array, mean: Array, sd: Array
) -> tuple[Array, Array, Array]:
    """A surprise under long tails may widen beliefs. Then it is taken to shift them only."""
    log, shift, variance = result.tilted(predicted + mean, sd)
    return log, shift, np.clip(1 - variance, 1e-12, 1.0)


def _in_turn(
    evidence: Sequence[_Evidence], mean: Array, variance: Array
) -> tuple[Array, Array, Array]:
    """The log likelihood under Normal(mean, variance), and each piece as a value and a noise."""
    log, value, noise = np.zeros(len(mean)), np.empty_like(mean), np.empty_like(mean)
    for i in range(mean.shape[1]):
        sd = np.sqrt(np.maximum(variance[:, i, i], 1e-280))
        probability, shift, resolved = evidence[i](mean[:, i], sd)
        log += probability
        value[:, i] = mean[:, i] + sd * shift / resolved
        noise[:, i] = sd**2 * (1 / resolved - 1)
        later = slice(i + 1, None)
        slope = variance[:, later, i] / sd[:, None]
        mean[:, later] += slope * shift[:, None]
        variance[:, later, later] -= resolved[:, None, None] * slope[:, :, None] * slope[:, None]
    return log, value, noise


def _truncated(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """A standard normal between two limits: the log mass, the mean, and 1 less the variance."""
    lower, upper = np.clip(lower, -1e40, 1e40), np.clip(upper, -1e40, 1e40)
    sign = np.where(lower + upper > 0, -1.0, 1.0)  # to the lower tail, which keeps its digits
    far, near = np.minimum(sign * lower, sign * upper), np.maximum(sign * lower, sign * upper)
    share = -np.expm1(log_ndtr(far) - log_ndtr(near))
    log = log_ndtr(near) + np.log(np.maximum(share, 1e-300))
    pinned = (near < -300) | (share < 1e-6)  # where rounding would swamp the formulas below
    at_far, at_near = (
        np.exp(np.where(pinned, 0.0, -(end**2) / 2 - _LOG_ROOT_2PI - log)) for end in (far, near)
    )
    mean = at_far - at_near
    resolved = np.clip(mean**2 + near * at_near - far * at_far, 1e-12, 1.0)
    return log, sign * np.where(pinned, near, mean), np.where(pinned, 1.0, resolved)

"""One link that stands for all the kinds of change that a level's runs allow.

Its variances are posterior averages over the kinds. Its sd is then widened until its intervals hold
what every kind predicts, in proportion to that kind's posterior probability.
"""

from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.amplitudes import SHARED, Draws, Probes, is_shared, predicted
from nroy.emulators.gp.hyperparameters import Model
from nroy.emulators.gp.kernel import ONE, as_features
from nroy.emulators.gp.link_model import Below, Step
from nroy.emulators.gp.link_priors import KINDS, LINEAR, LinkPriors
from nroy.emulators.gp.stage import Stage

_MOST_RUNS = 60  # with more, the mode serves
_PROBES = 16  # the widening is one number, which a few points settle
_OFF_RUN = 0.2  # of the way from one cheap run to another, since at a run nothing is inherited
_PLAUSIBLE = 0.025  # a tenth of its prior probability: below it, a linear change is refuted
_EXACT = 1e-5  # of the output's variance: noise that does not count
_SHOWN = 0.25  # of the variance that runs could remove: a smaller nugget may be only the prior's
_UNSHRUNK = 3000.0  # the factor on a prior variance that leaves its coefficient to the runs
_AFFORDABLE = 36.0  # the most that this may multiply the variance by; beyond, runs are ill placed


@dataclass(frozen=True, eq=False)
class Averaged:
    parameters: Array
    widening: float = 1.0  # on the sd that more runs could remove
    unshrunk: Array | None = None  # the parameters to predict with, if the linear part is freed


def averaged(
    model: Model, mode: Array, named: LinkPriors, below: Below, step: Step, scale: float
) -> Averaged:
    """Where the user has stated any part of the link, there is only the first kind."""
    if len(step.runs) > _MOST_RUNS:
        return Averaged(mode)
    kinds = KINDS[:1] if any(step.link.stated) else KINDS
    at = _probes(below.stage, step.runs.x, scale)
    each = [Draws.of(model, mode, named.amplitudes, at)]
    for kind in kinds[1:]:
        rival = replace(model, priors=named.of_kind(kind))
        start = mode + rival.prior_moments[0] - model.prior_moments[0]
        each.append(Draws.of(rival, rival.mode(start, 0.05).parameters, named.amplitudes, at))
    draws = Draws.pooled(each, [kind.chance for kind in kinds])
    parameters = draws.average(_variances(model, named))
    mean, variance = predicted(model, parameters, at)

    chances = dict(zip(kinds, draws.weights.reshape(len(kinds), -1).sum(axis=1), strict=True))
    unshrunk = None
    plausible = chances.get(LINEAR, 0.0) > _PLAUSIBLE and not step.link.shrunk
    if plausible and not _is_noisy(below) and not _can_test_a_linear_change(model):
        free = named.with_linear_part(parameters, _UNSHRUNK)
        free_mean, free_variance = predicted(model, free, at)
        if free_variance.mean() < _AFFORDABLE * variance.mean():
            unshrunk, mean, variance = free, free_mean, free_variance
    # Widening stops at the output's own variance, where the runs would be of no help at all.
    most = float(np.sqrt(max(below.variance_ratio, 1.0) / variance.mean()))
    return Averaged(parameters, min(draws.widening(mean, variance), most), unshrunk)


def _probes(below: Stage, x: Array, scale: float) -> Probes:
    """Points near the cheapest level's runs, for a level whose own runs are at x."""
    cheap = below.cheapest.x
    rows = np.linspace(0, len(cheap) - 1, _PROBES).astype(int)
    points = cheap[rows] + _OFF_RUN * (cheap[rows - len(cheap) // 2] - cheap[rows])
    sites, mean = below.locate(np.vstack([x, points]))
    covariance = below.adjusted_covariance(sites)[:, len(x) :] * below.inflation * scale**2
    variance = np.maximum(covariance[len(x) :].diagonal(), 0.0)
    return Probes(as_features(points, mean[len(x) :]), covariance[: len(x)], variance)


def _variances(model: Model, named: LinkPriors) -> list[list[int]]:
    """The parameters that multiply to give each of the link's variances."""
    shared = zip(named.amplitudes, is_shared(model, named.amplitudes), strict=True)
    products = [[SHARED, index] if is_share else [index] for index, is_share in shared]
    if ("curvature", 0) in named.indices:
        products.append([SHARED, named.indices["b", 0], named.indices["curvature", 0]])
    return products


def _is_noisy(below: Below) -> bool:
    """Whether the level below shows noise, which a plane through a few runs would magnify."""
    noise = np.mean(below.inactive + below.stochastic)
    return bool(noise > max(_EXACT, _SHOWN * below.covariance.diagonal().mean()))


def _can_test_a_linear_change(model: Model) -> bool:
    """Only a run beyond those that its coefficients need can show a linear change to be right.

    Until then the average shrinks them, however exactly linear the change is.
    """
    return len(model.residuals) > len(np.unique(model.terms[model.terms[:, 1] == ONE, 0]))

"""The emulator and the cut in plain NumPy, from a cut's stored parameters alone.

It adjusts one level after another, where nroy adjusts them jointly, and computes everything.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import eval_legendre

from nroy.numerics.adjustment import JITTER


def covariance(kernel, rows, columns):
    stretch = np.sqrt(kernel.precisions)
    distance = cdist(rows * stretch, columns * stretch)
    if kernel.correlation.name == "matern52":
        correlation = (1 + 5**0.5 * distance + 5 * distance**2 / 3) * np.exp(-(5**0.5) * distance)
    elif kernel.correlation.name == "anova":
        squares = (rows[:, None] - columns) ** 2 * kernel.precisions
        correlation = ((1 + kernel.odds * (1 + squares / 4) ** -4) / (1 + kernel.odds)).prod(axis=2)
    else:
        correlation = np.exp(-(distance**kernel.correlation.shape))
    polynomial = terms(kernel, rows) * kernel.term_variances @ terms(kernel, columns).T
    return polynomial + kernel.residual_variance * correlation


def terms(kernel, features):
    """A second index below -2 is minus the degree of a Legendre polynomial in the first."""
    first, second = features[:, kernel.terms[:, 0]], kernel.terms[:, 1]
    higher = eval_legendre(np.abs(second), first / 0.75**0.5)
    return np.where(second < -2, higher, first * features[:, np.maximum(second, -2)])


def adjusted(top, x):
    """The mean and variance of a stage, in its scaled units."""
    stages = [*top.chain, top]
    points = np.vstack([*(stage.x for stage in stages), x])
    runs, start = len(points) - len(x), 0
    mean, variance, cross, prior = np.zeros(len(points)), 0.0, 0.0, 0.0
    for stage in stages:
        features, kernel = np.column_stack([points, mean / 2, np.ones(len(points))]), stage.kernel
        mean = mean * (not stage.detached)
        cross = stage.gain**2 * cross + covariance(kernel, features[:runs], features)
        added = kernel.residual_variance + terms(kernel, features) ** 2 @ kernel.term_variances
        variance, prior = stage.gain**2 * variance + added, stage.gain**2 * prior + added
        own = slice(start, start := start + len(stage.y))
        if len(stage.y):
            # One jitter is in proportion to the prior variance, and one to what is left of it.
            noise = stage.noise + JITTER * (prior[own] + variance[own] + 2 * stage.noise)
            gain = cho_solve(cho_factor(cross[own, own] + np.diag(noise)), cross[own])
            mean = mean + (stage.y - mean[own]) @ gain
            variance = variance - (cross[own] * gain).sum(axis=0)
            cross = cross - cross[own, :runs].T @ gain
    return mean[runs:], variance[runs:]


def cutting_moments(cut, output, points):
    emulator = cut.emulator.fits[output]
    stage, scaling = emulator.stages[cut.level], emulator.scaling
    for column, end, rate in () if scaling.features.edges is None else scaling.features.edges:
        beyond = rate * (points[:, int(column)] - end)
        points = np.column_stack([points, np.where(beyond < 0, np.exp(-abs(beyond)), 1 + beyond)])
    x = (points - scaling.features.centre) * scaling.features.stretch
    mean, variance = adjusted(stage, x)
    stated = cut.variances[0][output]
    inactive, noise = stage.inactive.at(x, mean), stage.stochastic.at(x, mean)
    front = np.interp(scaling.y_centre + scaling.y_scale * mean, *stated.fronts)
    predicted, wide = (
        (steep * (variance * (stage.tail * margin) ** 2 + inactive) + noise)
        * (stage.inflation * scaling.y_scale**2)
        for margin, steep in ((1, 1), (stated.margin, front))
    )
    wide = np.maximum(wide, stated.floor) * stated.factor**2
    narrow, share = np.maximum(stated.bulk * wide, predicted), wide / (wide + stated.rest)
    variance = np.maximum(share * wide + (1 - share) * narrow, stated.floor * stated.factor**2)
    return scaling.y_centre + scaling.y_scale * mean, variance


def excess(cut, points):
    """By how much each point fails the cut's rules, for continuous inputs and plain outputs."""
    seen, target = cut.target.observations, cut.target
    moments = [cutting_moments(cut, quantity.output, points) for quantity in seen.quantities]
    mean, variance = np.transpose(moments, (1, 2, 0))
    predicted = mean @ seen.incidence.T + target.shift
    residual = predicted.clip(seen.lower, seen.upper) - predicted
    weighted = seen.incidence * np.sqrt(variance)[:, None]
    total = weighted @ cut.correlation @ weighted.mT + target.discrepancy + seen.covariance
    ordered = np.sort(np.abs(residual) / np.sqrt(np.einsum("pii->pi", total)))
    over = []
    for rule, cutoff in cut.rules.cutoffs.items():
        if rule == "multivariate":
            form = (residual * np.linalg.solve(total, residual[..., None])[..., 0]).sum(axis=1)
            over.append(np.sqrt(form) - np.sqrt(cutoff))
        else:
            over.append(ordered[:, -1 - ["maximum", "second", "third"].index(rule)] - cutoff)
    return np.max(over, axis=0)

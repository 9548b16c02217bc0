"""Linking a level to the one below.

The change between them is a shared offset and scale, c0 + c1 E[f_below]; a change a beta + b in
each polynomial coefficient; and a correlated residual du. Where it validates better, the change
may also be a nonlinear function of E[f_below].
"""

from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array
from nroy.emulation.adjustment import Adjustment, factorise
from nroy.emulation.amplitudes import averaged, prior_average
from nroy.emulation.compiled import MATERN
from nroy.emulation.hyperparameters import ZERO, Model, Priors, Product
from nroy.emulation.judgements import Link
from nroy.emulation.kernel import BELOW, ONE, as_features
from nroy.emulation.noise import Noise
from nroy.emulation.runs import Runs
from nroy.emulation.stage import Stage
from nroy.emulation.structure import Structure
from nroy.emulation.validation import CrossValidation, log_score, tail_factor

# The mean and sd of each natural logarithm, relative to the output's variance at this level.
CHANGE, SHARE = (-5.0, 3.0), (0.0, 2.0)
OFFSET, SCALE = (-3.0, 2.5), (-3.0, 2.5)
REVISION, NUGGET = (0.0, 1.5), (-12.0, 4.0)
_FEWEST_FOR_NONLINEAR = 10


@dataclass(frozen=True, eq=False)
class _Below:
    """What the level below says at this level's runs."""

    stage: Stage
    mean: Array
    covariance: Array
    inactive: Array
    stochastic: Array
    terms: Array
    second_moments: Array
    variance_ratio: float  # of this level's output to that of the level below


@dataclass(frozen=True, eq=False)
class _Fit:
    model: Model
    parameters: Array
    amplitudes: list[int]  # the revision of the inherited noise, the level's own nugget, the rest
    scale: float


def fit_link(below: Stage, runs: Runs, link: Link, shrink: float, structure: Structure) -> Stage:
    """`shrink` is the factor on stochastic variance that the levels' sizes imply."""
    stochastic = runs.stochastic_noise(below.stochastic.times(shrink))
    inherited = _inherit(below, runs, stochastic)
    fit = _best_fit(inherited, runs, link, structure)
    parameters = averaged(fit.model, fit.parameters, fit.amplitudes)
    validation = None
    if len(runs) >= 3:
        refit = 15 <= len(runs) < 200
        validation = CrossValidation.of(fit.model, parameters, runs, refit)

    revision, nugget = np.exp(parameters[fit.amplitudes[:2]])
    inactive = below.inactive.times(revision * _kept(fit.scale))
    if not runs.shows_noise:
        stochastic = stochastic.times(revision)
        if stochastic.variance == 0 and shrink < 1 and revision < 1:
            # The nugget fell as the size rose, which shows that much of it to be stochastic.
            shown = min(1.0, shrink * (1 - revision) / (1 - shrink) / revision)
            stochastic, inactive = inactive.times(shown), inactive.times(1 - shown)
    shape = replace(inactive, variance=1.0).at(runs.x, runs.y).mean()
    own_tail = 1.0 if all(link.stated) else tail_factor(len(runs))
    return Stage(
        below=below,
        gain=abs(fit.scale) * np.sqrt(below.inflation),
        kernel=fit.model.kernel(parameters),
        x=runs.x,
        y=runs.y,
        noise=fit.model.noise(parameters),
        inactive=replace(inactive, variance=inactive.variance + nugget / shape),
        stochastic=stochastic,
        validation=validation,
        inflation=validation.inflation if validation else 1.0,
        tail=own_tail,
        scale=fit.scale,
    )


def unrun_link(below: Stage, runs: Runs, link: Link, shrink: float, structure: Structure) -> Stage:
    """A level with no runs: the stated link, or else the link below, or else the prior's."""
    if not any(link.stated) and below.below is not None and below.origin != "assumed":
        origin, kernel = "borrowed", below.kernel.times(below.inflation)
    else:
        origin = "stated" if any(link.stated) else "assumed"
        inherited = _inherit(below, runs, Noise(0.0))
        model, amplitudes = _model(inherited, runs, link, structure, 1.0, nonlinear=False)
        kernel = model.kernel(prior_average(model, amplitudes))
    own_tail = 1.0 if all(link.stated) else tail_factor(len(below.y) if origin == "borrowed" else 0)
    return Stage(
        below=below,
        gain=float(np.sqrt(below.inflation)),
        kernel=kernel,
        x=runs.x,
        y=runs.y,
        noise=np.empty(0),
        inactive=below.inactive.times(below.inflation),
        stochastic=below.stochastic.times(shrink * below.inflation),
        tail=max(below.tail, own_tail),
        origin=origin,
    )


def _kept(scale: float) -> float:
    """The share of the nugget below that this level inherits: none, if that level is useless."""
    return max(scale**2, 1e-12)


def _inherit(below: Stage, runs: Runs, stochastic: Noise) -> _Below:
    sites, mean = below.locate(runs.x)
    covariance = below.adjusted_covariance(sites) * below.inflation
    covariance += np.diag(1e-11 * sites.variance())
    inactive = below.inactive.at(runs.x, mean)
    ratio = 1.0
    if len(runs) >= 3:
        noise = covariance.diagonal() + inactive + below.stochastic.at(runs.x, mean)
        raw = max(runs.y.var() / (mean.var() + noise.mean()), 1e-12)
        ratio = raw ** ((len(runs) - 2) / len(runs))
    terms = (*below.chain, below)[0].kernel.terms
    expected, variance = below.coefficient_moments(terms)
    guide = mean + (np.mean(runs.y - mean) if len(runs) else 0.0)
    return _Below(
        below,
        mean,
        covariance,
        inactive,
        stochastic.at(runs.x, guide),
        terms,
        expected**2 + variance,
        ratio,
    )


def _best_fit(below: _Below, runs: Runs, link: Link, structure: Structure) -> _Fit:
    fit = _fit(below, runs, link, structure, nonlinear=False)
    if len(runs) < _FEWEST_FOR_NONLINEAR or all(link.stated):
        return fit
    rival = _fit(below, runs, link, structure, nonlinear=True)
    gain = log_score(rival.model, rival.parameters) - log_score(fit.model, fit.parameters)
    return rival if gain > 1 else fit


def _fit(below: _Below, runs: Runs, link: Link, structure: Structure, nonlinear: bool) -> _Fit:
    """Alternate between the link's parameters and the scale on the inherited variance."""
    scale, parameters = min(1.0, np.sqrt(below.variance_ratio)), None
    for _ in range(4):
        model, amplitudes = _model(below, runs, link, structure, scale, nonlinear)
        start = np.array(model.priors.means) if parameters is None else parameters
        parameters, _ = model.mode(start, tolerance=0.03)
        previous, scale = scale, _slope(model, parameters)
        if abs(scale - previous) < 0.1 * abs(previous):
            break
    model, amplitudes = _model(below, runs, link, structure, scale, nonlinear)
    assert parameters is not None
    return _Fit(model, parameters, amplitudes, scale)


def _slope(model: Model, parameters: Array) -> float:
    """The root mean square slope of this level on the one below, with the sign of its mean.

    It includes the slope's own uncertainty, so a few runs cannot cancel the inherited variance.
    """
    kernel = model.kernel(parameters)
    adjustment = Adjustment(factorise(model.variance(parameters)))
    step = np.zeros(model.features.shape[1])
    step[BELOW] = 0.05
    up, down = model.features + step, model.features - step
    cross = (kernel.matrix(model.features, up) - kernel.matrix(model.features, down)) / 0.2
    slopes = 1 + adjustment.solve(model.residuals) @ cross
    prior = kernel.diagonal(up) + kernel.diagonal(down) - 2 * kernel.matrix(up, down).diagonal()
    unresolved = np.maximum(prior / 0.04 - (adjustment.whiten(cross) ** 2).sum(axis=0), 0)
    return float(np.copysign(np.sqrt(np.mean(slopes**2 + unresolved)), slopes.mean()))


def _model(
    below: _Below, runs: Runs, link: Link, structure: Structure, scale: float, nonlinear: bool
) -> tuple[Model, list[int]]:
    cheapest = (*below.stage.chain, below.stage)[0].kernel
    residuals = runs.y - below.mean
    ratio = below.variance_ratio
    priors = Priors()
    amplitudes: list[int] = []

    def amplitude(prior: tuple[float, float], times: float = 1.0) -> int:
        amplitudes.append(priors.add(prior[0] + np.log(times), prior[1]))
        return amplitudes[-1]

    revision, nugget = amplitude(REVISION), amplitude(NUGGET, ratio)
    terms: list[tuple[tuple[int, int], Product]] = []
    if len(runs) or not all(link.stated):
        shift = np.mean(residuals) ** 2 / np.exp(OFFSET[0]) if len(runs) else 0.0
        terms.append(((ONE, ONE), (1.0, [amplitude(OFFSET, max(ratio, shift))])))
        terms.append(((BELOW, ONE), (4.0, [amplitude(SCALE, max(ratio, 1.0))])))

    a: Product = (1.0, [amplitude(CHANGE, ratio)]) if link.a_sd is None else (link.a_sd**2, ())
    for (first, second), moment in zip(below.terms, below.second_moments, strict=True):
        terms.append(((first, second), (a[0] * moment, a[1])))

    # An input may matter only at this level, so each keeps a relevance and a length of its own.
    relevance = {i: priors.add(*SHARE) for i in structure.active}
    if link.b_sd is None:
        b, curvature = amplitude(CHANGE, ratio), priors.add(-2.0, 1.5)
        of = {column: relevance[i] for column, i in structure.columns()}
        for first, second in below.terms:
            if first in of and second in of:
                terms.append(((first, second), (1.0, [b, curvature, of[first], of[second]])))
            elif first != ONE:
                terms.append(((first, second), (1.0, [b, of[first]] if first in of else [b])))
    else:
        terms += [((first, second), (link.b_sd**2, ())) for first, second in below.terms]

    precisions = [ZERO] * len(cheapest.precisions)
    shared = priors.add(0.0, 1.0)
    own = {i: priors.add(0.0, 1.5) for i in structure.active}
    for column, i in structure.columns():
        precision = float(cheapest.precisions[column])
        if link.length is not None or link.gamma is not None:
            precisions[column] = (precision / (link.length or 1.0) ** 2, ())
        elif structure.stated_precision(column) is not None:
            precisions[column] = (precision, ())
        else:
            precisions[column] = (np.sqrt(np.exp(-1.5) * max(precision, 0.02)), [shared, own[i]])
    residual: Product
    if link.gamma is None:
        residual = (1.0, [amplitude(CHANGE, ratio)])
    else:
        stages = zip((*below.stage.chain, below.stage), below.stage.gains, strict=True)
        residual = (link.gamma * sum(g**2 * s.kernel.residual_variance for s, g in stages), ())

    if nonlinear:
        precisions[BELOW] = (1.0, [priors.add(-1.0, 2.0)])
        terms.append(((BELOW, BELOW), (4.0, [amplitude(CHANGE, ratio)])))
        varying = amplitude(CHANGE, ratio)
        terms += [((c, BELOW), (4.0, [varying, relevance[i]])) for c, i in structure.columns()]

    stochastic = runs.noise_of_means(below.stochastic)
    known = stochastic if runs.shows_noise else np.zeros(len(runs))
    revisable = below.inactive * _kept(scale) + stochastic - known
    model = Model(
        priors,
        np.array([term for term, _ in terms]),
        priors.products([variance for _, variance in terms]),
        priors.products(precisions),
        priors.products([residual]),
        cheapest.power if cheapest.power != 1.5 or structure.judgements.power else MATERN,
        as_features(runs.x, below.mean),
        residuals,
        known,
        (
            priors.products([(variance, [revision]) for variance in revisable]),
            priors.products([(1.0, [nugget])] * len(runs)),
        ),
        below.covariance * scale**2,
    )
    return model, amplitudes

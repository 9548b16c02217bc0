"""Fitting the cheapest level: a second-order polynomial, a correlated residual and a nugget.

Terms are shrunk, not selected. Input i has a relevance l_i; its linear term has the prior
variance l_i, and a second-order term one in proportion to q l_i l_k. The residual's precision in
input i is centred on a multiple of l_i too, so an input that does little is smooth as well.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from nroy.arrays import Array, evenly
from nroy.emulators.gp.correlations import GAUSSIAN, MATERN, ROUGH
from nroy.emulators.gp.higher_terms import CLEAR_GAIN, with_higher_terms
from nroy.emulators.gp.hyperparameters import ZERO, Fit, Model, Priors, Product
from nroy.emulators.gp.kernel import ONE, as_features
from nroy.emulators.gp.low_order import FEWEST_INPUTS, as_anova
from nroy.emulators.gp.noise import Noise, noise_predictors, slope_sds
from nroy.emulators.gp.planes import Planes
from nroy.emulators.gp.runs import Runs
from nroy.emulators.gp.stage import Stage
from nroy.emulators.gp.structure import MOST_INTERACTING, Structure
from nroy.emulators.gp.validation import CrossValidation, leave_one_out, log_score

# The mean and sd of each natural logarithm, for inputs of sd 0.5 and an output of sd 1.
CURVATURE, RESIDUAL, NUGGET = (-2.0, 2.0), (0.0, 2.5), (-9.0, 4.0)
# The precision is loosely tied to the relevance, since an input may matter much and be linear.
RELEVANCE, PRECISION, ROUGHNESS = (-2.0, 2.3), (0.0, 2.5), (0.0, 2.0)
STATED_NOISE = (-4.0, 2.5)  # the nugget of a simulator that is said to be stochastic
_CURVATURE, _RESIDUAL, _NUGGET, _ROUGHNESS, _FIRST_RELEVANCE = range(5)
_FEW_RUNS = 60  # with no more, the search is restarted
_SEARCHED_RUNS = 250  # on which a level with many more is first searched
_MANY_RUNS, _MOSTLY_NOISE = 500, 0.75  # and a share of the variance with which each is predicted
_FEWEST_FOR_A_VARYING_NUGGET = 30
_SLIGHT_NUGGET = 0.1  # of the variance with which each run is predicted from the others
_UNRESOLVED = 0.5  # the share of the residual that the other runs leave, if it is like noise
_LARGE_NUGGET = 0.005  # of the output's variance: it may be wiggles that were taken for noise
_CLEAR_NUGGET = 2.0  # in log density, which chance alone gives about one time in forty
_SCARCE = 20.0  # in log density, for each hyperparameter per run
_TEMPERING = 0.6  # 0.5 counts each value of an input once, which still leaves some sds vast
_ANOVA_START = 2.0, 1.0  # in the logs: small odds leave less of the residual, and smooth it
_ROUGHER_START = 0.5  # in the log, since a precision near zero has no gradient by which to return


def refit(model: Model, start: Array | Fit) -> Fit:
    return model.mode(start, tolerance=0.01 + 1e-4 * len(model.residuals))


def fit_base_level(
    runs: Runs, structure: Structure, start: Fit | None = None, planes: Planes | None = None
) -> Stage:
    """`start` is a fit of the same structure to some of the runs, and `planes` are theirs."""
    judgements = structure.judgements
    guide = _guide(runs, structure)
    stochastic = runs.stochastic_noise(Noise(0.0), guide)
    known = runs.noise_of_means(stochastic.at(runs.x, guide))
    fit = _first_fit(runs, known, structure, start)
    if not planes and (promising := with_higher_terms(fit)):
        rival = refit(promising.model, promising)
        fit = rival if rival.misfit < fit.misfit - CLEAR_GAIN else fit
    # Under many runs and much noise, the family costs time to choose and makes no difference.
    if judgements.correlation is None and (
        len(runs) < _MANY_RUNS or _noise_share(fit) < _MOSTLY_NOISE
    ):
        fit = _best_correlation(fit, structure, bool(planes))
    fit = _without_needless_nugget(fit) if stochastic.measured else fit
    fit, nugget = _with_varying_nugget(fit, runs)

    # With few runs the hyperparameters may be overfitted, so each fold refits them.
    few = len(runs) < 200 + 20 * len(structure.active)
    if planes:
        validation = CrossValidation.by_planes(fit, runs, few, planes, structure)
    else:
        validation = CrossValidation.of(fit, runs, few)
    if judgements.stochastic and not runs.shows_noise:
        nugget, stochastic = Noise(0.0), nugget
    return Stage(
        below=None,
        gain=0.0,
        kernel=fit.model.kernel(fit.parameters),
        x=runs.x,
        y=runs.y,
        noise=fit.model.noise(fit.parameters),
        inactive=nugget,
        stochastic=stochastic,
        validation=validation,
        inflation=validation.student.variance,
    )


def _guide(runs: Runs, structure: Structure) -> Array:
    """The mean that the noise follows. Were that y, the lowest of skewed runs would count most."""
    if not runs.replicates_differ or len(runs) > _MANY_RUNS:
        return runs.y
    pooled = np.average(runs.scatter, weights=runs.count - 1)
    fit = quick_fit(runs, runs.noise_of_means(np.full(len(runs), pooled)), structure)
    errors, variance, _ = leave_one_out(fit.model, fit.parameters)
    return np.asarray(
        runs.y - errors * fit.model.known / (fit.model.noise(fit.parameters) + variance)
    )


def unfitted(runs: Runs, structure: Structure) -> Stage:
    """The prior alone, for planning a first design and for an output that never varies."""
    model = _model(runs, np.zeros(len(runs)), structure, structure.active[:MOST_INTERACTING])
    kernel = model.kernel(np.array(model.priors.means))
    nugget = Noise(1e-3)
    return Stage(None, 0.0, kernel, runs.x, runs.y, nugget.at(runs.x, runs.y), nugget, Noise(0.0))


def _model(runs: Runs, known: Array, structure: Structure, interacting: Collection[int]) -> Model:
    priors = Priors()
    noisy = structure.judgements.stochastic and not runs.shows_noise
    curvature, residual = priors.add(*CURVATURE), priors.add(*RESIDUAL)
    nugget = priors.add(*(STATED_NOISE if noisy else NUGGET))
    roughness = priors.add(ROUGHNESS[0] + np.log(4 / len(structure.active)) / 2, ROUGHNESS[1])
    relevance = {i: priors.add(*RELEVANCE) for i in structure.active}
    precision = {i: priors.add(*PRECISION) for i in structure.active}

    terms: dict[tuple[int, int], Product] = {(ONE, ONE): (4.0, ())}
    precisions = [ZERO] * (len(structure.stretch) + 2)
    for column, i in structure.columns():
        terms[column, ONE] = (1.0, [relevance[i]])
        stated = structure.stated_precision(column)
        precisions[column] = (
            (1.0, [roughness, precision[i], relevance[i]]) if stated is None else (stated, ())
        )
    for a, b, i, k in structure.pairs(interacting):
        terms[a, b] = (1.0 if a == b else 2.0, [curvature, relevance[i], relevance[k]])
    for column in structure.basis:
        terms[column, ONE] = (1.0, [priors.add(1.0, 2.0)])

    # Runs that share coordinates repeat one another's evidence on shape, so the prior weighs more.
    # A screening design has too few runs to repeat any on relevance, which it is there to find.
    repeats = np.full(len(priors.sds), structure.repeats)
    repeats[[*relevance.values()]] = np.clip(len(runs) / (2 * len(relevance)), 1, structure.repeats)
    repeats[nugget] = 1.0
    priors.sds = (priors.sds / repeats**_TEMPERING).tolist()
    return Model(
        priors,
        np.array(list(terms)),
        priors.products(list(terms.values())),
        priors.products(precisions),
        priors.products([(1.0, [residual])]),
        structure.judgements.correlation or GAUSSIAN,
        as_features(runs.x),
        runs.y,
        known,
        (priors.products([(1.0, [nugget])])[np.zeros(len(runs), int)],),
    )


def _searched_rows(count: int, structure: Structure) -> Array:
    """Those of a level's runs on which its hyperparameters are first sought."""
    searched = max(_SEARCHED_RUNS, 10 * len(structure.active))
    return evenly(count, searched if count > 1.5 * searched else count)


def quick_fit(runs: Runs, known: Array, structure: Structure) -> Fit:
    """From the prior. With many inputs, it has no product terms."""
    active = structure.active
    model = _model(runs, known, structure, () if len(active) > MOST_INTERACTING else active)
    return refit(model, _start(model))


def _start(model: Model) -> Array:
    """Begin with little noise: a bend that is once taken for noise is seldom found again."""
    start = np.array(model.priors.means)
    start[_ROUGHNESS] += _ROUGHER_START
    return start


def _noisy_start(model: Model) -> Array:
    start = np.array(model.priors.means)
    start[[_NUGGET, _RESIDUAL, _ROUGHNESS]] = -1.5, -4.0, -2.0
    return start


def _first_fit(runs: Runs, known: Array, structure: Structure, start: Fit | None) -> Fit:
    """Search on a few hundred runs, and finish on all of them."""
    active, rows = structure.active, _searched_rows(len(runs), structure)
    screening = len(active) > MOST_INTERACTING
    model = _model(runs, known, structure, () if screening else active)
    if start is not None and 2 * len(start.model.residuals) < len(rows):
        start = None  # a fit to so few of the runs may have taken for noise what the rest can show
    fit = refit(model.on(rows), start or _start(model))
    if len(runs) <= _FEW_RUNS or fit.parameters[_NUGGET] > np.log(_LARGE_NUGGET):
        fit = _restarted(fit, _start(model))
    if len(rows) < len(runs):
        fit = refit(model, fit)
    if not screening:
        return fit
    logs = fit.parameters[_FIRST_RELEVANCE : _FIRST_RELEVANCE + 2 * len(active)].reshape(2, -1)
    importance = logs[0] + np.logaddexp(0, logs[1] + fit.parameters[[_RESIDUAL, _ROUGHNESS]].sum())
    leading = [active[i] for i in np.argsort(-importance)[:MOST_INTERACTING]]
    return refit(_model(runs, known, structure, leading), fit)


def _restarted(fit: Fit, start: Array) -> Fit:
    """A wiggly fit and a noisy one are separate modes, so start at each.

    Wiggles must be clearly better: taking noise for them is overconfident beside every run.
    """
    wiggly = start.copy()
    wiggly[_ROUGHNESS] += 3.0
    rivals = fit, refit(fit.model, wiggly), refit(fit.model, _noisy_start(fit.model))
    return min(rivals, key=lambda rival: rival.misfit - 3 * _noise_share(rival))


def _noise_share(fit: Fit) -> float:
    """Of the variance with which each run is predicted from the others."""
    _, variance, noise = leave_one_out(fit.model, fit.parameters)
    return float(np.mean(noise / (variance + noise)))


def _best_correlation(gaussian: Fit, structure: Structure, planes: bool) -> Fit:
    """Runs in planes make any output look additive, and have their own guard against boldness."""
    if planes:
        return _roughened(gaussian, 0.0)
    fit = _roughened(gaussian, min(len(gaussian.parameters) / len(gaussian.model.residuals), 0.5))
    if len(structure.active) < FEWEST_INPUTS:
        return fit
    model, start = as_anova(gaussian, structure)
    start[[_RESIDUAL, _ROUGHNESS]] += _ANOVA_START
    rival = refit(model, start)
    if rival.misfit > fit.misfit - CLEAR_GAIN:
        return fit
    gain = log_score(rival.model, rival.parameters) - log_score(fit.model, fit.parameters)
    return rival if gain > CLEAR_GAIN else fit


def _roughened(fit: Fit, scarcity: float) -> Fit:
    """Try ever rougher correlations, which are safer, until one is clearly worse.

    A Gaussian one extrapolates boldly, and few runs are easily fitted, so then it must win by more.
    `scarcity` is the number of hyperparameters for each run.
    """
    score = log_score(fit.model, fit.parameters)
    for correlation, clearly in ((MATERN, 2 + _SCARCE * scarcity), (ROUGH, 2)):
        rival = refit(replace(fit.model, correlation=correlation), fit)
        rival_score = log_score(rival.model, rival.parameters)
        if rival_score < score - clearly or rival.misfit > fit.misfit + clearly:
            break
        fit, score = rival, rival_score
    return fit


def _without_needless_nugget(fit: Fit) -> Fit:
    """By chance, means of replicates scatter more than their measured noise half of the time."""
    model, least = fit.model, np.log(np.median(fit.model.known) / 100 + 1e-300)
    if not NUGGET[0] - 3 * NUGGET[1] < least < fit.parameters[_NUGGET]:
        return fit
    priors, start = Priors([*model.priors.means], [*model.priors.sds]), fit.parameters.copy()
    priors.means[_NUGGET], priors.sds[_NUGGET], start[_NUGGET] = least, 1.0, least
    rival = refit(replace(model, priors=priors), start)
    return rival if rival.misfit < fit.misfit + _CLEAR_NUGGET else fit


def _with_varying_nugget(fit: Fit, runs: Runs) -> tuple[Fit, Noise]:
    """Let the nugget vary with the inputs and the output, if the runs clearly ask for it.

    Uneven noise is often taken for a residual so rough that no run says much of its neighbours.
    """
    model, parameters = fit.model, fit.parameters
    constant = Noise(float(np.exp(parameters[_NUGGET])))
    if len(runs) < _FEWEST_FOR_A_VARYING_NUGGET:
        return fit, constant
    errors, variance, noise = leave_one_out(model, parameters)
    if constant.variance < _SLIGHT_NUGGET * np.mean(variance + noise):
        if variance.mean() < _UNRESOLVED * model.kernel(parameters).residual_variance:
            return fit, constant
        parameters = _noisy_start(model)

    predictors = noise_predictors(runs.x, runs.y - errors)
    sds = slope_sds(runs.x.shape[1])
    varying = model.with_parameters([0.0] * len(sds), sds.tolist())
    varying.nuggets[0].exponents[:, len(parameters) :] = predictors
    rival = refit(varying, np.append(parameters, np.zeros(len(sds))))
    if rival.misfit > fit.misfit - 3 - len(sds):
        return fit, constant
    level = float(np.exp(rival.parameters[_NUGGET]))
    return rival, Noise.sloped(level, rival.parameters[len(parameters) :], predictors)

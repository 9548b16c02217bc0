"""Fitting a level's link to the one below: linear, or nonlinear where that validates better."""

from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.amplitudes import before_any_run
from nroy.emulators.gp.detaching import detached_if_better
from nroy.emulators.gp.hyperparameters import Fit, Model
from nroy.emulators.gp.kernel import BELOW
from nroy.emulators.gp.link_kinds import averaged
from nroy.emulators.gp.link_model import Below, Step, inherit, kept_nugget, link_model
from nroy.emulators.gp.link_priors import LinkPriors, LowerLink
from nroy.emulators.gp.new_inputs import most_probable
from nroy.emulators.gp.noise import Noise
from nroy.emulators.gp.stage import Stage
from nroy.emulators.gp.validation import CrossValidation, log_score, tail_factor
from nroy.numerics.adjustment import Adjustment, factorise

_FEWEST_FOR_NONLINEAR = 10
_CLEARLY = 1.0  # in log density, for a nonlinear link to be preferred
_FEWEST_TESTED = 3  # runs, that can be cross-validated
_REFITTED = range(15, 200)  # runs with which each fold refits the hyperparameters


@dataclass(frozen=True, eq=False)
class _LinkFit:
    model: Model
    parameters: Array
    covariance: Array
    named: LinkPriors
    scale: float
    nonlinear: bool


def fit_link(below: Stage, step: Step) -> tuple[Stage, LowerLink]:
    runs, link, shrink = step.runs, step.link, step.shrink
    stochastic = runs.stochastic_noise(below.stochastic.times(shrink))
    inherited = inherit(below, runs, stochastic)
    fit = _best_fit(inherited, step)
    found = averaged(fit.model, fit.parameters, fit.named, inherited, step, fit.scale)
    parameters = found.parameters
    if found.unshrunk is not None:
        parameters, scale = found.unshrunk, _slope(fit.model, found.unshrunk)
        fit = replace(fit, model=link_model(inherited, step, scale, fit.nonlinear)[0], scale=scale)
    validation = None
    if len(runs) >= _FEWEST_TESTED:
        refit = len(runs) in _REFITTED
        validation = CrossValidation.of(
            Fit(fit.model, parameters, 0.0, fit.covariance), runs, refit
        )

    lower_link = fit.named.fitted(found.parameters, len(runs))
    revision, nugget = (np.exp(lower_link.values[name, 0]) for name in ("revision", "nugget"))
    inactive = below.inactive.times(revision * kept_nugget(fit.scale))
    if not runs.shows_noise:
        stochastic = stochastic.times(revision)
        if stochastic.variance == 0 and shrink < 1 and revision < 1:
            # The nugget fell as the size rose, which shows that much of it to be stochastic.
            shown = min(1.0, shrink * (1 - revision) / (1 - shrink) / revision)
            stochastic, inactive = inactive.times(shown), inactive.times(1 - shown)
    shape = replace(inactive, variance=1.0).at(runs.x, runs.y).mean()
    inflation = max(1.0, validation.mean_square) if validation else 1.0
    tail = max(tail_factor(len(runs) + step.lower_link.degrees), found.widening / inflation**0.5)
    stage = Stage(
        below=below,
        gain=abs(fit.scale) * np.sqrt(below.inflation),
        kernel=fit.model.kernel(parameters),
        x=runs.x,
        y=runs.y,
        noise=fit.model.noise(parameters),
        inactive=replace(inactive, variance=inactive.variance + nugget / shape),
        stochastic=stochastic,
        validation=validation,
        inflation=inflation,
        tail=1.0 if all(link.stated) else tail,
        scale=fit.scale,
    )
    stage = most_probable(stage, step) if step.new else detached_if_better(stage, step)
    return stage, LowerLink() if any(link.stated) or stage.detached or step.new else lower_link


def unrun_link(below: Stage, step: Step) -> Stage:
    """A level with no runs: the stated link, or else the link below, or else the prior's."""
    runs, link, shrink = step.runs, step.link, step.shrink
    if (
        not any(link.stated)
        and below.below is not None
        and below.origin != "assumed"
        and not step.new
    ):
        origin, kernel = "borrowed", below.kernel.times(below.inflation)
    else:
        origin = "stated" if any(link.stated) else "assumed"
        model, _ = link_model(inherit(below, runs, Noise(0.0)), step, 1.0, nonlinear=False)
        kernel = model.kernel(before_any_run(model))
    own_tail = 1.0 if all(link.stated) else tail_factor(step.lower_link.degrees)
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


def _best_fit(below: Below, step: Step) -> _LinkFit:
    fit = _fit(below, step, nonlinear=False)
    if len(step.runs) < _FEWEST_FOR_NONLINEAR or all(step.link.stated):
        return fit
    rival = _fit(below, step, nonlinear=True)
    gain = log_score(rival.model, rival.parameters) - log_score(fit.model, fit.parameters)
    return rival if gain > _CLEARLY else fit


def _fit(below: Below, step: Step, nonlinear: bool) -> _LinkFit:
    """Alternate between the link's parameters and the scale on the inherited variance."""
    scale, found = min(1.0, np.sqrt(below.variance_ratio)), None
    for _ in range(4):
        model, named = link_model(below, step, scale, nonlinear)
        start = np.array(model.priors.means) if found is None else found
        found = model.mode(start, tolerance=0.01)
        parameters = found.parameters
        previous, scale = scale, _slope(model, parameters)
        if abs(scale - previous) < 0.1 * abs(previous):
            break
    model, named = link_model(below, step, scale, nonlinear)
    assert found is not None
    return _LinkFit(model, found.parameters, found.covariance, named, scale, nonlinear)


def _slope(model: Model, parameters: Array) -> float:
    """The root mean square slope of this level on the one below, with the sign of its mean.

    It includes the slope's own uncertainty, so a few runs cannot cancel the inherited variance.
    """
    kernel = model.kernel(parameters)
    adjustment = Adjustment(factorise(model.variance(parameters)))
    # The feature is half the mean below, so the two sides are 0.2 of that mean apart.
    step = np.zeros(model.features.shape[1])
    step[BELOW] = 0.05
    up, down = model.features + step, model.features - step
    cross = (kernel.matrix(model.features, up) - kernel.matrix(model.features, down)) / 0.2
    slopes = 1 + adjustment.solve(model.residuals) @ cross
    prior = kernel.diagonal(up) + kernel.diagonal(down) - 2 * kernel.matrix(up, down).diagonal()
    unresolved = np.maximum(prior / 0.04 - (adjustment.whiten(cross) ** 2).sum(axis=0), 0)
    return float(np.copysign(np.sqrt(np.mean(slopes**2 + unresolved)), slopes.mean()))

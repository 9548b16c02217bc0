"""A level about which the one below tells nothing is better emulated from its own runs alone."""

from dataclasses import replace

import numpy as np

from nroy.emulators.gp.base_level import fit_base_level
from nroy.emulators.gp.kernel import ONE
from nroy.emulators.gp.link_model import Step
from nroy.emulators.gp.runs import Runs
from nroy.emulators.gp.stage import Stage
from nroy.emulators.gp.structure import Structure

FEWEST_RUNS = 6
_PLAINLY_USEFUL = 0.7  # a correlation between the levels at which there is nothing to try
_HARDLY_WORSE = 1.25  # the ratio of cross-validation errors


def detached_if_better(linked: Stage, step: Step) -> Stage:
    """Better means that its runs are more probable, and hardly worse in cross-validation."""
    runs, below = step.runs, linked.below
    if below is None or len(runs) < FEWEST_RUNS or any(step.link.stated):
        return linked
    cheap, centre, scale = below.locate(runs.x)[1], float(runs.y.mean()), float(runs.y.std())
    together = abs(np.mean((runs.y - centre) * cheap))
    if scale < 1e-9 * abs(centre) or together >= _PLAINLY_USEFUL * scale * cheap.std():
        return linked
    alone = replace(fitted_alone(runs, step.structure), below=below)
    likelier = log_evidence(alone) > log_evidence(linked)
    return alone if likelier and alone.error < _HARDLY_WORSE * linked.error else linked


def fitted_alone(runs: Runs, structure: Structure) -> Stage:
    """As a first level would be, for runs that are scaled for a level below."""
    centre, scale = float(runs.y.mean()), float(runs.y.std())
    standard = replace(
        runs,
        y=(runs.y - centre) / scale,
        stated=runs.stated / scale**2,
        scatter=runs.scatter / scale**2,
    )
    alone = _rescaled(fit_base_level(standard, structure), centre, scale)
    return replace(alone, y=runs.y, detached=True, scale=0.0)


def _rescaled(stage: Stage, centre: float, scale: float) -> Stage:
    kernel, held = stage.kernel.times(scale**2), stage.validation
    assert held is not None
    constant = (kernel.terms == ONE).all(axis=1)
    return replace(
        stage,
        kernel=replace(kernel, term_variances=kernel.term_variances + constant * centre**2),
        noise=stage.noise * scale**2,
        inactive=stage.inactive.rescaled(centre, scale),
        stochastic=stage.stochastic.rescaled(centre, scale),
        validation=replace(
            held,
            errors=held.errors * scale,
            variance=held.variance * scale**2,
            noise=held.noise * scale**2,
        ),
    )


def log_evidence(stage: Stage) -> float:
    """The log density of the level's own runs, given those below.

    With knots it is that of each run given all the others, which compares only with its like.
    """
    if stage.knots is not None and (held := stage.validation):
        return -float(np.sum(held.standardised**2 + np.log(held.variance + held.noise))) / 2
    count, adjustment = len(stage.y), stage.adjustment
    surprise = np.zeros(len(adjustment.factor))
    surprise[-count:] = stage.y - stage.prior(stage.x)[1]
    pivots = adjustment.factor.diagonal()[-count:]
    return -float(np.log(pivots).sum() + (adjustment.whiten(surprise) ** 2).sum() / 2)

"""Trying the ANOVA correlation, whose further parameters must earn their place."""

from dataclasses import replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.correlations import ANOVA
from nroy.emulators.gp.hyperparameters import Fit, LogLinear, Model
from nroy.emulators.gp.structure import Structure

_SHARED, _OWN = (-2.0, 2.0), (0.0, 3.0)  # the mean and sd of the logs of two factors in the odds
FEWEST_INPUTS = 3  # with fewer, there are no interactions of high order to do without


def as_anova(fit: Fit, structure: Structure) -> tuple[Model, Array]:
    """The model with that correlation, and the fit's parameters with those that it adds."""
    active, known = structure.active, len(fit.parameters)
    means, sds = zip(*[_OWN] * len(active), _SHARED, strict=True)
    model = fit.model.with_parameters(means, sds)
    exponents = np.zeros_like(model.precisions.exponents)
    for column, i in structure.columns():
        exponents[column, [known + active.index(i), -1]] = 1.0
    odds = LogLinear(exponents.max(axis=1), exponents)
    return replace(model, correlation=ANOVA, odds=odds), np.append(fit.parameters, means)

"""The posterior of a covariance's hyperparameters.

Every variance and precision is log-linear in one vector of independent normal parameters, so the
cheapest level and the links between levels share one objective and one gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.correlations import Correlation
from nroy.emulators.gp.kernel import Kernel, evaluate_terms
from nroy.emulators.gp.quasi_newton import Posterior, descend, objective, variance_matrix

Product = tuple[float, Sequence[int]]
"""A constant times the exponentials of the parameters with these indices."""

ZERO: Product = (0.0, ())


@dataclass
class Priors:
    """The parameters, as they are declared one by one."""

    means: list[float] = field(default_factory=list)
    sds: list[float] = field(default_factory=list)

    def add(self, mean: float, sd: float) -> int:
        self.means.append(mean)
        self.sds.append(sd)
        return len(self.means) - 1

    def products(self, products: Sequence[Product]) -> "LogLinear":
        """Call this once every parameter has been added."""
        exponents = np.zeros((len(products), len(self.means)))
        for row, (_, indices) in enumerate(products):
            for index in indices:
                exponents[row, index] += 1
        return LogLinear(np.array([constant for constant, _ in products], float), exponents)


@dataclass(frozen=True, eq=False)
class LogLinear:
    """constants * exp(exponents . parameters)"""

    constants: Array
    exponents: Array

    def __call__(self, parameters: Array) -> Array:
        values: Array = self.constants * np.exp(self.exponents @ parameters)
        return values

    def __getitem__(self, rows: Array) -> "LogLinear":
        return LogLinear(self.constants[rows], self.exponents[rows])


@dataclass(frozen=True, eq=False)
class Model:
    """residuals ~ Normal(0, inherited + kernel + diag(known + sum of nuggets))"""

    priors: Priors
    terms: Array
    term_variances: LogLinear
    precisions: LogLinear
    residual_variance: LogLinear
    correlation: Correlation
    features: Array
    residuals: Array
    known: Array
    nuggets: tuple[LogLinear, ...]
    inherited: Array | None = None
    odds: LogLinear | None = None  # by feature, if the correlation is ANOVA

    @cached_property
    def _distinct_terms(self) -> tuple[Array, Array]:
        keys = self.terms @ [2 * np.abs(self.terms).max(initial=0) + 1, 1]
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        return self.terms[first], places

    def kernel(self, parameters: Array) -> Kernel:
        terms, places = self._distinct_terms
        variances = np.bincount(places, self.term_variances(parameters))
        residual = float(self.residual_variance(parameters)[0])
        odds = self.odds(parameters) if self.odds else np.empty(0)
        precisions = self.precisions(parameters)
        return Kernel(terms, variances, precisions, residual, self.correlation, odds)

    def noise(self, parameters: Array) -> Array:
        return sum((nugget(parameters) for nugget in self.nuggets), self.known)

    def variance(self, parameters: Array) -> Array:
        return variance_matrix(self._posterior, parameters)

    def with_parameters(self, means: Sequence[float], sds: Sequence[float]) -> "Model":
        """With further parameters, on which nothing depends yet."""

        def widened(values: LogLinear) -> LogLinear:
            return LogLinear(values.constants, np.pad(values.exponents, ((0, 0), (0, len(sds)))))

        return replace(
            self,
            priors=Priors([*self.priors.means, *means], [*self.priors.sds, *sds]),
            term_variances=widened(self.term_variances),
            precisions=widened(self.precisions),
            residual_variance=widened(self.residual_variance),
            odds=self.odds and widened(self.odds),
            nuggets=tuple(map(widened, self.nuggets)),
        )

    def on(self, rows: Array) -> "Model":
        return replace(
            self,
            features=self.features[rows],
            residuals=self.residuals[rows],
            known=self.known[rows],
            nuggets=tuple(nugget[rows] for nugget in self.nuggets),
            inherited=None if self.inherited is None else self.inherited[np.ix_(rows, rows)],
        )

    @cached_property
    def _posterior(self) -> Posterior:
        shape = filter(None, (self.precisions, self.odds))
        parts = (self.term_variances, *shape, self.residual_variance, *self.nuggets)
        inherited = np.empty((0, 0)) if self.inherited is None else self.inherited
        basis = evaluate_terms(self.features, self.terms).T
        return Posterior(
            *self.prior_moments,
            np.concatenate([part.constants for part in parts]),
            np.vstack([part.exponents for part in parts]),
            np.ascontiguousarray(basis),
            np.ascontiguousarray(self.features),
            self.correlation,
            np.ascontiguousarray(self.residuals),
            np.ascontiguousarray(self.known),
            np.ascontiguousarray(inherited),
        )

    @cached_property
    def prior_moments(self) -> tuple[Array, Array]:
        return np.array(self.priors.means), np.array(self.priors.sds)

    def objective(self, parameters: Array) -> tuple[float, Array]:
        """Minus the log posterior, and its gradient."""
        return objective(self._posterior, parameters)

    def mode(self, start: "Array | Fit", tolerance: float = 0.01, steps: int = 200) -> "Fit":
        """The posterior mode nearest to `start`, to about `tolerance` in log density.

        A fit of a similar model is a far better start than its parameters alone.
        """
        if isinstance(start, Fit):
            inverse, patience, start = start.covariance.copy(), 2, start.parameters
        else:
            inverse, patience = np.diag(1 / (0.5 + self.prior_moments[1] ** -2)), 3
        found, misfit = descend(self._posterior, start, inverse, tolerance, patience, steps)
        return Fit(self, found, misfit, inverse)


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    parameters: Array
    misfit: float  # minus the log posterior
    covariance: Array  # of the parameters, roughly

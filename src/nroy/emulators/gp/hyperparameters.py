"""The posterior of a covariance's hyperparameters.

Every variance and precision is log-linear in one vector of independent normal parameters, so the
cheapest level and the links between levels share one objective and one gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from nroy.arrays import Array
from nroy.emulators.gp.correlations import Correlation
from nroy.emulators.gp.kernel import Kernel, evaluate_terms
from nroy.emulators.gp.likelihood import misfit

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

    @cached_property
    def _distinct_terms(self) -> tuple[Array, Array]:
        terms, places = np.unique(self.terms, axis=0, return_inverse=True)
        return terms, places.ravel()

    def kernel(self, parameters: Array) -> Kernel:
        terms, places = self._distinct_terms
        variances = np.bincount(places, self.term_variances(parameters))
        residual = float(self.residual_variance(parameters)[0])
        return Kernel(terms, variances, self.precisions(parameters), residual, self.correlation)

    def noise(self, parameters: Array) -> Array:
        return sum((nugget(parameters) for nugget in self.nuggets), self.known)

    def variance(self, parameters: Array) -> Array:
        variance = self.kernel(parameters).matrix(self.features, self.features)
        variance += np.diag(self.noise(parameters))
        return variance if self.inherited is None else variance + self.inherited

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
    def _likelihood(
        self,
    ) -> tuple[LogLinear, tuple[Array, Array, Correlation, Array, Array, Array]]:
        """The arguments of `misfit`: first those that depend on the parameters."""
        parts = (self.term_variances, self.precisions, self.residual_variance, *self.nuggets)
        values = LogLinear(
            np.concatenate([part.constants for part in parts]),
            np.vstack([part.exponents for part in parts]),
        )
        inherited = np.empty((0, 0)) if self.inherited is None else self.inherited
        basis, features, residuals, known, inherited = map(
            np.ascontiguousarray,
            (
                evaluate_terms(self.features, self.terms).T,
                self.features,
                self.residuals,
                self.known,
                inherited,
            ),
        )
        return values, (basis, features, self.correlation, residuals, known, inherited)

    @cached_property
    def prior_moments(self) -> tuple[Array, Array]:
        return np.array(self.priors.means), np.array(self.priors.sds)

    def objective(self, parameters: Array) -> tuple[float, Array]:
        """Minus the log posterior, and its gradient."""
        values, data = self._likelihood
        value, gradient = misfit(values(parameters), *data)
        means, sds = self.prior_moments
        standard = (parameters - means) / sds
        return value + standard @ standard / 2, gradient @ values.exponents + standard / sds

    def mode(self, start: Array, tolerance: float = 0.01) -> tuple[Array, float]:
        """The posterior mode nearest to `start`, and minus its log density.

        The search stops once five steps together gain less than `tolerance` in log density.
        """
        means, sds = self.prior_moments
        history: list[float] = []

        def stop_when_flat(intermediate_result: object) -> None:
            history.append(getattr(intermediate_result, "fun"))  # noqa: B009
            if len(history) > 5 and history[-6] - history[-1] < tolerance:
                raise StopIteration

        result = minimize(
            self.objective,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([means - 9 * sds, means + 6 * sds]),
            callback=stop_when_flat,
            options={"maxiter": 200, "gtol": 1e-3, "ftol": 1e-12, "maxls": 10, "maxcor": 20},
        )
        return result.x, float(result.fun)

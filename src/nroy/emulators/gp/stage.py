"""The emulator of one level, on top of those below it.

    f_k(x) = E[f_k-1(x)] + gain (f_k-1(x) - E[f_k-1(x)]) + change_k(x)

The expectations are those adjusted by the runs below level k, and the change is independent of
everything below. The cheapest level is a change from nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.expansion import Expansion, evaluate
from nroy.emulators.gp.kernel import Kernel, as_centres, as_features, evaluate_terms
from nroy.emulators.gp.knots import Regression
from nroy.emulators.gp.noise import Noise
from nroy.emulators.gp.validation import CrossValidation
from nroy.numerics.adjustment import JITTER, Adjustment


@dataclass(frozen=True, eq=False)
class Sites:
    """Points at one level: their features for each stage up to it, and that stage's weight."""

    kernels: tuple[Kernel, ...]
    features: tuple[Array, ...]
    gains: tuple[float, ...]

    def __len__(self) -> int:
        return len(self.features[0])

    def covariance(self, other: "Sites") -> Array:
        """The prior covariance, which comes from the stages that both levels have."""
        kernels = min(self.kernels, other.kernels, key=len)
        parts = (
            kernel.times(self.gains[j] * other.gains[j]).matrix(self.features[j], other.features[j])
            for j, kernel in enumerate(kernels)
        )
        return sum(parts, next(parts))

    def variance(self) -> Array:
        parts = zip(self.kernels, self.features, self.gains, strict=True)
        return sum((gain**2 * kernel.diagonal(f) for kernel, f, gain in parts), np.zeros(len(self)))


@dataclass(frozen=True, eq=False)
class Stage:
    """All in scaled units. The variances here are not yet widened."""

    below: "Stage | None"
    gain: float
    kernel: Kernel
    x: Array
    y: Array
    noise: Array  # of each y
    inactive: Noise
    stochastic: Noise
    validation: CrossValidation | None = None
    inflation: float = 1.0  # on every variance, from cross-validation
    tail: float = 1.0  # on the sd that more runs could remove, for having few runs
    scale: float = 1.0  # the slope of this level on the one below
    origin: str = "runs"  # or, with no runs: "stated", "borrowed" or "assumed"
    detached: bool = False  # whether it owes nothing to the levels below, not even its prior mean
    pull_x: Array | None = None  # the mean gains Cov_D(f(x), f(pull_x)) . pull
    pull: Array | None = None
    knots: Array | None = None  # the rows of x at which many runs are summarised

    @cached_property
    def chain(self) -> tuple["Stage", ...]:
        """Every stage below this one, cheapest first."""
        return (*self.below.chain, self.below) if self.below else ()

    @property
    def cheapest(self) -> "Stage":
        return self.chain[0] if self.chain else self

    @cached_property
    def gains(self) -> tuple[float, ...]:
        """The weight that each stage's change has at this level, cheapest first."""
        return (*(self.gain * gain for gain in (self.below.gains if self.below else ())), 1.0)

    @property
    def error(self) -> float:
        """The root mean square of the cross-validation errors, in and near the region."""
        held = self.validation
        return np.inf if held is None else float(np.sqrt(np.mean(held.errors[held.checked] ** 2)))

    def _sites(self, features: list[Array]) -> Sites:
        kernels = tuple(stage.kernel for stage in (*self.chain, self))
        return Sites(kernels, tuple(features), self.gains)

    def prior(self, x: Array) -> tuple[Sites, Array]:
        """The sites at x, and the mean there before this level's own runs."""
        if self.below is None:
            return self._sites([as_features(x)]), np.zeros(len(x))
        sites, mean = self.below.locate(x)
        return self._sites([*sites.features, as_features(x, mean)]), mean * (not self.detached)

    def locate(self, x: Array) -> tuple[Sites, Array]:
        """The sites at x, and the adjusted mean there."""
        plain = np.zeros(x.shape[1]), np.ones(x.shape[1])
        means, _ = evaluate(self.expansion, np.ascontiguousarray(x), *plain, False)
        return self._sites([as_features(x, below) for below in (0.0, *means[:-1])]), means[-1]

    def cross(self, sites: Sites) -> Array:
        """Cov(D, f), for the runs D of this level and all below."""
        parts = [block.covariance(sites) for block in self.blocks]
        return parts[0] if len(parts) == 1 else np.vstack(parts)

    def whiten(self, sites: Sites) -> Array:
        return self.adjustment.whiten(self.cross(sites))

    def adjusted_variance(self, sites: Sites) -> Array:
        whitened, prior = self.whiten(sites), sites.variance()
        variance: Array = prior - np.einsum("ij,ij->j", whitened, whitened)
        return np.maximum(variance, JITTER * prior)

    def adjusted_covariance(self, sites: Sites) -> Array:
        whitened = self.whiten(sites)
        covariance: Array = sites.covariance(sites) - whitened.T @ whitened
        return covariance

    @cached_property
    def _own(self) -> tuple[Sites, Array]:
        return self.prior(self.x if self.knots is None else self.x[self.knots])

    @cached_property
    def blocks(self) -> tuple[Sites, ...]:
        return (*(self.below.blocks if self.below else ()), self._own[0])

    def adjusted_by(self, noise: Array | float) -> Adjustment:
        """By the levels below, and by its own block with errors of this variance matrix."""
        sites = self.blocks[-1]
        variance = sites.covariance(sites) + noise
        if self.below is None:
            return Adjustment(np.empty((0, 0))).extended(np.empty((0, len(sites))), variance)
        return self.below.adjustment.extended(self.below.cross(sites), variance)

    @cached_property
    def _adjusted(self) -> tuple[Adjustment, Array, Array]:
        """Also its own block's values less their prior means, and the runs' variances."""
        if self.knots is None:
            return self.adjusted_by(np.diag(self.noise)), self.y - self._own[1], self.noise
        surprise, variance, of_runs = Regression(self).estimates()
        return self.adjusted_by(variance), surprise, of_runs

    @property
    def adjustment(self) -> Adjustment:
        return self._adjusted[0]

    def leverages(self) -> tuple[Array, Array]:
        """With knots: each run's weight in the mean there, and its variance given the rest."""
        assert self.validation is not None
        left, noise = self._adjusted[2]
        unknown = np.maximum(self.validation.variance - left, 0.0)
        return unknown / (unknown + noise), unknown + noise

    @cached_property
    def step(self) -> dict[Sites, Array]:
        """Weights w such that this level's mean is the one below plus sum Cov(f, sites) . w."""
        surprise = np.zeros(len(self.adjustment.factor))
        surprise[len(surprise) - len(self.blocks[-1]) :] = self._adjusted[1]
        pulled = {}
        if self.pull_x is not None and self.pull is not None:
            sites = self.prior(self.pull_x)[0]
            surprise -= self.cross(sites) @ self.pull
            pulled[sites] = self.pull
        edges = np.cumsum([len(block) for block in self.blocks])[:-1]
        weights = np.split(self.adjustment.solve(surprise), edges)
        return dict(zip(self.blocks, weights, strict=True)) | pulled

    @cached_property
    def expansion(self) -> Expansion:
        stages = (*self.chain, self)
        kernels = [stage.kernel for stage in stages]
        parts = zip(*(self._expansion_part(j) for j in range(len(stages))), strict=True)
        centres, coefficients, weights, loadings, runs, shares = parts
        priors = [kernel.times(gain**2) for kernel, gain in zip(kernels, self.gains, strict=True)]
        return Expansion(
            stretches=np.sqrt([kernel.precisions for kernel in kernels]),
            families=np.array([kernel.correlation.family for kernel in kernels]),
            shapes=np.array([kernel.correlation.shape for kernel in kernels]),
            odds=np.array([np.resize(k.odds, len(k.precisions)) for k in kernels]),
            carried=np.array([not stage.detached for stage in stages], float),
            term_edges=np.cumsum([0, *(len(kernel.terms) for kernel in kernels)]),
            terms=np.vstack([kernel.terms for kernel in kernels]),
            coefficients=np.hstack(coefficients),
            centre_edges=np.cumsum([0, *map(len, centres)]),
            centres=np.vstack(centres),
            weights=np.hstack(weights),
            term_variances=np.concatenate([prior.term_variances for prior in priors]),
            residual_variance=float(sum(prior.residual_variance for prior in priors)),
            loadings=np.hstack(loadings),
            runs=np.concatenate(runs),
            shares=np.concatenate(shares),
            factor=np.ascontiguousarray(self.adjustment.factor),
        )

    def _expansion_part(self, j: int) -> tuple[Array, ...]:
        """Stage j's centres are the runs at its level and above, and then any pulls."""
        stages = (*self.chain, self)
        kernel, total = stages[j].kernel, len(self.adjustment.factor)
        pulls = [sites for stage in stages[j:] for sites in stage.step if sites not in self.blocks]
        reached = [*self.blocks[j:], *pulls]
        features = np.vstack([sites.features[j] for sites in reached])
        gains = np.concatenate([np.full(len(sites), sites.gains[j]) for sites in reached])
        weights = np.zeros((len(stages), len(features)))
        for row, stage in zip(weights[j:], stages[j:], strict=True):
            steps = [stage.step.get(sites, np.zeros(len(sites))) for sites in reached]
            row[:] = stage.gains[j] * gains * np.concatenate(steps)

        terms = evaluate_terms(features, kernel.terms) * kernel.term_variances
        count = sum(map(len, self.blocks[j:]))
        shares = np.where(np.arange(len(features)) < count, gains * self.gains[j], 0.0)
        loadings = np.zeros((total, len(kernel.terms)))
        loadings[total - count :] = (terms * shares[:, None])[:count]
        return (
            as_centres(features, np.sqrt(kernel.precisions)),
            weights @ terms,
            weights * kernel.residual_variance,
            loadings,
            np.minimum(total - count + np.arange(len(features)), total - 1),
            shares * kernel.residual_variance,
        )

    def coefficient_moments(self, terms: Array) -> tuple[Array, Array]:
        """The adjusted mean and variance of this level's coefficients of some terms in x."""
        same = (self.expansion.terms[:, None] == terms).all(axis=2)
        first = np.flatnonzero(self.expansion.carried == 0).max(initial=0)
        mean, prior = self.expansion.coefficients[first:].sum(axis=0) @ same, np.zeros(len(terms))
        cross = [np.zeros((len(block), len(terms))) for block in self.blocks]
        for j, kernel in enumerate(stage.kernel for stage in (*self.chain, self)):
            variances = kernel.term_variances @ (kernel.terms[:, None] == terms).all(axis=2)
            prior += self.gains[j] ** 2 * variances
            for part, block in zip(cross[j:], self.blocks[j:], strict=True):
                weights = self.gains[j] * block.gains[j] * variances
                part += evaluate_terms(block.features[j], terms) * weights
        resolved = (self.adjustment.whiten(np.vstack(cross)) ** 2).sum(axis=0)
        return mean, np.maximum(prior - resolved, 0.0)

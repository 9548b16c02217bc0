"""The chance that a point lies in a class, from a latent Gaussian process and a probit link.

Expectation propagation replaces each label with a noisy value of the latent function, so that the
classifier is fitted, evaluated and stored as an ordinary emulator is.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from nroy.arrays import Array, evenly, row_groups
from nroy.emulators.gp.correlations import MATERN
from nroy.emulators.gp.features import FEATURE_SD, UNIFORM_SD, Features, Scaling
from nroy.emulators.gp.hyperparameters import ZERO, Model, Priors, Product
from nroy.emulators.gp.kernel import ONE, as_features
from nroy.emulators.gp.noise import Noise
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.gp.slopes import prediction_slopes
from nroy.emulators.gp.stage import Stage
from nroy.emulators.transforms import Transform
from nroy.numerics.adjustment import Adjustment, factorise

# The mean and sd of each natural logarithm. The link's own noise has variance 1, so a large
# amplitude means a sharp boundary, and a small one labels that fall at random.
_AMPLITUDE, _RELEVANCE, _CURVATURE, _RESIDUAL = (4.0, 3.0), (0.0, 1.5), (-2.5, 1.0), (-2.5, 1.0)
_ROUNDS, _SWEEPS = 8, 6  # of refitting the hyperparameters, and of updating the sites in each
_DAMPING = 0.7  # the share of an update that is made, since all the sites move at once
_MOST_RUNS = 600  # since each sweep factorises a matrix of this size
_CLEARLY, _PER_INPUT = 2.0, 0.4  # in log probability; each input is a way to fit by chance
_FLAT = 1e-7  # the least precision of a site


@dataclass(frozen=True, eq=False)
class Classifier:
    latent: OutputEmulator

    @classmethod
    def fit(cls, x: Array, labels: Array, inputs: Array) -> Self:
        """`inputs` gives the input of each column of x."""
        return cls._fit(x, labels, inputs, _thinned(x, labels), 1.0)

    @classmethod
    def of_replicates(cls, x: Array, labels: Array, inputs: Array) -> Self:
        """As `fit`, with one site for all the runs that share a point and a label."""
        first, point = row_groups(x)
        rows, site = row_groups(np.column_stack([point, labels]))
        step = min(1.0, _MOST_RUNS / len(rows))  # the share of the points that are kept
        kept = np.flatnonzero(np.diff(np.floor(step * np.arange(len(first) + 1)))[point[rows]])
        return cls._fit(x, labels, inputs, rows[kept], np.bincount(site)[kept])

    @classmethod
    def _fit(
        cls, x: Array, labels: Array, inputs: Array, rows: Array, counts: Array | float
    ) -> Self:
        spread = x.std(axis=0)
        features = Features(x.mean(axis=0), FEATURE_SD / np.where(spread > 0, spread, UNIFORM_SD))
        x, signs = features(x[rows]), np.where(labels[rows], 1.0, -1.0)
        model = _model(x, inputs)
        sites = np.full(len(x), _FLAT), np.zeros(len(x))
        fit = model.mode(model.prior_moments[0], steps=0)
        for round_ in range(_ROUNDS + 1):
            kernel = model.kernel(fit.parameters)
            sites = _propagated(
                kernel.matrix(model.features, model.features), signs, counts, *sites
            )
            values, noise = sites[1] / sites[0], 1 / sites[0]
            if round_ < _ROUNDS:
                fit = replace(model, residuals=values, known=noise).mode(fit, steps=3)
        stage = Stage(None, 0.0, kernel, x, values, noise, Noise(1.0), Noise(0.0))
        return cls(
            OutputEmulator(Scaling(features, 0.0, 1.0, False), Transform(), 0, stage, inputs)
        )

    def is_informative(self, labels: Array, x: Array) -> bool:
        """Whether it predicts each label from the others clearly better than their share does."""
        stage = self.latent.top
        precisions = stage.adjustment.precisions()
        mean = stage.y - stage.adjustment.solve(stage.y) / precisions
        variance = np.maximum(1 / precisions - stage.noise, 0.0)
        labels = labels[_thinned(x, labels)]
        own = log_ndtr(np.where(labels, mean, -mean) / np.sqrt(1 + variance)).sum()
        flat = np.log(np.where(labels, labels.mean(), 1 - labels.mean())).sum()
        return bool(own > flat + _CLEARLY + _PER_INPUT * min(x.shape[1], 10))

    def scores(self, x: Array) -> Array:
        """The chance of the label True, as a normal quantile."""
        prediction = self.latent.predict(x, 0)
        return np.asarray(prediction.mean / np.sqrt(prediction.variance))

    def slopes(self, x: Array) -> Array:
        """Of the `scores`, with a column for each of x's."""
        at, slopes = self.latent.predict(x, 0), prediction_slopes(self.latent, x, 0)
        mean, variance = at.mean[:, None], at.variance[:, None]
        return np.asarray((slopes.mean - mean * slopes.variance / (2 * variance)) / variance**0.5)


def _thinned(x: Array, labels: Array) -> Array:
    """Evenly, and in the classes' own proportions."""
    if len(x) <= _MOST_RUNS:
        return np.arange(len(x))
    return np.unique(np.argsort(labels, kind="stable")[evenly(len(x), _MOST_RUNS)])


def _model(x: Array, inputs: Array) -> Model:
    """A plane, bent by squares and a residual. Its values and their noise are filled in later."""
    priors = Priors()
    size, curvature, residual = (priors.add(*p) for p in (_AMPLITUDE, _CURVATURE, _RESIDUAL))
    relevance = {i: priors.add(*_RELEVANCE) for i in np.unique(inputs)}
    terms: dict[tuple[int, int], Product] = {(ONE, ONE): (1.0, [size])}
    for column, i in enumerate(inputs):
        terms[column, ONE] = (1.0, [size, relevance[i]])
        terms[column, column] = (1.0, [size, curvature, relevance[i]])
    precisions: list[Product] = [(2 / len(relevance), [relevance[i]]) for i in inputs]
    return Model(
        priors,
        np.array(list(terms)),
        priors.products(list(terms.values())),
        priors.products([*precisions, ZERO, ZERO]),
        priors.products([(1.0, [size, residual])]),
        MATERN,
        as_features(x),
        np.zeros(len(x)),
        np.ones(len(x)),
        (),
    )


def _propagated(
    prior: Array, signs: Array, counts: Array | float, precision: Array, pull: Array
) -> tuple[Array, Array]:
    """Each site's precision, and that times its mean. All the sites are updated at once.

    A site stands for `counts` equal labels, of which one is left out of its cavity.
    """
    for _ in range(_SWEEPS):
        root = np.sqrt(precision)
        adjustment = Adjustment(factorise(np.eye(len(root)) + root[:, None] * prior * root))
        whitened = adjustment.whiten(root[:, None] * prior)
        variance = np.maximum(prior.diagonal() - (whitened**2).sum(axis=0), 1e-12)
        mean = prior @ pull - (whitened @ pull) @ whitened
        cavity = 1 / np.maximum(1 / variance - precision / counts, 1e-12)
        centre = cavity * (mean / variance - pull / counts)
        z = signs * centre / np.sqrt(1 + cavity)
        hazard = np.exp(-(z**2) / 2 - np.log(2 * np.pi) / 2 - log_ndtr(z))
        shrunk = (hazard * (z + hazard)).clip(0, 1) / (1 + cavity)
        new = np.maximum(shrunk / (1 - cavity * shrunk), _FLAT)
        moved = centre + signs * cavity * hazard / np.sqrt(1 + cavity)
        pull = pull + _DAMPING * (counts * (moved * (new + 1 / cavity) - centre / cavity) - pull)
        precision = precision + _DAMPING * (counts * new - precision)
    return precision, pull

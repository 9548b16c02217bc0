"""The real system, given the observations. At an input x, with C = Psi(x) + Sigma:

E[y] = E[f(x)] + E[eps] + C M^T V^-1 r        Var[y] = C - C M^T V^-1 M C

Each mode is adjusted by itself, and is then given its output's skew and range.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import expit, ndtr, ndtri, softmax

from nroy.arrays import Array, Map, Rng
from nroy.inference.likelihood import Misfit, log_joint, misfit
from nroy.inference.mixture import Mixture
from nroy.inference.shapes import Shapes
from nroy.inference.system import System
from nroy.matching.prediction import Moments
from nroy.numerics.whitening import Factors

QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_NODES, _WEIGHTS = _NODES.clip(-4, 4), _WEIGHTS / _WEIGHTS.sum()  # no run has shown a longer tail
_STRATA = 2**16  # of a forecast that is not normal, from which its quantiles are read
_FEWEST_STRATA = 50  # in a mode, for it to have quantiles of its own
_GOLDEN = 0.618034  # its multiples stagger the strata evenly from one input to the next
_HALVINGS = 36  # which find a quantile to 1e-11 of the span


@dataclass(frozen=True, eq=False)
class _Mode:
    """The linear forecast in one mode, and the mode's chance for each input and quantity."""

    chance: Array
    mean: Array
    variance: Array
    structural: Array
    shapes: Shapes
    upper: Array  # whether this is the upper mode, for each input and quantity

    @cached_property
    def bent(self) -> list[int]:
        """The columns whose skew or range keeps them from being normal."""
        return self.shapes.matter(self.mean, np.sqrt(self.variance))

    def at(self, column: int, scores: Array) -> Array:
        """The quantity itself, at a row of normal scores for each input."""
        mean, sd = self.mean[:, column, None], np.sqrt(self.variance[:, column, None])
        return self.shapes(column, mean + sd * scores)

    def moments(self) -> Array:
        """The quantities' own means, variances and structural variances."""
        found = np.array([self.mean, self.variance, self.structural])
        for column in self.bent:
            values = self.at(column, _NODES)
            mean = values @ _WEIGHTS
            variance = (values - mean[:, None]) ** 2 @ _WEIGHTS
            linear = np.maximum(self.variance[:, column], 1e-300)
            structural = np.minimum(self.structural[:, column] / linear, 1) * variance
            found[:, :, column] = mean, variance, structural
        return found


class Forecast:
    """An equal mixture over some inputs: a row for each input, a column for each quantity."""

    def __init__(self, modes: Sequence[_Mode]) -> None:
        self._modes = modes
        each = np.array([mode.moments() for mode in modes])
        chances = np.array([mode.chance for mode in modes])
        self.mean, within, self.structural = (chances[:, None] * each).sum(axis=0)
        """The last is the variance that would be left if the emulators were exact."""
        self.variance = within + (chances * (each[:, 0] - self.mean) ** 2).sum(axis=0)

    def quantile(self, probability: float) -> Array:
        return np.asarray(self.quantiles([probability])[0])

    def quantiles(self, probabilities: Sequence[float]) -> Array:
        """A row for each probability."""
        found, normal = np.empty((len(probabilities), self.mean.shape[1])), []
        for column in range(self.mean.shape[1]):
            if len(self._modes) > 1 or column in self._modes[0].bent:
                found[:, column] = np.quantile(self._stratified(column)[0], probabilities)
            else:
                normal.append(column)
        for row, probability in zip(found, probabilities, strict=True):
            row[normal] = _quantile(self.mean[:, normal], self.variance[:, normal], probability)
        return found

    def _stratified(self, column: int) -> tuple[Array, Array]:
        """The quantity at evenly spaced chances for each input, and which are in the upper mode."""
        count, values, upper = len(self.mean), [], []
        size = max(4, _STRATA // count)
        left = (np.arange(size) + (0.5 + np.arange(count)[:, None] * _GOLDEN) % 1) / size
        for mode in self._modes:
            within = left / np.maximum(mode.chance[:, column, None], 1e-100)
            at = mode.at(column, ndtri(within.clip(1e-9, 1 - 1e-9)))
            values.append(at[own := (within >= 0) & (within < 1)])
            upper.append(mode.upper[:, column].repeat(own.sum(axis=1)))
            left = left - mode.chance[:, column, None]
        return np.concatenate(values), np.concatenate(upper)

    def _by_mode(self) -> dict[str, Array]:
        """The chance of the upper mode, and the quantiles within each that is possible."""
        if len(self._modes) == 1:
            return {}
        found = np.full((2, len(QUANTILES), self.mean.shape[1]), np.nan)
        for column in range(self.mean.shape[1]):
            values, upper = self._stratified(column)
            for rows, own in zip(found, (values[~upper], values[upper]), strict=True):
                if len(own) >= _FEWEST_STRATA:
                    rows[:, column] = np.quantile(own, list(QUANTILES.values()))
        chance = np.sum([(mode.chance * mode.upper).mean(axis=0) for mode in self._modes], axis=0)
        names = [f"{mode}_{name}" for mode in ("lower", "upper") for name in QUANTILES]
        return {"upper_chance": chance} | dict(
            zip(names, found.reshape(len(names), -1), strict=True)
        )

    def summary(self, input_share: Array | float = 0.0) -> dict[str, Array]:
        """The four variances add to sd^2. `input_share` divides the variance of the means."""
        between, within = self.mean.var(axis=0), self.variance.mean(axis=0)
        structural = np.minimum(self.structural.mean(axis=0), within)
        return {
            "mean": self.mean.mean(axis=0),
            "sd": np.sqrt(between + within),
            **dict(zip(QUANTILES, self.quantiles(list(QUANTILES.values())), strict=True)),
            "parametric": between * (1 - input_share),
            "input": between * input_share,
            "emulator": within - structural,
            "structural": structural,
            **self._by_mode(),
        }


def _quantile(mean: Array, variance: Array, probability: float) -> Array:
    """Of an equal mixture of normals."""
    sd = np.sqrt(variance)
    low, high = (mean - 6 * sd).min(axis=0), (mean + 6 * sd).max(axis=0)
    sd = np.maximum(sd, 1e-15 * (high - low) + 1e-300)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        short = ndtr((middle - mean) / sd).mean(axis=0) < probability
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.asarray((low + high) / 2)


def forecast(system: System, wanted: Array, points: Array, mapper: Map = map) -> Forecast:
    """`wanted` indexes the system's quantities. With no observations nothing is adjusted."""
    mixture, found = Mixture(system, system.moments(points)), []
    for choice, weight in zip(*_weighed(mixture, mapper), strict=True):
        for modes, chance in _where_unobserved(mixture, choice, wanted):
            moments = mixture.given(modes)
            parts = system.tiled(partial(_forecast, system, wanted), moments, mapper)
            mean, variance, structural = map(np.vstack, zip(*parts, strict=True))
            shapes = Shapes.of(system, wanted, moments)
            upper = modes[:, mixture.setting[wanted]]
            found.append(_Mode(weight[:, None] * chance, mean, variance, structural, shapes, upper))
    return Forecast(found)


def _weighed(mixture: Mixture, mapper: Map) -> tuple[list[Array], Array]:
    """The choices of modes, and for each a row of chances by input, given the observations."""
    choices = list(mixture.choices())
    if len(choices) == 1:
        return choices, np.ones((1, len(choices[0])))
    joints = [log_joint(mixture.system, mixture.given(choice), mapper) for choice in choices]
    return choices, softmax(joints, axis=0)


def _where_unobserved(mixture: Mixture, choice: Array, wanted: Array) -> list[tuple[Array, Array]]:
    """The choice with each mode at the other settings, and each quantity's chance of that."""
    if mixture.lower.upper is None or not mixture.unobserved.any():
        return [(choice, np.ones(len(wanted)))]
    upper = (expit(mixture.log_odds) * mixture.unobserved)[:, mixture.setting[wanted]]
    return [(choice, 1 - upper), (choice | mixture.unobserved, upper)]


def _adjustment(system: System, wanted: Array, sd: Array, found: Misfit) -> tuple[Array, Array]:
    """What the observations add to E[y], and the whitened Cov(z, y)."""
    factors = Factors.of(found.variance)
    cross = _cross(system, wanted, sd, factors)
    return (cross * factors.whiten(found.residual[:, :, None])).sum(axis=1), cross


def _forecast(system: System, wanted: Array, mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    """The adjusted mean and variance, and the variance that exact emulators would leave."""
    found, exact = misfit(system, mean, sd), np.zeros_like(sd)
    shift, cross = _adjustment(system, wanted, sd, found)
    alone = Factors.of(system.measured_covariance(exact) + found.error)
    discrepancy = system.discrepancy.diagonal()[wanted]
    return (
        mean[:, wanted] + shift,
        np.maximum(sd[:, wanted] ** 2 + discrepancy - (cross**2).sum(axis=1), 0.0),
        np.maximum(discrepancy - (_cross(system, wanted, exact, alone) ** 2).sum(axis=1), 0.0),
    )


def _cross(system: System, wanted: Array, sd: Array, factors: Factors) -> Array:
    """Cov(z, y), whitened."""
    covariance = system.measured(system.covariance(sd, wanted, system.observed))
    return factors.whiten(covariance.swapaxes(1, 2))


def in_drawn_modes(system: System, moments: Moments, rng: Rng, mapper: Map = map) -> Moments:
    """Where there are two modes: at each point, those of a draw given the observations."""
    if moments.upper is None:
        return moments
    mixture, count = Mixture(system, moments), len(moments.mean)
    choices, weights = _weighed(mixture, mapper)
    drawn = (weights.cumsum(axis=0)[:-1] < rng.random(count)).sum(axis=0)
    elsewhere = mixture.unobserved & (rng.logistic(size=choices[0].shape) < mixture.log_odds)
    return mixture.given(np.array(choices)[drawn, np.arange(count)] | elsewhere)


def joint_draws(system: System, wanted: Array, points: Array, rng: Rng, mapper: Map = map) -> Array:
    """One draw of all the wanted quantities at each point."""
    moments = in_drawn_modes(system, system.moments(points), rng, mapper)
    linear = np.vstack(
        [
            mean + (roots @ rng.standard_normal((*mean.shape, 1)))[:, :, 0]
            for mean, roots in system.tiled(partial(_joint, system, wanted), moments, mapper)
        ]
    )
    shapes = Shapes.of(system, wanted, moments)
    return np.hstack([shapes(k, linear[:, k, None]) for k in range(len(wanted))])


def _joint(system: System, wanted: Array, mean: Array, sd: Array) -> tuple[Array, Array]:
    """The mean and a square root of the variance, which exact observations make singular."""
    shift, cross = _adjustment(system, wanted, sd, misfit(system, mean, sd))
    before = system.covariance(sd, wanted, wanted)
    scale = np.sqrt(np.maximum(before.diagonal(axis1=1, axis2=2), 1e-300))[:, :, None]
    after = (before - cross.swapaxes(1, 2) @ cross) / scale / scale.swapaxes(1, 2)
    spectrum, vectors = np.linalg.eigh(after)
    return mean[:, wanted] + shift, scale * vectors * np.sqrt(np.maximum(spectrum, 0))[:, None]

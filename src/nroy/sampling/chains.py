"""A population of Markov chains, which learn from one another where to move."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit, log_expit, logit

from nroy.arrays import Array, Rng
from nroy.sampling.proposals import Mixture, clusters_for, covariance

LogDensity = Callable[[Array, Array], Array]
"""Given points and a threshold for each. Where it is below that, -inf will do."""

MEMORY, LAST_MEMORY = 0.45, 0.25
"""The correlation with their start that moves may leave: on the way to a goal, and at it."""

_REMEMBERED = 1500  # points of each half's past
_ACCEPTED = 0.25  # the share of steps that their length is tuned to have accepted
_CROWDING = 3.0  # the scale of a logit, which is 1 for a uniform value
_WORTH_REPEATING = 0.03  # the share of jumps accepted


def first_step(width: int) -> float:
    """As a share of the difference between two members. It suits a normal density."""
    return float(1.2 / np.sqrt(width))


def retuned(step: float, rate: float, wanted: float) -> float:
    """Longer if more than the `wanted` share of the steps was accepted, and shorter if fewer."""
    return float(step * np.exp(np.clip(4 * (rate - wanted), -1.2, 0.5)))


class Chains:
    """They leave a density, raised to the power `heat`, unchanged.

    Three moves take turns. A draw from a mixture fitted to the population jumps anywhere, between
    pieces too. A step along the difference of two members, once straightened, follows a thin or
    curved set. A fresh value for one coordinate frees inputs that are discrete or unconstrained.
    """

    def __init__(self, points: Array, logs: Array, log_density: LogDensity, rng: Rng) -> None:
        self.points, self.logs, self.heat = points, logs, 1.0
        self.log_density, self.rng = log_density, rng
        self.keep(np.arange(len(points)))
        self.calls, self._cycles, self._refreshed = 0, 0, 0.0
        self._step = first_step(points.shape[1])
        self._rates = [1.0, 1.0]  # at which jumps were last accepted: without clusters, and with

    def keep(self, rows: Array) -> None:
        """Start afresh from these rows, in two halves. Copies of a point stay together."""
        self.points, self.logs = self.points[rows], self.logs[rows]
        # A random order that depends on the point alone, so that its copies are side by side.
        order = np.argsort(np.sin(1e6 * self.points @ self.rng.random(self.points.shape[1])))
        self.halves = np.array_split(order, 2)
        self._past = deque[Array](maxlen=max(1, 2 * _REMEMBERED // len(rows)))

    def mix(self, memory: float, most: int) -> None:
        """Make up to `most` cycles, until the correlation with the start is below `memory`."""
        start = self.points.copy()
        whiten = np.linalg.inv(np.linalg.cholesky(covariance(start)))
        for _ in range(most):
            for _ in self.cycle():
                pass
            travelled = np.mean(((self.points - start) @ whiten.T) ** 2) / 2
            if travelled > 1 - memory and (self.points != start).any(1).mean() >= 1 - memory**2:
                break

    def cycle(self) -> Iterator[None]:
        """Make four or five moves, and pause after each."""
        self._past.append(self.points.copy())
        halves, clustered = self.halves, int(self._cycles % 2 or self._rates[1] > self._rates[0])
        # Each half is moved by a mixture fitted to where the other has been.
        seen = [np.vstack([points[half] for points in self._past]) for half in reversed(halves)]
        mixtures = [
            Mixture.fit(one, clusters_for(one) if clustered else 1, self.rng) for one in seen
        ]
        jumps = 3 if self._rates[clustered] > _WORTH_REPEATING else 1
        for _ in range(jumps):
            self._rates[clustered] = self._jump(halves, mixtures)
            yield
        for _ in range(4 - jumps):
            rate = self._stride(halves, mixtures)
            self._step = retuned(self._step, rate, _ACCEPTED)
            yield
        if self._cycles % 3 == 0 or self._refreshed > _ACCEPTED:
            self._refreshed = self._refresh()
            yield
        self._cycles += 1

    def _jump(self, halves: list[Array], mixtures: list[Mixture]) -> float:
        proposed, ratio = np.empty_like(self.points), np.empty(len(self.points))
        for half, mixture in zip(halves, mixtures, strict=True):
            proposed[half] = mixture.draw(len(half), self.rng)
            both = np.vstack([self.points[half], proposed[half]])
            back, forth = mixture.log_density(both).reshape(2, -1)
            ratio[half] = back - forth
        return self._attempt(proposed, ratio)

    def _stride(self, halves: list[Array], mixtures: list[Mixture]) -> float:
        proposed, count, rng = np.empty_like(self.points), len(self.points), self.rng
        lengths = self._step * np.exp(rng.normal(0, 0.7, (count, 1)))
        lengths[rng.random(count) < 0.1] = 1.0
        for half, other, mixture in zip(halves, reversed(halves), mixtures, strict=True):
            straightening = mixture.shapes[-1].straightening
            straight = straightening.straighten(self.points)
            ends = straight[rng.choice(other, (2, len(half)))]
            proposed[half] = straightening.bend(
                straight[half] + lengths[half] * (ends[0] - ends[1])
            )
        return self._attempt(proposed)

    def _refresh(self) -> float:
        """Half the new values are uniform. The rest crowd at the ends, as some priors do."""
        proposed, (count, width), rng = self.points.copy(), self.points.shape, self.rng
        cells = np.arange(count), rng.integers(width, size=count)
        scales = rng.choice([1.0, _CROWDING], count)
        proposed[cells] = expit(rng.logistic(0, scales))
        logits = logit(np.clip([self.points[cells], proposed[cells]], 1e-300, 1 - 1e-16))
        back, forth = _log_logistic(logits / scales) - _log_logistic(logits)
        return self._attempt(proposed, back - forth)

    def _attempt(self, proposed: Array, log_ratio: Array | float = 0.0) -> float:
        """Metropolis and Hastings's rule. It returns the share of the chains that moved."""
        needed = self.logs + (np.log(self.rng.random(len(proposed))) - log_ratio) / self.heat
        logs = self.log_density(proposed, needed)
        moved = logs > needed
        self.points[moved], self.logs[moved] = proposed[moved], logs[moved]
        self.calls += len(proposed)
        return float(moved.mean())


def _log_logistic(values: Array) -> Array:
    return np.asarray(log_expit(values) + log_expit(-values))

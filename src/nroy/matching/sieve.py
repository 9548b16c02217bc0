"""For long sweeps: dropping the points that are far from matching, without the emulators.

A point can pass only if an output's mean m is within some reach r, which the emulator's variance
gives, of the values that the observation allows by itself. A short polynomial p stands in for m,
and a point is dropped if p misses those values by more than a bound on |m - p| + r.

The bound is measured, not proved. It is twice an envelope that holds all over the box, at every
run, and at a uniform sample of the region, which is the one place where a failure would matter.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.emulators.transforms import NONE
from nroy.errors import InputError
from nroy.matching.cut import Cut
from nroy.matching.ordering import best_cutters
from nroy.matching.sweep import fails_alone, sole_limit
from nroy.numerics.polynomials import Polynomial, enveloping, evaluate, fitted
from nroy.problem.domain import Domain

WORTH_MAKING = 2**17
"""So many points cost a few times more to judge than a sieve does to make."""

_WORTH_USING = 2**13  # fewer points at a time are seldom part of a sweep
_SAFETY = 2.0  # the bound, over the envelope that was measured
_PROBES, _TERMS = 4096, 57  # of each polynomial: a constant, and seven rounds of eight terms
_MOST_OBSERVED = 8  # the best cutters, for which polynomials are fitted
_FAR = 10.0  # ranges of the mean and its reach, beyond which an open end may as well be closed
_VAST, _ROUNDING = 1e8, 1e-6  # what single precision can span, and its relative error


@dataclass(frozen=True, eq=False)
class _Guess:
    """A guess at one observation's verdict."""

    row: int
    mean: Polynomial  # from the middle of the allowed values, with the bound as its envelope
    half_width: float  # of the allowed values

    def misses(self, points: Array, rows: Array) -> Array:
        """In units of the bound, so that above 1 a point is ruled out."""
        value, bound = evaluate(self.mean, points, rows)
        np.abs(value, out=value)
        value -= self.half_width
        value /= bound
        return np.asarray(value)


@dataclass(eq=False)
class Sieve:
    """For a cut, at its own cutoffs. It is made once enough points have been asked about."""

    cut: Cut
    landmarks: Array  # the runs, and points of the region
    asked: int = 0

    def serves(self, count: int) -> bool:
        """Whether to use it on so many more points."""
        if count < _WORTH_USING:
            return False
        self.asked += count
        return self.asked >= WORTH_MAKING and bool(self._first)

    @cached_property
    def _box(self) -> Domain:
        return Domain(self.landmarks.shape[1])

    @cached_property
    def _probes(self) -> Array:
        """The first half are uniform. The rest lean to the faces and corners, where errors peak."""
        rng, quarter = np.random.default_rng(0), _PROBES // 4
        uniform, leaning, stretched = np.split(
            self._box.sample(_PROBES, rng), [2 * quarter, -quarter]
        )
        stretched = 0.5 + (stretched - 0.5) * rng.uniform(1, 6, (quarter, 1))
        parts = uniform, np.sin(np.pi / 2 * leaning) ** 2, stretched, self.landmarks
        return np.vstack(parts).clip(0, 1)

    @cached_property
    def _guesses(self) -> list[_Guess]:
        cut = self.cut
        if len(cut.branches) > 1 or cut.within or not cut.tangents:
            return []
        guesses = (_guess(cut, row, self._probes) for row in cut.order[:_MOST_OBSERVED].tolist())
        try:
            return [guess for guess in guesses if guess]
        except InputError:  # a user's function that holds only where the constraints do
            return []

    @cached_property
    def _first(self) -> list[_Guess]:
        """The guesses that every point meets, in turn."""
        uniform = np.arange(_PROBES // 2)
        drops = np.array([guess.misses(self._probes, uniform) > 1 for guess in self._guesses])
        return [self._guesses[place] for place in best_cutters(drops)]

    def _judged(self, points: Array) -> Array:
        return np.asarray(self._box.contains(points) & self.cut.judges(points))

    def near(self, points: Array) -> Array:
        """Whether each point may pass the cut, by the polynomials alone."""
        points = np.require(points, float, ["C", "W"])  # one type, so one compilation
        near = ~self._judged(points)
        rows = np.flatnonzero(~near)
        for guess in self._first:
            rows = rows.take(np.flatnonzero(guess.misses(points, rows) <= 1))
        near[rows] = True
        return near

    def keeps(self, points: Array) -> Array:
        """As `near`, less those that fail the observation which they seem to miss the most."""
        kept = self.near(points)
        rows = np.flatnonzero(kept)
        points = np.require(points.take(rows, axis=0), float, "C")
        judged = np.flatnonzero(self._judged(points))
        worst = np.argmax([guess.misses(points, judged) for guess in self._guesses], axis=0)
        for place, guess in enumerate(self._guesses):
            if len(own := judged[worst == place]):
                kept[rows[own]] = ~fails_alone(self.cut, guess.row, points.take(own, axis=0))
        return kept


def _guess(cut: Cut, row: int, probes: Array) -> _Guess | None:
    """None unless the observation is of one quantity, has a normal error, and can cut alone."""
    columns, limit = cut.target.columns[row], sole_limit(cut, row, 0.0)
    if len(columns) > 1 or row in cut.target.observations.not_normal or np.isinf(limit):
        return None
    if (variance := cut.variance(columns[0])).released:
        return None
    prediction, (low, high, error) = cut.predict(columns[0], probes), _allowed(cut, row, limit)
    if not low < high:
        return None
    mean = prediction.mean
    reach = np.hypot(limit * np.sqrt(variance(prediction, probes)), error) - error
    # An open end moves in, to where no point is dropped by it and single precision still serves.
    far = _FAR * (np.ptp(mean) + reach.max())
    low, high = max(low, min(mean.min(), high) - far), min(high, max(mean.max(), low) + far)
    middle, unit = (low + high) / 2, mean.std()
    if not far + np.abs(mean - middle).max() < _VAST * unit:
        return None
    mean, reach = (mean - middle) / unit, reach / unit
    polynomial = fitted(probes[:_PROBES:2], mean[:_PROBES:2], _TERMS)
    errors = np.abs(mean - evaluate(polynomial, probes, np.arange(len(probes)))[0])
    sizes = _SAFETY * (errors + reach + _ROUNDING * np.abs(mean).max())
    return _Guess(row, enveloping(polynomial, probes, sizes), (high - low) / 2 / unit)


def _allowed(cut: Cut, row: int, limit: float) -> tuple[float, float, float]:
    """The ends, on the emulated scale, of the values that would pass were they known exactly.

    Then the part of that allowance which adds to the emulator's in quadrature.
    """
    transform = cut.transforms[cut.target.columns[row][0]]
    weight, _, _, *variances = cut.target.rows[row]
    error = limit * np.sqrt(min(variances)) / abs(weight) / transform.unit
    low, high = cut.comparer.allowed(row, limit)
    return low, high, error if transform.kind == NONE else 0.0

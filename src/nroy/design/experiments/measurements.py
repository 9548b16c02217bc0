"""What each measurement could show, and which results each point of the region would survive."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from nroy.arrays import Array, Rng
from nroy.design.experiments.discrepancy import Discrepancies
from nroy.design.experiments.emulators import Cutting, Emulated
from nroy.matching.variance import thinned
from nroy.problem.candidates import Candidates
from nroy.problem.distributions import Distribution
from nroy.problem.observations import Observations


@dataclass(frozen=True, eq=False)
class Errors:
    """One source of error on each measurement: its sd in a cut, and its value at each point."""

    sd: Array
    known: Array  # from the observations so far, were the point the truth
    draws: Array  # of the rest

    def varied(self, factors: Array | float, points: slice) -> "Errors":
        draws = self.draws[:, points]
        draws = draws if np.all(factors == 1) else draws * np.reshape(factors, (-1, 1))
        return Errors(self.sd * factors, self.known[:, points], draws)

    def at(self, row: int) -> Array:
        return self.known[row] + self.draws[row]  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Measurements:
    """A row for each measurement, a column for each point. The centres and runs include E[eps]."""

    view: Cutting
    run: Array
    discrepancy: Errors
    error: Errors
    cutoff: float
    not_normal: Mapping[int, tuple[Distribution, float]] = field(default_factory=dict)
    """By row, with the error's sd before any factor."""

    @property
    def points(self) -> int:
        return int(self.run.shape[1])

    def measured(self, row: int, truths: int) -> Array:
        """z = M (f(x*) + eps) + e, with each of the first points as x*."""
        z: Array = self.run[row] + self.discrepancy.at(row) + self.error.at(row)
        return z[:truths]

    def reach(self, row: int) -> tuple[Array, Array]:
        """How far below and above each point's centre z may be, before it is ruled out."""
        if row in self.not_normal:
            return self._skewed_reach(row)
        rounding = 1e-13 * self.view.centre[row]
        fixed = self.discrepancy.sd[row] ** 2 + self.error.sd[row] ** 2 + rounding**2
        below, above = self.view.below[row], self.view.above[row]
        if self.view.bulk is not None:  # the measurement's own error thins the emulator's tails
            bulk = self.view.bulk[row]
            below, above = (thinned(wide, 0.0, bulk, fixed) for wide in (below, above))
        return self.cutoff * np.sqrt(below + fixed), self.cutoff * np.sqrt(above + fixed)

    def _skewed_reach(self, row: int) -> tuple[Array, Array]:
        (law, stated), centre = self.not_normal[row], self.view.centre[row]
        least, most = (
            law.farthest(
                centre,
                np.sqrt(variance[row] + self.discrepancy.sd[row] ** 2),
                side * self.cutoff,
                self.error.sd[row] / stated,
            )
            for side, variance in ((-1, self.view.below), (1, self.view.above))
        )
        return centre - least, most - centre

    def varied(
        self, errors: Array | float, discrepancy: Array | float, points: slice
    ) -> "Measurements":
        """With factors on the sds, and some of the points."""
        return Measurements(
            self.view.at(points),
            self.run[:, points],
            self.discrepancy.varied(discrepancy, points),
            self.error.varied(errors, points),
            self.cutoff,
            self.not_normal,
        )


def measurements(
    candidates: Candidates,
    emulated: Emulated,
    stated: Discrepancies,
    seen: Observations,
    cutoff: float,
    rng: Rng,
) -> tuple[Measurements, Measurements]:
    """With today's emulators, and with exact ones. `seen` bear on the discrepancy."""
    count = emulated.run.shape[1]
    shift, discrepancy = _discrepancy(candidates, stated, seen, emulated, rng)
    by_name = np.argsort(np.argsort(candidates.names))  # so that the rows' order changes nothing
    standard = rng.standard_normal((len(candidates), count))[by_name]
    position = {quantity: row for row, quantity in enumerate(emulated.quantities)}
    sums = [
        (np.array([position[quantity] for quantity, _ in terms]), np.array([w for _, w in terms]))
        for terms in candidates.terms
    ]
    run = np.array([weights @ emulated.run[rows] for rows, weights in sums]) + shift
    now, exact = (
        _combined(view, sums, emulated.correlation, shift)
        for view in (emulated.now, emulated.exact)
    )
    sd, draws = candidates.sd.copy(), standard * candidates.sd[:, None]
    for row, law in candidates.not_normal.items():
        real = run[row] + discrepancy.at(row)
        draws[row] = law.quantile(real, standard[row]) - real
        sd[row] = np.sqrt(law.variance(real).mean()) + 1e-300
    error = Errors(sd, np.broadcast_to(0.0, run.shape), draws)
    not_normal = {row: (law, float(sd[row])) for row, law in candidates.not_normal.items()}
    today = Measurements(now, run, discrepancy, error, cutoff, not_normal)
    return today, replace(today, view=exact)


def _combined(
    view: Cutting, sums: list[tuple[Array, Array]], correlation: Array, shift: Array
) -> Cutting:
    """As in a wave: one output keeps its skew, and a sum takes each term's longer side.

    The variance of a sum is never thinned.
    """
    centre, below, above = np.empty((3, len(sums), view.centre.shape[1]))
    bulk = None if view.bulk is None else np.ones(centre.shape)
    for index, (rows, weights) in enumerate(sums):
        centre[index] = weights @ view.centre[rows] + shift[index]
        if len(rows) == 1:
            sides = weights**2 * view.below[rows[0]], weights**2 * view.above[rows[0]]
            below[index], above[index] = sides if weights[0] > 0 else sides[::-1]
            if bulk is not None and view.bulk is not None:
                bulk[index] = view.bulk[rows[0]]
        else:
            sds = weights[:, None] * np.sqrt(np.maximum(view.below[rows], view.above[rows]))
            variance = np.einsum("ip,ip->p", correlation[np.ix_(rows, rows)] @ sds, sds)
            below[index] = above[index] = np.maximum(variance, 0)
    return Cutting(centre, below, above, bulk)


def _discrepancy(
    candidates: Candidates, stated: Discrepancies, seen: Observations, emulated: Emulated, rng: Rng
) -> tuple[Array, Errors]:
    """M E[eps], and the rest. Rows that measure the same thing share their own discrepancy too."""
    stated = stated.only(sorted({*candidates.outputs, *seen.outputs}))
    revealed, hidden = stated.draw(seen, emulated, rng)
    count = hidden.shape[1]
    own = {terms: rng.standard_normal(count) for terms in sorted(set(candidates.terms))}

    position = {name: row for row, name in enumerate(stated.outputs)}
    shift, variance = np.empty((2, len(candidates)))
    means, draws = np.empty((2, len(candidates), count))
    for row, (terms, sd) in enumerate(zip(candidates.terms, candidates.discrepancy, strict=True)):
        rows = np.array([position[quantity.output] for quantity, _ in terms])
        weights = np.array([weight for _, weight in terms])
        shift[row] = weights @ stated.mean[rows]
        variance[row] = max(weights @ stated.covariance[np.ix_(rows, rows)] @ weights, 0) + sd**2
        means[row] = weights @ revealed[rows]
        draws[row] = weights @ hidden[rows] + sd * own[terms]
    return shift[:, None], Errors(np.sqrt(variance), means, draws)

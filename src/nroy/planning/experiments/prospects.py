"""What each measurement could show, and which results each point of the region would survive."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array, Rng
from nroy.planning.experiments.emulators import Emulated, View, normal_draws
from nroy.problem.candidates import Candidates
from nroy.problem.discrepancy import Component


@dataclass(frozen=True, eq=False)
class Errors:
    """One source of error on each measurement, and a draw of it at each point."""

    sd: Array
    draws: Array

    def varied(self, factors: Array | float, points: slice) -> "Errors":
        return Errors(self.sd * factors, self.draws[:, points] * np.reshape(factors, (-1, 1)))


@dataclass(frozen=True, eq=False)
class Prospects:
    """A row for each measurement, a column for each point. The centres and runs include E[eps]."""

    view: View
    run: Array
    discrepancy: Errors
    error: Errors
    cutoff: float

    @property
    def points(self) -> int:
        return int(self.run.shape[1])

    def measured(self, row: int, truths: int) -> Array:
        """z = M (f(x*) + eps) + e, with each of the first points as x*."""
        z: Array = self.run[row] + self.discrepancy.draws[row] + self.error.draws[row]
        return z[:truths]

    def reach(self, row: int) -> tuple[Array, Array]:
        """How far below and above each point's centre z may be, before it is ruled out."""
        rounding = 1e-13 * self.view.centre[row]
        fixed = self.discrepancy.sd[row] ** 2 + self.error.sd[row] ** 2 + rounding**2
        below, above = self.view.below[row], self.view.above[row]
        return self.cutoff * np.sqrt(below + fixed), self.cutoff * np.sqrt(above + fixed)

    def varied(
        self, errors: Array | float, discrepancy: Array | float, points: slice
    ) -> "Prospects":
        """With factors on the sds, and some of the points."""
        view = self.view
        return Prospects(
            View(view.centre[:, points], view.below[:, points], view.above[:, points]),
            self.run[:, points],
            self.discrepancy.varied(discrepancy, points),
            self.error.varied(errors, points),
            self.cutoff,
        )


def prospects(
    candidates: Candidates,
    emulated: Emulated,
    components: Sequence[Component],
    outputs: Sequence[str],
    cutoff: float,
    rng: Rng,
) -> tuple[Prospects, Prospects]:
    """With today's emulators, and with exact ones. `components` are over `outputs`."""
    count = emulated.run.shape[1]
    shift, discrepancy = _discrepancy(candidates, components, outputs, count, rng)
    standard = rng.standard_normal((len(candidates), count))[
        np.argsort(np.argsort(candidates.names))
    ]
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
    error = Errors(candidates.sd, standard * candidates.sd[:, None])
    today = Prospects(now, run, discrepancy, error, cutoff)
    return today, replace(today, view=exact)


def _combined(
    view: View, sums: list[tuple[Array, Array]], correlation: Array, shift: Array
) -> View:
    """As in a wave: one output keeps its skew, and a sum takes each term's longer side."""
    centre, below, above = np.empty((3, len(sums), view.centre.shape[1]))
    for index, (rows, weights) in enumerate(sums):
        centre[index] = weights @ view.centre[rows] + shift[index]
        if len(rows) == 1:
            sides = weights**2 * view.below[rows[0]], weights**2 * view.above[rows[0]]
            below[index], above[index] = sides if weights[0] > 0 else sides[::-1]
        else:
            sds = weights[:, None] * np.sqrt(np.maximum(view.below[rows], view.above[rows]))
            variance = np.einsum("ip,ip->p", correlation[np.ix_(rows, rows)] @ sds, sds)
            below[index] = above[index] = np.maximum(variance, 0)
    return View(centre, below, above)


def _discrepancy(
    candidates: Candidates,
    components: Sequence[Component],
    outputs: Sequence[str],
    count: int,
    rng: Rng,
) -> tuple[Array, Errors]:
    """M E[eps], and the rest. Repeating a measurement does not average its discrepancy away."""
    position = {name: row for row, name in enumerate(outputs)}
    used = np.array([position[name] for name in candidates.outputs])
    mean, covariance = np.zeros(len(used)), np.zeros((len(used), len(used)))
    for component in components:
        mean += component.mean[used]
        covariance += component.covariance[np.ix_(used, used)]
    shared = normal_draws(covariance, count, rng)
    own = {terms: rng.standard_normal(count) for terms in sorted(set(candidates.terms))}

    column = {name: index for index, name in enumerate(candidates.outputs)}
    shift, variance = np.empty((2, len(candidates)))
    draws = np.empty((len(candidates), count))
    for row, (terms, sd) in enumerate(zip(candidates.terms, candidates.discrepancy, strict=True)):
        rows = np.array([column[quantity.output] for quantity, _ in terms])
        weights = np.array([weight for _, weight in terms])
        shift[row] = weights @ mean[rows]
        variance[row] = max(weights @ covariance[np.ix_(rows, rows)] @ weights, 0) + sd**2
        draws[row] = weights @ shared[rows] + sd * own[terms]
    return shift[:, None], Errors(np.sqrt(variance), draws)

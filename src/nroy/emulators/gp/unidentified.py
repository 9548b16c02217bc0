"""The variance of what a design cannot identify.

On three steps of an input every output looks quadratic, and along the axes every output looks
additive. A fit then finds no residual, and is sure of itself between the runs. So we keep a prior
for the terms that such runs cannot show,

    h(x) = sum_t c_t sd_t g_t(x),    c_t independent with mean 0 and variance 1,

where each g_t is a product of Legendre polynomials. The emulator answers for the main effects that
the steps fix, so these have a flat prior here. What is left of Var[h], given h at the runs, is
added to the emulator's variance.
"""

from dataclasses import dataclass
from itertools import combinations, product
from math import prod

import numpy as np
from numpy.polynomial.legendre import legder, legvander

from nroy.arrays import Array
from nroy.emulators.gp.planes import Planes
from nroy.emulators.gp.structure import Structure

_DECAY = 0.5  # of the coefficients with each degree, as for a pole an eighth of the range away
_BEFORE_LAST = 0.3  # its weight beside the last coefficient, which symmetry alone may remove
_FURTHER = 7  # degrees beyond the last that is fixed, after which little variance is left
_HIGHEST_FIXED = 7  # degree, since a higher one through even steps is ill-conditioned
_WIDTH = _HIGHEST_FIXED + _FURTHER + 1
# Shares of the output's variance that the runs may give no sign of.
_PAIRS, _TRIPLES, _CURVATURE = 0.5, 0.1, 0.15
_RARER = 0.05  # the factor on the last of those with each further step
_COARSE = 0.2  # the share of the runs in one plane, from which an input's products may be hidden
_LEAST_MAIN = 0.1  # of the runs' variance, which stands for the output's if main effects are less
_HIGHEST_PRODUCT, _MOST_IN_TRIPLES, _MOST_TERMS = 5, 8, 1000  # so that predictions stay quick
_UNSEEN = 1e-5  # a relative size, below which the runs show nothing but rounding error
_DOUBT = 3.0  # on the interaction that the runs show: a handful may well show a third of it
_RIDGE = 0.01  # so that a product which the runs barely show gets no large coefficient
_FURTHEST = 3.0  # a polynomial's value beyond the runs, as a multiple of its largest among them
_BLOCK = 2048  # points at a time

Term = tuple[int, ...]
"""Up to three factors, each of them column * _WIDTH + degree."""


@dataclass(frozen=True, eq=False)
class Unidentified:
    """The prior of h, in scaled units. Terms are rows of three factors, of which 0 is 1."""

    middle: Array
    half_range: Array
    fixed: Array  # the terms that the emulator answers for
    terms: Array
    sds: Array

    def values(self, x: Array) -> tuple[Array, Array]:
        """The fixed terms, and the others times their sds, with a row for each point."""
        table = _polynomials(x, self.middle, self.half_range)
        return _products(table, self.fixed), _products(table, self.terms) * self.sds

    def given(self, runs: Array) -> "Remainder":
        aliases, left = _regressed(*self.values(runs))
        _, sizes, directions = np.linalg.svd(left, full_matrices=False)
        return Remainder(self, aliases, directions[sizes > _UNSEEN * self.sds.max()].T)


@dataclass(frozen=True, eq=False)
class Remainder:
    """h, given its values at some runs."""

    prior: Unidentified
    aliases: Array  # the fixed terms for which the runs take each of the others
    seen: Array  # an orthonormal basis for the combinations of coefficients that the runs show

    def loadings(self, x: Array) -> Array:
        """L, with a row for each point, such that the covariance is L L^T."""
        fixed, terms = self.prior.values(x)
        terms -= fixed @ self.aliases
        return np.asarray(terms - terms @ self.seen @ self.seen.T)

    def variance(self, x: Array) -> Array:
        blocks = np.array_split(x, len(x) // _BLOCK + 1)
        return np.concatenate([(self.loadings(block) ** 2).sum(axis=1) for block in blocks])

    def slopes(self, x: Array) -> Array:
        """Of `variance`, with a column for each of x's."""
        prior, loadings = self.prior, self.loadings(x)
        table = _polynomials(x, prior.middle, prior.half_range)
        pulls = np.zeros(table.shape[::-1])  # on each factor
        for terms, weights in (
            (prior.terms, loadings * prior.sds),
            (prior.fixed, -loadings @ self.aliases.T),
        ):
            for own, one, other in (np.roll(terms.T, k, axis=0) for k in range(3)):
                np.add.at(pulls, own, (weights * table[:, one] * table[:, other]).T)
        t = (x[:, : len(prior.middle)] - prior.middle) / prior.half_range
        rises = (
            legvander(t, _WIDTH - 2) @ legder(np.eye(_WIDTH)) * np.sqrt(2 * np.arange(_WIDTH) + 1)
        )
        rises *= np.abs(legvander(t, _WIDTH - 1)) < _FURTHEST
        slopes = 2 * (rises * pulls.T.reshape(rises.shape)).sum(axis=2) / prior.half_range
        return np.pad(slopes, ((0, 0), (0, x.shape[1] - t.shape[1])))


def unidentified(x: Array, y: Array, planes: Planes, structure: Structure) -> Unidentified:
    """The prior, with sizes taken from the runs. It respects any stated `interactions`."""
    x = x[:, : len(structure.inputs)]
    pairs = {(a, b) for a, b, _, _ in structure.pairs(structure.active) if a != b}
    middle, half_range = (x.max(axis=0) + x.min(axis=0)) / 2, np.ptp(x, axis=0) / 2
    varied = np.flatnonzero(half_range).tolist()
    half_range[half_range == 0] = 1.0
    table = _polynomials(x, middle, half_range)
    degrees = {c: min(max(planes.steps(x, c) - 1, 1), _HIGHEST_FIXED) for c in planes.ranks}

    main = {c: _series(c, range(1, degrees.get(c, 1) + 1)) for c in sorted({*varied, *degrees})}
    fixed = [(), *(term for series in main.values() for term in series)]
    crossed = {
        (c, other): _series(c, range(1, degrees[c] + 1), other)
        for c, other in product(degrees, varied)
        if (c, other) in pairs or (other, c) in pairs
    }
    sizes = _coefficient_sizes(table, y, fixed, [t for one in crossed.values() for t in one])
    effects = {c: sum(sizes[term] ** 2 for term in series) for c, series in main.items()}
    total = max(sum(effects.values()), _LEAST_MAIN * float(y.var()), 1e-12)
    # Half of the weight is even, since an input may matter only away from the runs.
    weights = {c: (effect / total + 1 / len(main)) / 2 for c, effect in effects.items()}

    coarse = {c: weights[c] for c in degrees if planes.largest_share(c) >= _COARSE}
    variances = {t: total * share for t, share in _interactions(coarse, degrees, pairs).items()}
    widening = _widening(table, y, fixed, variances)
    variances = {term: widening * variance for term, variance in variances.items()}
    for c, degree in degrees.items():
        further = range(degree + 1, degree + 1 + _FURTHER)
        least = _CURVATURE * total * weights[c] * _RARER ** (degree - 1)
        continued = _continued([sizes[term] for term in main[c]], least)
        variances |= zip(_series(c, further), continued, strict=True)
        for other in (other for other in varied if (c, other) in crossed):
            continued = _continued([sizes[term] for term in crossed[c, other]])
            variances |= zip(_series(c, further, other), continued, strict=True)

    kept = sorted(variances, key=lambda term: -variances[term])[:_MOST_TERMS]
    kept = [term for term in kept if variances[term] > _UNSEEN**2 * variances[kept[0]]]
    sds = np.sqrt([variances[term] for term in kept])
    return Unidentified(middle, half_range, _rows(fixed), _rows(kept), sds)


def _interactions(
    weights: dict[int, float], degrees: dict[int, int], pairs: set[tuple[int, int]]
) -> dict[Term, float]:
    """The products that a full grid would fix, each with its share of the output's variance."""
    leading = sorted(sorted(weights, key=lambda c: -weights[c])[:_MOST_IN_TRIPLES])
    shares: dict[Term, float] = {}
    for columns, order, share in ((sorted(weights), 2, _PAIRS), (leading, 3, _TRIPLES)):
        found = {
            tuple(c * _WIDTH + k for c, k in zip(group, powers, strict=True)): prod(
                weights[c] * _DECAY ** (2 * k) for c, k in zip(group, powers, strict=True)
            )
            for group in combinations(columns, order)
            if pairs.issuperset(combinations(group, 2))
            for powers in product(*(range(1, degrees[c] + 1) for c in group))
            if sum(powers) <= _HIGHEST_PRODUCT
        }
        total = sum(found.values())
        shares |= {term: share * size / total for term, size in found.items()}
    return shares


def _widening(table: Array, y: Array, fixed: list[Term], variances: dict[Term, float]) -> float:
    """The factor by which the runs show more interaction than these variances expect, if any."""
    terms = _products(table, _rows(list(variances))) * np.sqrt(list(variances.values()))
    squares = _regressed(_products(table, _rows(fixed)), np.column_stack([terms, y]))[1] ** 2
    expected = float(squares[:, :-1].sum())
    return max(1.0, _DOUBT * float(squares[:, -1].sum()) / expected) if expected > _UNSEEN else 1.0


def _regressed(basis: Array, values: Array) -> tuple[Array, Array]:
    """The least-squares coefficients, and what they leave."""
    coefficients = np.linalg.lstsq(basis, values, rcond=_UNSEEN)[0]
    return coefficients, values - basis @ coefficients


def _series(column: int, degrees: range, other: int | None = None) -> list[Term]:
    """Polynomials in one column, times the `other` column if there is one."""
    factor = () if other is None else (other * _WIDTH + 1,)
    return [tuple(sorted((column * _WIDTH + degree, *factor))) for degree in degrees]


def _continued(sizes: list[float], least: float = 0.0) -> Array:
    """The variances of a series' next coefficients."""
    last = max(sizes[-1], _BEFORE_LAST * sizes[-2] if len(sizes) > 1 else 0.0)
    return np.asarray(max((_DECAY * last) ** 2, least) * _DECAY ** (2.0 * np.arange(_FURTHER)))


def _coefficient_sizes(
    table: Array, y: Array, main: list[Term], crossed: list[Term]
) -> dict[Term, float]:
    """By least squares, in which the main effects take whatever they share with the others."""
    crossed = list(dict.fromkeys(crossed))
    first, second = _products(table, _rows(main)), _products(table, _rows(crossed))
    aliases, left = _regressed(first, np.column_stack([second, y]))
    gram = left[:, :-1] @ left[:, :-1].T + _RIDGE * len(y) * np.eye(len(y))
    found = np.append(aliases[:, -1], np.linalg.solve(gram, left[:, -1]) @ left[:, :-1])
    return dict(zip([*main, *crossed], np.abs(found).tolist(), strict=True))


def _rows(terms: list[Term]) -> Array:
    return np.array([(*term, 0, 0, 0)[:3] for term in terms], int).reshape(-1, 3)


def _polynomials(x: Array, middle: Array, half_range: Array) -> Array:
    """Every factor at each point, with variance 1 over the runs' range."""
    values = legvander((x[:, : len(middle)] - middle) / half_range, _WIDTH - 1)
    values = values.clip(-_FURTHEST, _FURTHEST) * np.sqrt(2 * np.arange(_WIDTH) + 1)
    return np.asarray(values.reshape(len(x), len(middle) * _WIDTH))


def _products(table: Array, terms: Array) -> Array:
    return np.asarray(table[:, terms[:, 0]] * table[:, terms[:, 1]] * table[:, terms[:, 2]])

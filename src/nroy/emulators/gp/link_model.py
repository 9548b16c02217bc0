"""The covariance of the change between two levels.

The change is a shared offset and scale, c0 + c1 E[f_below]; a change a beta + b in each polynomial
coefficient; and a correlated residual du. It may also be a nonlinear function of E[f_below].
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.correlations import ANOVA, GAUSSIAN, MATERN, ROUGH, Correlation
from nroy.emulators.gp.hyperparameters import ZERO, Model, Product
from nroy.emulators.gp.judgements import Link
from nroy.emulators.gp.kernel import BELOW, ONE, as_features
from nroy.emulators.gp.link_priors import LinkPriors, LowerLink
from nroy.emulators.gp.noise import Noise
from nroy.emulators.gp.runs import Runs
from nroy.emulators.gp.stage import Stage
from nroy.emulators.gp.structure import MOST_INTERACTING, Structure

_INTERACTING = 1e3  # the odds of the mean below, in a nonlinear link
_ENOUGH_FOR_NEW = 6  # runs, to show how much a new input does
_UNSHOWN = 8.0  # with which a new input's linear term has a quarter of the variance
# A change's precision is the geometric mean of the usual one and the cheapest level's, which counts
# as no less than the least. An input that the cheapest level lacks has the usual one.
_USUAL_PRECISION, _LEAST_PRECISION = 0.22, 0.02
_Terms: TypeAlias = list[tuple[tuple[int, int], Product]]


@dataclass(frozen=True, eq=False)
class Below:
    """What the level below says at this level's runs."""

    stage: Stage
    mean: Array
    covariance: Array
    inactive: Array
    stochastic: Array
    terms: Array
    second_moments: Array
    variance_ratio: float  # of this level's output to that of the level below


@dataclass(frozen=True, eq=False)
class Step:
    """All that is known of a level before it is fitted."""

    runs: Runs
    link: Link
    shrink: float  # the factor on stochastic variance that the levels' sizes imply
    structure: Structure
    lower_link: LowerLink
    new: tuple[int, ...] = ()  # the inputs that no level below has


def kept_nugget(scale: float) -> float:
    """The share of the nugget below that this level inherits: none, if that level is useless."""
    return max(scale**2, 1e-12)


def inherit(below: Stage, runs: Runs, stochastic: Noise) -> Below:
    sites, mean = below.locate(runs.x)
    covariance = below.adjusted_covariance(sites) * below.inflation
    covariance += np.diag(1e-11 * sites.variance())
    inactive = below.inactive.at(runs.x, mean)
    ratio = 1.0
    if len(runs) >= 3:
        noise = covariance.diagonal() + inactive + below.stochastic.at(runs.x, mean)
        raw = max(runs.y.var() / (mean.var() + noise.mean()), 1e-12)
        ratio = raw ** ((len(runs) - 2) / len(runs))
    terms = below.cheapest.kernel.terms
    expected, variance = below.coefficient_moments(terms)
    guide = mean + (np.mean(runs.y - mean) if len(runs) else 0.0)
    return Below(
        below,
        mean,
        covariance,
        inactive,
        stochastic.at(runs.x, guide),
        terms,
        expected**2 + variance,
        ratio,
    )


def link_model(below: Below, step: Step, scale: float, nonlinear: bool) -> tuple[Model, LinkPriors]:
    """`scale` is the slope on the level below, by which that level's variance is inherited."""
    runs, link = step.runs, step.link
    named = LinkPriors(LowerLink() if any(link.stated) else step.lower_link)
    ratio = below.variance_ratio
    change = named.stated("change", 1.0, 1e-3) if all(link.stated) else named.add("change", ratio)
    revision, nugget = named.add("revision"), named.add("nugget", ratio)
    # An input may matter only at this level, so each keeps a relevance and a length of its own.
    of_input = {i: named.add("relevance", of=i) for i in step.structure.active}
    relevance = {column: of_input[i] for column, i in step.structure.columns()}
    terms = _shared_terms(below, step, named, change)
    terms += _coefficient_terms(below, link, named, change, relevance)
    terms += _new_terms(below, step, named)
    precisions = _precisions(below, step, named)
    residual: Product
    if link.gamma is None:
        residual = (1.0, [change, named.add("residual")])
    else:
        residual = (link.gamma * below.stage.expansion.residual_variance, ())
    if nonlinear:
        precisions[BELOW] = (1.0, [named.add("precision below")])
        terms.append(((BELOW, BELOW), (4.0, [change, named.add("bend")])))
        twist = named.add("twist")
        terms += [((c, BELOW), (4.0, [change, twist, own])) for c, own in relevance.items()]

    stochastic = runs.noise_of_means(below.stochastic)
    known = stochastic if runs.shows_noise else np.zeros(len(runs))
    revisable = below.inactive * kept_nugget(scale) + stochastic - known
    priors, (correlation, odds) = named.priors, _family(below, step)
    model = Model(
        priors,
        np.array([term for term, _ in terms]),
        priors.products([variance for _, variance in terms]),
        priors.products(precisions),
        priors.products([residual]),
        correlation,
        as_features(runs.x, below.mean),
        runs.y - below.mean,
        known,
        (
            priors.products([(variance, [revision]) for variance in revisable]),
            priors.products([(1.0, [nugget])] * len(runs)),
        ),
        below.covariance * scale**2,
        priors.products(odds) if odds else None,
    )
    return model, named


def _family(below: Below, step: Step) -> tuple[Correlation, list[Product]]:
    """The cheapest level's correlation, and any odds. A change is seldom as rough or as intricate.

    Stated sizes are relative to that level's residual, so with them its odds stay.
    """
    kernel, link = below.stage.cheapest.kernel, step.link
    if kernel.correlation == ANOVA and (link.length is not None or link.gamma is not None):
        return ANOVA, [(odds, ()) for odds in (*kernel.odds[:BELOW], _INTERACTING, 0.0)]
    simpler = {ROUGH: MATERN, ANOVA: GAUSSIAN}.get(kernel.correlation, kernel.correlation)
    return step.structure.judgements.correlation or simpler, []


def _shared_terms(below: Below, step: Step, named: LinkPriors, change: int) -> _Terms:
    """The offset and the scale. A fully stated link has them only once runs can show them."""
    runs, link = step.runs, step.link
    if not all(link.stated):
        offset, scale = named.add("offset"), named.add("scale", max(1 / below.variance_ratio, 1.0))
    elif len(runs):
        offset = named.stated("offset", (link.b_sd or 0.0) ** 2, 2.0)
        scale = named.stated("scale", (link.a_sd or 0.0) ** 2, 2.0)
    else:
        return []
    # However far apart the levels lie, that alone says little of the rest of the change.
    guided = len(runs) < 3 and (all(link.stated) or step.lower_link.runs)
    apart = float(np.mean(runs.y - below.mean)) ** 2 if len(runs) and not guided else 0.0
    return [
        ((ONE, ONE), (1.0, [change, offset])),
        ((ONE, ONE), (apart, ())),
        ((BELOW, ONE), (4.0, [change, scale])),
    ]


def _coefficient_terms(
    below: Below, link: Link, named: LinkPriors, change: int, relevance: dict[int, int]
) -> _Terms:
    a: Product = (1.0, [change, named.add("a")]) if link.a_sd is None else (link.a_sd**2, ())
    pairs = [(int(first), int(second)) for first, second in below.terms]
    terms: _Terms = [
        (pair, (a[0] * moment, a[1]))
        for pair, moment in zip(pairs, below.second_moments, strict=True)
    ]
    # The cheapest level has no term in an input that came in above it.
    pairs += [(column, ONE) for column in relevance if (column, ONE) not in pairs]
    if link.b_sd is not None:
        return [*terms, *((pair, (link.b_sd**2, ())) for pair in pairs)]
    b, curvature = named.add("b"), named.add("curvature")
    for pair in pairs:
        shares = [relevance[column] for column in pair if column in relevance]
        if pair[0] != ONE:
            terms.append((pair, (1.0, [change, b, *shares, *[curvature] * (len(shares) // 2)])))
    return terms


def _new_terms(below: Below, step: Step, named: LinkPriors) -> _Terms:
    """An input that no level below has is no small change, so it has a first level's polynomial.

    It may also scale what the level below gives.
    """
    structure = step.structure
    if not (new := [i for i in structure.active if i in step.new]):
        return []
    size, curvature = below.variance_ratio, named.add("new curvature")
    if 0 < len(step.runs) < _ENOUGH_FOR_NEW:  # so any surprise may be its doing
        size = _UNSHOWN * max(size, float(np.mean((step.runs.y - below.mean) ** 2)))
    relevance = {i: named.add("new relevance", of=i) for i in new}
    relevance |= {i: named.add("new interaction", of=i) for i in structure.active if i not in new}
    twist, terms = named.add("new interaction", of=-1), _Terms()
    for column, i in structure.columns():
        if i in new:
            terms.append(((column, ONE), (size, [relevance[i]])))
            terms.append(((column, BELOW), (4 * size, [twist, relevance[i]])))
    for a, b, i, k in structure.pairs([*new, *structure.active][:MOST_INTERACTING]):
        if i in new or k in new:
            shares = [curvature, relevance[i], relevance[k]]
            terms.append(((a, b), (size * (1.0 if a == b else 2.0), shares)))
    return terms


def _precisions(below: Below, step: Step, named: LinkPriors) -> list[Product]:
    link, structure = step.link, step.structure
    cheapest = below.stage.expansion.stretches[0] ** 2
    precisions = [ZERO] * len(cheapest)
    roughness = named.add("roughness")
    own = {i: named.add("precision", of=i) for i in structure.active}
    for column, i in structure.columns():
        precision = _USUAL_PRECISION if i in step.new else float(cheapest[column])
        if link.length is not None or link.gamma is not None:
            precisions[column] = (precision / (link.length or 1.0) ** 2, ())
        elif structure.stated_precision(column) is not None:
            precisions[column] = (precision, ())
        else:
            mean = np.sqrt(_USUAL_PRECISION * max(precision, _LEAST_PRECISION))
            precisions[column] = (mean, [roughness, own[i]])
    return precisions

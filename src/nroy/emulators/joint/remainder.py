"""What the emulated components leave at each point: an offset for each level, and a variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.judgements import Link
from nroy.emulators.joint.basis import mean_of

_FEWEST_FOR_A_SLOPE = 15
_SLOPE_SD = 0.7  # of the log variance, for each sd of the value
_INHERITED_RUNS = 3.0  # what the level below counts for, in judging a level's variance
_VARYING_STEP = 0.5  # the share of a step between levels that may change with the inputs


@dataclass(frozen=True, eq=False)
class Scatter:
    """variance exp(slope (value - middle)) at each point, within the values that runs have had."""

    variance: Array
    slope: Array
    middle: Array
    lowest: Array
    highest: Array

    @classmethod
    def flat(cls, variance: Array) -> Self:
        zero = np.zeros(len(variance))
        return cls(variance, zero, zero, zero, zero)

    @classmethod
    def of(cls, squares: Array, values: Array) -> Self:
        """By gamma regression of the squares on the values, a column at a time."""
        level = mean_of(squares, empty=0.0)
        if len(values) < _FEWEST_FOR_A_SLOPE:
            return cls.flat(level)
        known = np.isfinite(squares) & np.isfinite(values)
        values = np.where(known, values, np.nan)
        middle = mean_of(values, empty=0.0)
        sd = np.sqrt(mean_of((values - middle) ** 2, empty=0.0)) + 1e-150
        t = np.clip(np.nan_to_num((values - middle) / sd), -3, 3)
        shares = np.where(known, squares / (level + 1e-300), 0.0)
        count, slope, height = np.maximum(known.sum(axis=0), 1), np.zeros(len(sd)), level
        for _ in range(5):
            ratios = shares * np.exp(-slope * t)
            height = ratios.sum(axis=0) / count + 1e-300
            pull = np.einsum("ij,ij->j", ratios, t) / height - t.sum(axis=0)
            step = (pull / 2 - slope / _SLOPE_SD**2) / (count / 2 + _SLOPE_SD**-2)
            slope += np.clip(0.7 * step, -0.5, 0.5)
        height = (shares * np.exp(-slope * t)).sum(axis=0) / count
        ends = middle + sd * t.min(axis=0), middle + sd * t.max(axis=0)
        return cls(level * height, slope / sd, middle, *ends)

    def at(self, values: Array, points: Array | slice) -> Array:
        held = np.clip(values, self.lowest[points], self.highest[points]) - self.middle[points]
        return np.asarray(self.variance[points] * np.exp(self.slope[points] * held))

    def slopes(self, values: Array, point: int) -> Array:
        """Of one point's variance, in its value."""
        free = (values > self.lowest[point]) & (values < self.highest[point])
        return np.asarray(self.at(values, slice(point, point + 1)) * self.slope[point] * free)

    def moved(self, step: Array, factor: Array | float) -> Self:
        """For values that are higher by `step`, and with `factor` times the variance."""
        ends = {name: getattr(self, name) + step for name in ("middle", "lowest", "highest")}
        return replace(self, variance=self.variance * factor, **ends)


@dataclass(frozen=True, eq=False)
class Leftovers:
    """One level's runs, less their components."""

    residuals: Array  # about the level's own offset, as for a run that the basis has not seen
    noise: Array | None  # the part of their variance that the stated errors account for
    offset: Array
    centre: Array  # of the values themselves
    fitted: Array  # NaN where the value is missing
    stated: Array | None


@dataclass(frozen=True, eq=False)
class Remainder:
    """At one level."""

    offset: Array
    doubt: Array  # the variance of the offset
    step: Array  # the expected square of the offset's change from the level below
    centre: Array
    scatter: Scatter  # about the offset, beyond any stated noise
    stated: Scatter | None
    inflation: Array  # on all of a point's variance, from cross-validation

    @classmethod
    def measured(cls, runs: Leftovers, below: Self | None, scale: Array, shrink: float) -> Self:
        """`scale` is each point's noise sd, and `shrink` the factor that sizes put on noise."""
        counts = np.isfinite(runs.fitted).sum(axis=0)
        stated = None if runs.stated is None else Scatter.of(runs.stated, runs.fitted)
        if stated and below and below.stated:
            inherited = below.stated.variance * shrink
            stated = replace(stated, variance=np.where(counts > 0, stated.variance, inherited))
        step = runs.offset - below.offset if below else np.zeros(len(scale))
        scatter = _scatter(runs, below, np.where(counts > 0, step, 0.0), scale)
        noise = 0 * runs.fitted + (0.0 if runs.noise is None else runs.noise)
        doubt = 1 / np.maximum(np.nansum(1 / (noise + scatter.variance + 1e-300), axis=0), 1e-100)
        offset, ones = runs.offset, np.ones(len(scale))
        if below is None:
            return cls(offset, np.where(counts, doubt, 0), step, runs.centre, scatter, stated, ones)
        # The points share what they show of the size of the step, but none is held to less than
        # its own. What is known of the level below counts only as far as the step is small.
        seen = counts > 0
        errors = np.where(seen, doubt, 0.0) + below.doubt
        typical, blur = (np.mean((part / scale**2)[seen]) for part in (step**2, errors))
        prior = np.maximum(max(typical - blur, blur / 2) * scale**2, seen * (step**2 - errors))
        share = (prior + below.doubt) / (prior + below.doubt + doubt)
        offset = below.offset + share * step
        return cls(offset, share * doubt, prior, runs.centre, scatter, stated, ones)

    def unrun(self, link: Link, shrink: float) -> Self:
        """The level above, which has no runs: by its stated link, or else by the step below."""
        step = self.step + self.doubt
        if all(link.stated):
            shares = (link.a_sd or 0.0) ** 2 + (link.b_sd or 0.0) ** 2 + (link.gamma or 0.0)
            step = shares * self.scatter.variance
        stated = self.stated and self.stated.moved(np.zeros(len(step)), shrink)
        return replace(self, doubt=self.doubt + step, step=step, stated=stated)


def _scatter(runs: Leftovers, below: Remainder | None, step: Array, scale: Array) -> Scatter:
    """Where stated noise could hide some of it, half a standard error is added."""
    squares, counts = runs.residuals**2, np.isfinite(runs.residuals).sum(axis=0)
    degrees = np.maximum(counts - 1, 0)
    if runs.noise is None or runs.stated is None:
        shape = Scatter.of(squares, runs.fitted)
        own, weight = shape.variance, degrees.astype(float)
    else:
        shape, excess = Scatter.flat(np.zeros(len(scale))), squares - runs.noise
        floor = np.maximum(mean_of(excess, empty=0.0), 0.05 * mean_of(runs.stated, empty=0.0))
        weights = np.nan_to_num(0 * excess + ((runs.stated + floor) / scale**2 + 1e-12) ** -2)
        weight = weights.sum(axis=0) * degrees / (degrees + 1)
        own = np.maximum(mean_of(excess, weights, 0.0), 0.0)
        own += mean_of(runs.noise + floor, weights, 0.0) * np.sqrt(0.5 / np.maximum(degrees, 1))
    if below is None:
        return replace(shape, variance=own)
    prior, trust = below.scatter.variance + (_VARYING_STEP * step) ** 2, _INHERITED_RUNS
    if runs.stated is not None:
        lower = prior + (below.stated.variance if below.stated else 0.0)
        trust /= (lower / scale**2 + 1e-12) ** 2
    if len(squares) < _FEWEST_FOR_A_SLOPE:
        shape = below.scatter.moved(runs.centre - below.centre, 1.0)
    return replace(shape, variance=(weight * own + trust * prior) / (weight + trust))


def remainders(
    leftovers: dict[int, Leftovers], links: Sequence[Link], scale: Array
) -> dict[int, Remainder]:
    """For every level from the cheapest that has runs."""
    found: dict[int, Remainder] = {}
    for level in range(min(leftovers), len(links)):
        below, shrink = found.get(level - 1), links[level].shrink_from(links[level - 1])
        if level in leftovers:
            found[level] = Remainder.measured(leftovers[level], below, scale, shrink)
        elif below:
            found[level] = below.unrun(links[level], shrink)
    return found

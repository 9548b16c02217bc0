"""The likelihood and the region one point at a time, in compiled code, for a user's own sampler.

It serves where each observation is of one output, with a normal error, in one regime. It is used
only after it has matched the usual path at some points of the study in hand.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nroy.arrays import Array
from nroy.emulators.bank import KNOWN, Bank, DeclinedError, predict
from nroy.emulators.protocol import GroupEmulator
from nroy.inference.beliefs import Beliefs
from nroy.inference.density import Density
from nroy.inference.likelihood import log_joint
from nroy.inference.system import System
from nroy.matching.cut import Cut
from nroy.matching.direct import compared
from nroy.matching.history import History
from nroy.matching.prediction import Moments
from nroy.matching.target import Target
from nroy.matching.variance import thinned
from nroy.numerics.compiling import compiled
from nroy.numerics.packing import Packed, Packer, matrix, vector

_CHECKED = 16
_TYPICAL, _WORST = 1e-4, 1e-2  # relative gaps, since a variance near 0 is mostly rounding error
_MOST_OBSERVED = 400  # beyond which the factorisation takes the time, and not the interpreter
_LOG_ROOT_2PI = np.log(2 * np.pi) / 2
_thinned = compiled(thinned)


@dataclass(frozen=True, eq=False)
class Pointwise:
    history: History
    system: System
    packed: Packed
    plan: Array  # the place of the likelihood's arrays, the number of fits, and each cut's place

    @classmethod
    def of(cls, beliefs: Beliefs, density: Density) -> Self | None:
        """None if it cannot serve, or differs from `density`."""
        history = beliefs.history
        try:
            own = cls._packed(history, beliefs.system()[0])
        except DeclinedError:
            return None
        near, rng = history.found.points[:_CHECKED], history.context.rng("pointwise")
        steps = rng.standard_normal(near.shape) * np.geomspace(0.01, 1, len(near))[:, None]
        points = np.vstack([near, (near + steps).clip(0, 1)])
        found, expected = own.log_likelihood(points), density.log_likelihood(points)
        gaps = np.abs(found - expected) / (1 + np.abs(expected))
        agrees = np.median(gaps) < _TYPICAL and gaps.max() < _WORST
        return (
            own
            if agrees and (own.passes(points) == history.region.contains(points)).all()
            else None
        )

    @classmethod
    def _packed(cls, history: History, system: System) -> Self:
        problem, cuts, packer = history.problem, history.region.cuts, Packer()
        level, setting = problem.matched_level, problem.space.control_setting()
        target, bank = history.target(level), Bank(packer, level)
        if any(q.controls != setting for q in system.quantities) or len(target) > _MOST_OBSERVED:
            raise DeclinedError
        names = [quantity.output for quantity in system.quantities]
        answering = np.empty((len(cuts) + 1, len(names)), int)  # by the number of cuts passed
        scales = np.empty((*answering.shape, 2))
        doubtful = [name for name in names if not (cuts and cuts[0].trusts(name, level))]
        for column, name in enumerate(names):
            for passed in range(len(answering)):
                trusting = (c.emulator for c in cuts[: passed + 1][::-1] if c.trusts(name, level))
                emulator = next(trusting, None) or history.whole_box(doubtful, level)
                answering[passed, column] = bank.add(emulator, name)
                scales[passed, column] = emulator.transform(name)[:2]
        rows = _rows(target)[[target.direct_rows[column] for column in range(len(names))]]
        places = [_cut(cut, bank) for cut in cuts]
        seen = system.observations
        place = packer.add(
            answering,
            scales.reshape(len(answering), -1),
            rows,
            np.concatenate(target.columns),
            _rows(target),
            system.correlation,
            target.fixed + np.diag(seen.rounding**2),
        )
        return cls(history, system, packer.packed(), np.array([place, len(bank.fits), *places]))

    @cached_property
    def _is_plain(self) -> bool:
        seen = self.system.observations
        return not seen.is_interval.any() and bool((seen.sd_below == seen.sd_above).all())

    @cached_property
    def _setting(self) -> tuple[tuple[float, ...], int]:
        return self.history.problem.space.control_setting(), self.history.problem.matched_level

    def _arguments(self, points: Array) -> tuple[Packed, Array, Array, Array]:
        problem, (controls, level) = self.history.problem, self._setting
        unit = problem.as_run(problem.space.complete(points, controls), level)
        features = np.ascontiguousarray(problem.space.features(unit))
        return self.packed, self.plan, np.ascontiguousarray(points), features

    def log_likelihood(self, points: Array) -> Array:
        """At points of the region's cube."""
        log, moments = _log_likelihoods(*self._arguments(points))
        if not self._is_plain or log.max(initial=0) > 1e200:
            log = log_joint(self.system, Moments(moments[0] + self.system.shift, moments[1]))
        if (failures := self.history.failures).classifier is not None:
            log += failures.log_success_as_observed(points)
        return log

    def passes(self, points: Array, slack: float = 0.0) -> Array:
        """Whether they pass every cut."""
        return _all_pass(*self._arguments(points), slack)


def _rows(target: Target) -> Array:
    if target.observations.not_normal or any(len(columns) != 1 for columns in target.columns):
        raise DeclinedError
    return target.rows


def _cut(cut: Cut, bank: Bank) -> int:
    emulator: GroupEmulator = cut.emulator
    if cut.within or not cut.tangents or len(cut.branches) > 1 or cut.rules.multivariate(0):
        raise DeclinedError
    places, numbers, fronts = [], [], []
    for row, columns in zip(_rows(cut.target), cut.target.columns, strict=True):
        one, transform = cut.variance(columns[0]), cut.transforms[columns[0]]
        if one.envelope or one.correction != 1:
            raise DeclinedError
        if not one.released:
            places.append(bank.add(emulator, cut.quantities[columns[0]].output))
            widths = one.margin**2, one.noise, one.factor**2, one.floor, one.ceiling
            numbers.append([*row, *transform[:2], *widths, one.bulk, one.rest])
            fronts.append(np.array(one.fronts))
    limits = np.array([*cut.rules.ranked(0).items()], float).reshape(-1, 2)
    rows = np.array(places, int), np.array(numbers).reshape(-1, 14)
    return bank.packer.add(*rows, limits, cut.explored.gaps, *fronts)


@compiled
def _passes(packed: Packed, at: int, point: Array, x: Array, slack: float, results: Array) -> bool:
    floats, ints, places = packed
    outputs, rows = vector(ints, places, at), matrix(floats, places, at + 1)
    limits, gaps = matrix(floats, places, at + 2), matrix(floats, places, at + 3)
    for k in range(len(gaps)):
        if gaps[k, 1] < point[int(gaps[k, 0])] < gaps[k, 2]:
            return True
    for rule in range(len(limits)):
        beyond, limit = 0, limits[rule, 1] + slack
        for k in range(len(rows)):
            row, fails = rows[k], True
            for whole in (False, True):  # the least variance is often enough, and costs nothing
                if fails:
                    mean, adjusted, inactive, noise = predict(packed, outputs[k], x, whole, results)
                    variance = 0.0
                    if whole:
                        fronts = matrix(floats, places, at + 4 + k)
                        steep = np.interp(mean, fronts[0], fronts[1])
                        variance = steep * (row[7] * adjusted + inactive) + row[8] * noise
                    wide = row[9] * min(max(variance, row[10]), row[11])
                    variance = _thinned(wide, adjusted + inactive + noise, row[12], row[13])
                    variance = max(variance, row[9] * row[10])
                    _, _, residual, scale = compared(row, int(row[5]), row[6], mean, variance)
                    fails = abs(residual) > limit * scale
            beyond += fails
            if beyond >= limits[rule, 0]:
                return False
    return True


@compiled
def _all_pass(packed: Packed, plan: Array, points: Array, x: Array, slack: float) -> Array:
    passed = np.ones(len(points), np.bool_)
    for i in range(len(points)):
        results = np.zeros((plan[1], KNOWN + 1))
        for at in plan[:1:-1]:
            passed[i] = passed[i] and _passes(packed, at, points[i], x[i], slack, results)
    return passed


@compiled
def _log_likelihoods(packed: Packed, plan: Array, points: Array, x: Array) -> tuple[Array, Array]:
    """As if every observation were a value with one error bar, and the moments that it rests on."""
    (floats, ints, places), at = packed, plan[0]
    answering, scales = matrix(ints, places, at), matrix(floats, places, at + 1)
    rows = matrix(floats, places, at + 2)
    logs, moments = np.empty(len(points)), np.empty((2, len(points), len(rows)))
    for i in range(len(points)):
        results, passed = np.zeros((plan[1], KNOWN + 1)), 0
        while passed < len(plan) - 3 and _passes(
            packed, plan[2 + passed], points[i], x[i], 0.0, results
        ):
            passed += 1
        for q in range(len(rows)):
            mean, adjusted, inactive, noise = predict(
                packed, answering[passed, q], x[i], True, results
            )
            kind, unit = int(scales[passed, 2 * q]), scales[passed, 2 * q + 1]
            mean, sd, _, _ = compared(rows[q], kind, unit, mean, adjusted + inactive + noise)
            moments[0, i, q], moments[1, i, q] = mean, min(sd, 1e140)
        logs[i] = _log_normal(packed, at + 3, moments[0, i], moments[1, i])
    return logs, moments


@compiled
def _log_normal(packed: Packed, at: int, mean: Array, sd: Array) -> float:
    """By Cholesky's factors. It is vast if V is nearly singular, which is for the usual path."""
    floats, ints, places = packed
    columns, rows = vector(ints, places, at), matrix(floats, places, at + 1)
    correlation, lower = matrix(floats, places, at + 2), matrix(floats, places, at + 3).copy()
    whitened, log = np.empty(len(rows)), 0.0
    for i in range(len(rows)):
        left = rows[i, 0] * (rows[i, 1] - mean[columns[i]])
        for j in range(i + 1):
            both = rows[i, 0] * sd[columns[i]] * rows[j, 0] * sd[columns[j]]
            whole = value = lower[i, j] + both * correlation[columns[i], columns[j]]
            for k in range(j):
                value -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = value / lower[j, j]
                left -= lower[i, j] * whitened[j]
            elif value > 1e-7 * whole:
                lower[i, i] = np.sqrt(value)
            else:
                return 1e290
        whitened[i] = left / lower[i, i]
        log -= whitened[i] ** 2 / 2 + np.log(lower[i, i]) + _LOG_ROOT_2PI
    return log

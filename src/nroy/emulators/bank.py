"""Many outputs' predictions at one point, in compiled code.

The usual path is quick over many points, and for one spends nearly all its time in the interpreter.
This one gives the same numbers for the usual kinds of fit, and declines the others.
"""

from dataclasses import astuple

import numpy as np

from nroy.arrays import Array
from nroy.emulators.curves import CurveEmulators
from nroy.emulators.gp.expansion import Expansion, in_blocks
from nroy.emulators.gp.noise import Noise
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.joint.model import JointModel
from nroy.emulators.protocol import GroupEmulator
from nroy.emulators.separate import SeparateEmulators
from nroy.numerics.compiling import compiled
from nroy.numerics.packing import Packed, Packer, matrix, vector

KNOWN = 4
"""The column, in a fit's row of results, of how much is known: nothing, its mean, or all."""


class DeclinedError(Exception):
    """Only the usual path can do this."""


class Bank:
    """Packs the emulators at one level."""

    def __init__(self, packer: Packer, level: int) -> None:
        self.packer, self.level = packer, level
        self.fits: dict[
            OutputEmulator, tuple[int, int]
        ] = {}  # each one's row of results, and place

    def add(self, emulator: GroupEmulator, output: str) -> int:
        """The place of an output: its own fit, and its share of a joint model."""
        curves = emulator if type(emulator) is CurveEmulators else None
        separate = curves.separate if curves else emulator
        if type(separate) is not SeparateEmulators:
            raise DeclinedError
        curve, point = curves.joint.get(output, (None, 0)) if curves else (None, 0)
        share = float(curve.shares[point]) if curve else 0.0
        own = [separate.fits[output]] if share < 1 else []
        fits = [self._fit(one) for one in (*own, *(curve.model.components if curve else ()))]
        return self.packer.add([share], fits, *(self._joint(curve.model, point) if curve else ()))

    def _joint(self, model: JointModel, point: int) -> list[object]:
        left = model.remainders[self.level]
        numbers = left.offset, left.doubt, model.loading_variance, left.inflation
        scatters = [np.array(astuple(one))[:, point] for one in (left.scatter, left.stated) if one]
        shared = model.middle[self.level], model.leverage
        return [np.array(numbers)[:, point], model.loadings[:, point], *shared, scatters]

    def _fit(self, fit: OutputEmulator) -> tuple[int, int]:
        if fit not in self.fits:
            stage, scaling, features = fit.stages[self.level], fit.scaling, fit.scaling.features
            if scaling.anchored or fit.unidentified or len(features.centre) > len(fit.inputs):
                raise DeclinedError
            widening = stage.inflation * scaling.y_scale**2
            noisy = (scaling.y_scale**2 if stage.stochastic.measured else widening) * (
                not fit.averaged
            )
            place = self.packer.add(
                np.array([scaling.y_centre, scaling.y_scale, widening * stage.tail**2]),
                features.centre,
                features.stretch,
                np.empty((0, 3)) if features.edges is None else features.edges,
                _noise_numbers(stage.inactive, widening),
                _noise_numbers(stage.stochastic, noisy),
                *stage.expansion,
            )
            self.fits[fit] = len(self.fits), place
        return self.fits[fit]


def _noise_numbers(noise: Noise, factor: float) -> Array:
    if noise.bend is not None:
        raise DeclinedError
    slopes = () if noise.slopes is None else noise.slopes
    return np.array([noise.variance * factor, noise.lowest, noise.highest, *slopes], float)


@compiled
def _expansion(packed: Packed, at: int) -> Expansion:
    floats, ints, places = packed
    return Expansion(
        matrix(floats, places, at),
        vector(ints, places, at + 1),
        vector(floats, places, at + 2),
        matrix(floats, places, at + 3),
        vector(floats, places, at + 4),
        vector(ints, places, at + 5),
        matrix(ints, places, at + 6),
        matrix(floats, places, at + 7),
        vector(ints, places, at + 8),
        matrix(floats, places, at + 9),
        matrix(floats, places, at + 10),
        vector(floats, places, at + 11),
        vector(floats, places, at + 12)[0],
        matrix(floats, places, at + 13),
        vector(ints, places, at + 14),
        vector(floats, places, at + 15),
        matrix(floats, places, at + 16),
    )


@compiled
def _noise(numbers: Array, x: Array, centre: Array, stretch: Array, mean: float) -> float:
    if len(numbers) == 3:
        return float(numbers[0])
    exponent = numbers[-1] * mean / 2
    for j in range(len(x)):
        exponent += numbers[3 + j] * (x[j] - centre[j]) * stretch[j]
    return float(numbers[0] * np.exp(min(max(exponent, numbers[1]), numbers[2])))


@compiled
def _evaluate(packed: Packed, at: int, point: Array, whole: bool, result: Array) -> None:
    """One fit's mean and, if `whole`, the three parts of its variance."""
    floats, _, places = packed
    scales, edges = vector(floats, places, at), matrix(floats, places, at + 3)
    centre, stretch = vector(floats, places, at + 1), vector(floats, places, at + 2)
    x = np.empty((1, len(centre)))
    for j in range(len(point)):
        x[0, j] = point[j]
    for j in range(len(edges)):
        beyond = (point[int(edges[j, 0])] - edges[j, 1]) * edges[j, 2]
        x[0, len(point) + j] = np.exp(min(beyond, 0.0)) + max(beyond, 0.0)
    means, variance = in_blocks(_expansion(packed, at + 6), x, centre, stretch, whole, 1)
    result[0], result[KNOWN] = scales[0] + scales[1] * means[-1, 0], 1 + whole
    if whole:
        result[1] = variance[0] * scales[2]
        for k in (2, 3):
            result[k] = _noise(
                vector(floats, places, at + 2 + k), x[0], centre, stretch, means[-1, 0]
            )


@compiled
def _scatter(numbers: Array, mean: float) -> float:
    held = min(max(mean, numbers[3]), numbers[4]) - numbers[2]
    return float(numbers[0] * np.exp(numbers[1] * held))


@compiled
def predict(
    packed: Packed, at: int, point: Array, whole: bool, results: Array
) -> tuple[float, float, float, float]:
    """The mean, and the adjusted, inactive and stochastic variances if `whole` is true.

    `point` holds the inputs' features. `results` keeps what each fit has given there so far.
    """
    floats, ints, places = packed
    share, fits = vector(floats, places, at)[0], matrix(ints, places, at + 1)
    for k in range(len(fits)):
        if results[fits[k, 0], KNOWN] <= whole:
            _evaluate(packed, fits[k, 1], point, whole, results[fits[k, 0]])
    own, rest = results[fits[0, 0]], 1 - share
    if share == 0:
        return own[0], own[1], own[2], own[3]
    numbers, loadings = vector(floats, places, at + 2), vector(floats, places, at + 3)
    middle, leverage = vector(floats, places, at + 4), matrix(floats, places, at + 5)
    scatters, rows = matrix(floats, places, at + 6), fits[len(fits) - len(loadings) :, 0]
    mean, adjusted, inactive, stochastic = numbers[0], numbers[1], 0.0, 0.0
    for k in range(len(rows)):
        one, square = results[rows[k]], loadings[k] ** 2
        mean += loadings[k] * one[0]
        adjusted += square * one[1]
        inactive += square * one[2]
        stochastic += square * one[3]
        for j in range(len(rows) * whole):
            apart = (one[0] - middle[k]) * (results[rows[j], 0] - middle[j])
            adjusted += numbers[2] * leverage[k, j] * apart
    inactive += _scatter(scatters[0], mean)
    if len(scatters) > 1:
        stochastic = _scatter(scatters[1], mean)
    widened = share * numbers[3]
    return (
        share * mean + rest * own[0],
        widened * adjusted + rest * own[1],
        widened * inactive + rest * own[2],
        widened * stochastic + rest * own[3],
    )

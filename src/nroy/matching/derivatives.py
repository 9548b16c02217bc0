"""The gradient of the means that a `Predictor` gives, and the covariance between its outputs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nroy.arrays import Array
from nroy.emulators.derivatives import user_gradient
from nroy.emulators.prediction import Prediction
from nroy.matching.prediction import Predictor


def gradient(predictor: Predictor, outputs: Sequence[str], unit: Array, level: int) -> Array:
    """By point, output and unit coordinate: each from the emulator that answers there."""
    found = np.empty((len(unit), len(outputs), unit.shape[1]))
    for source in predictor.sources(outputs, unit[:, predictor.space.free_columns], level):
        for column, rows in source.cells.items():
            name = outputs[column]
            variance = partial(_of_a_run, source.cut.correction(name) if source.cut else 1.0)
            found[rows, column] = user_gradient(source.emulator, name, unit[rows], level, variance)
    return found


def _of_a_run(correction: float, prediction: Prediction) -> Array:
    return np.asarray(prediction.variance * correction**2 + prediction.averaged)


def covariance(
    predictor: Predictor, outputs: Sequence[str], unit: Array, level: int, correlation: Array
) -> Array:
    """At each point. `correlation` holds within a regime, and outputs jump together."""
    moments = predictor.moments_at(outputs, unit, level)
    between = np.zeros((len(unit), len(outputs), len(outputs)))
    for source in predictor.sources(outputs, unit[:, predictor.space.free_columns], level):
        if len(regimes := source.emulator.regimes) == 1:
            continue
        apart = np.zeros((len(regimes), len(unit), len(outputs)))
        for column, rows in source.cells.items():
            for row, (regime, _) in zip(apart, regimes, strict=True):
                own = regime.predict(outputs[column], unit[rows], level)
                mean = regime.transform(outputs[column]).moments(own.mean, own.variance)[0]
                row[rows, column] = mean.clip(-1e150, 1e150) - moments.mean[rows, column]
        chances = source.emulator.regime_chances(unit, level)
        between += np.einsum("rp,rpi,rpj->pij", chances, apart, apart)
    sd = np.sqrt(np.maximum(moments.sd**2 - between.diagonal(axis1=1, axis2=2), 0))
    return np.asarray(sd[:, :, None] * correlation * sd[:, None] + between)

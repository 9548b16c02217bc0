"""Where runs fail, so that designs can keep away."""

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.correlations import MATERN
from nroy.emulators.gp.fitting import TooFewRunsError, Training, fit_output
from nroy.emulators.gp.judgements import Judgements
from nroy.problem.inputs import Space


def chance_of_success(space: Space, runs: Array, failed: Array, candidates: Array) -> Array:
    """From an emulator of the indicator of failure. Scattered failures give a flat answer."""
    if failed.sum() < 2 or failed.all():
        return np.ones(len(candidates))
    training = Training(
        space.features(runs),
        failed.astype(float),
        np.zeros(len(runs), int),
        space.feature_inputs,
        judgements=Judgements(correlation=MATERN),
    )
    try:
        emulator = fit_output(training)
    except TooFewRunsError:
        return np.ones(len(candidates))
    return np.asarray(np.clip(1 - emulator.mean(space.features(candidates), 0), 0.01, 1.0))

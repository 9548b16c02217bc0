"""Whether an emulator is good enough to cut with, and how much to widen it."""

import numpy as np
from scipy.special import bdtrc

from nroy.arrays import Array
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.gp.stage import Stage
from nroy.emulators.gp.validation import CrossValidation
from nroy.emulators.prediction import SAFELY_CONSTANT, Widening

MARGIN = 1.5
"""When cutting, the sd that more runs could remove is widened by this, the t factor included."""
_WELL_TESTED = 100  # cross-validated runs, beyond which they measure the tails and the margin fades
_MOST_INFLATION = 100.0
_USUAL_MISSES = 0.03
_UNRESOLVED = 0.3  # a cross-validation RMSE, as a share of the output's sd


def _informative(emulator: OutputEmulator, level: int) -> list[tuple[Stage, CrossValidation]]:
    """The validated stages up to `level`, from the highest that has runs enough to show a tail."""
    stages = [(s, s.validation) for k, s in emulator.stages.items() if k <= level and s.validation]
    ample = [index for index, (stage, _) in enumerate(stages) if len(stage.y) >= 20]
    return stages[max(ample, default=0) :]


def objection(emulator: OutputEmulator, level: int) -> str | None:
    """Why the emulator must be set aside, if it must."""
    for stage, held in _informative(emulator, level):
        errors = np.abs(held.standardised[held.checked])
        if stage.inflation > _MOST_INFLATION:
            times = np.sqrt(stage.inflation)
            return f"its cross-validation errors are {times:.0f} times what its variance allows"
        misses = int((errors > 3 * np.sqrt(stage.inflation)).sum())
        if misses and bdtrc(misses - 1, len(errors), _USUAL_MISSES) < 0.01:
            return f"{misses} of {len(errors)} cross-validated runs lie outside 3 sd"
    return None


def widening(emulator: OutputEmulator, level: int, runs: int) -> Widening:
    """`runs` counts those at `level`: a cheap level may be constant where a dear one is not."""
    return Widening(
        _margin(emulator, level) / emulator.stages[level].tail,
        _tail_factor(emulator, level, runs),
        _unresolved_variance(emulator, level),
    )


def _margin(emulator: OutputEmulator, level: int) -> float:
    stage = emulator.stages[level]
    tested = int(stage.validation.checked.sum()) if stage.validation else 0
    return max(stage.tail, 1 + (MARGIN - 1) * _WELL_TESTED / max(tested, _WELL_TESTED))


def _tail_factor(emulator: OutputEmulator, level: int, runs: int) -> float:
    """The factor on the cutting sd that holds 99.5% of the cross-validated runs within 3 of it.

    It is 1 for normal errors, and grows with the heavy tails that a step or a ridge leaves.
    """
    if emulator.constant:
        return 1.0 if runs >= SAFELY_CONSTANT else np.inf
    factor = 1.0
    for stage, held in _informative(emulator, level):
        variance = (
            held.variance * max(_margin(emulator, level), stage.tail) ** 2 + held.noise
        ) * stage.inflation
        errors = (np.abs(held.errors) / np.sqrt(variance))[held.checked]
        factor = max(factor, float(np.quantile(errors, 0.995, method="higher")) / 3)
    return factor


def _unresolved_variance(emulator: OutputEmulator, level: int) -> float:
    """The least variance to allow anywhere, if the runs have not resolved the output's shape.

    A narrow ridge that a few runs hit may pass anywhere between the others, so the worst
    cross-validation errors must lie within 3 sd. This fades quickly as the errors fall.
    """
    stage = emulator.stages[level]
    held = stage.validation
    explained = stage.inactive.slopes is not None or stage.stochastic.variance > 0
    if held is None or len(stage.y) < 20 or explained or emulator.scaling.anchored:
        return 0.0
    errors = np.abs(held.errors[held.checked])
    weight = min(1.0, stage.error**2 / (_UNRESOLVED**2 * stage.y.var() + 1e-300)) ** 2
    worst = np.quantile(errors, 0.99, method="higher") * emulator.scaling.y_scale
    return float(weight * (worst / 3) ** 2)


def error_correlation(emulators: list[OutputEmulator], runs: int, level: int) -> Array:
    """Between outputs, from their cross-validation errors, shrunk as Schafer and Strimmer do."""
    errors = np.zeros((runs, len(emulators)))
    for column, emulator in enumerate(emulators):
        for stage, held in _informative(emulator, level):
            errors[held.source, column] = np.clip(held.standardised / stage.inflation**0.5, -4, 4)
    errors /= np.maximum(np.linalg.norm(errors, axis=0), 1e-300)
    correlation = errors.T @ errors
    apart = ~np.eye(len(emulators), dtype=bool)
    count = max(1, int(errors.any(axis=1).sum()))
    uncertainty = (errors.T**2 @ errors**2 - correlation**2 / count)[apart].sum()
    shrinkage = np.clip(uncertainty / max((correlation[apart] ** 2).sum(), 1e-300), 0.02, 1.0)
    return np.where(apart, (1 - shrinkage) * correlation, 1.0)

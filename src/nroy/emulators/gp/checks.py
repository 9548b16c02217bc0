"""Whether an emulator is good enough to cut with, and how heavy its errors' tails are."""

from collections.abc import Mapping

import numpy as np
from scipy.special import bdtrc

from nroy.arrays import Array
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.gp.planes import runs_per_value
from nroy.emulators.gp.stage import Stage
from nroy.emulators.gp.validation import CrossValidation

AMPLE = 20
"""With this many runs, a level's own cross-validation stands for those below it."""
TAMED = -4, 4
"""Standardised errors are held within this, so that no one run decides a correlation."""

_MOST_INFLATION = 100.0  # of the variance, beyond which the fit is no guide to its own errors
_USUAL_MISSES = 0.03  # the share of the runs outside 3 sd that a sound emulator may have
_BY_CHANCE = 0.01  # an emulator is set aside if its misses are less probable than this
_UNRESOLVED = 0.3, 0.6  # cross-validation RMSEs over the output's sd, between which a floor sets in
_PER_HYPERPARAMETER = 3.0  # the margin is 1 + this p / n, for p hyperparameters and n runs
_SHARED_HYPERPARAMETERS = 4  # the curvature, the residual, the nugget and the roughness
_TESTING_A_LINK = 12, AMPLE  # runs: too few to show its errors' tails, and enough
_LEAST_SHRINKAGE = 0.02  # so that a correlation is never singular


def bearing_on(runs: Mapping[int, int], level: int) -> list[int]:
    """Given each tested level's runs: those up to `level`, from the highest that has AMPLE."""
    tested = [k for k in runs if k <= level]
    first = max((k for k in tested if runs[k] >= AMPLE), default=0)
    return [k for k in tested if k >= first]


def _informative(emulator: OutputEmulator, level: int) -> list[tuple[Stage, CrossValidation]]:
    """The stages whose cross-validation bears on `level`."""
    tested = {k: (s, s.validation) for k, s in emulator.stages.items() if s.validation}
    return [tested[k] for k in bearing_on({k: len(s.y) for k, (s, _) in tested.items()}, level)]


def objection(emulator: OutputEmulator, level: int) -> str | None:
    """Why the emulator must be set aside, if it must."""
    for stage, held in _informative(emulator, level):
        if reason := failed_check(held.standardised[held.checked], stage.inflation):
            return reason
    return None


def failed_check(errors: Array, inflation: float) -> str | None:
    """From standardised cross-validation errors, before their variance is inflated."""
    if inflation > _MOST_INFLATION:
        times = np.sqrt(inflation)
        return f"its cross-validation errors are {times:.0f} times what its variance allows"
    misses = int((np.abs(errors) > 3 * np.sqrt(inflation)).sum())
    if misses and bdtrc(misses - 1, len(errors), _USUAL_MISSES) < _BY_CHANCE:
        return f"{misses} of {len(errors)} cross-validated runs lie outside 3 sd"
    return None


def tail_factor(emulator: OutputEmulator, level: int) -> float:
    """That of the level whose errors have the heaviest tails, beyond what its sd allows already."""
    reaches = [
        held.student.reach / stage.inflation**0.5 for stage, held in _informative(emulator, level)
    ]
    return max(1.0, max(reaches, default=1.0) / emulator.stages[level].tail)


def margin(emulator: OutputEmulator, runs: int = 0) -> float:
    """The factor on the removable sd, since hyperparameters are estimated and then taken as known.

    Averaging over their posterior widens it by about this much, at many times the cost. Where
    runs share coordinates, the prior for what they cannot identify takes over. An input whose
    effect does not show counts only as far as runs are scarce, since few runs may miss it.
    """
    base = emulator.stages[emulator.cheapest]
    inputs = np.array([emulator.inputs_shown, len(np.unique(emulator.inputs))])
    per_input = 2 + base.kernel.odds.any()  # a relevance, a precision, and any odds
    hyperparameters = _SHARED_HYPERPARAMETERS + per_input * inputs
    shown, every = np.minimum(hyperparameters / max(runs or len(base.y), 1), 1.0)
    scarcity = shown + (every - shown) * every
    repeats = runs_per_value(base.x) if emulator.unidentified else 1.0
    return float(1 + _PER_HYPERPARAMETER * scarcity / repeats)


def margin_at(emulator: OutputEmulator, level: int) -> float:
    """A link that ample runs have tested needs none, so then it applies to what is inherited.

    A level that owes nothing to those below has the margin of a first level with its runs, and
    the levels above it inherit from there.
    """
    detached = [k for k, stage in emulator.stages.items() if k <= level and stage.detached]
    first = max(detached, default=emulator.cheapest)
    base, stage = emulator.stages[first], emulator.stages[level]
    whole = margin(emulator, len(base.y))
    if stage is base or not (base.validation and stage.validation):
        return whole
    inherited = stage.gains[first - emulator.cheapest] ** 2 * np.median(base.validation.variance)
    share = min(inherited / (np.median(stage.validation.variance) + 1e-300), 1.0)
    needed = np.interp(len(stage.y), _TESTING_A_LINK, (1.0, np.sqrt(share)))
    return float(1 + (whole - 1) * needed)


def least_variance(emulator: OutputEmulator, level: int) -> float:
    """The least variance to allow anywhere, if the runs have not resolved the output's shape.

    A narrow ridge that a few runs hit may pass anywhere between the others, so the worst
    cross-validation error must lie within 3 sd.
    """
    stage = emulator.stages[level]
    held = stage.validation
    explained = stage.inactive.slopes is not None or stage.stochastic.variance > 0
    if held is None or len(stage.y) < AMPLE or explained or emulator.scaling.anchored:
        return 0.0
    return unresolved_variance(held.errors[held.checked], stage.y, emulator.scaling.y_scale)


def unresolved_variance(errors: Array, y: Array, unit: float = 1.0) -> float:
    """That floor, from the cross-validation errors and the runs' values."""
    weight = np.interp(np.sqrt(np.mean(errors**2)) / (y.std() + 1e-300), _UNRESOLVED, (0, 1))
    worst = np.abs(errors).max() * unit
    return float((weight * worst / 3) ** 2)


def error_correlation(emulators: list[OutputEmulator], runs: int, level: int) -> Array:
    """Between outputs, from their cross-validation errors."""
    return shrunk_correlation(standardised_errors(emulators, runs, level))


def standardised_errors(emulators: list[OutputEmulator], runs: int, level: int) -> Array:
    """A column for each output, with 0 for a run that did not test it."""
    errors = np.zeros((runs, len(emulators)))
    for column, emulator in enumerate(emulators):
        for stage, held in _informative(emulator, level):
            errors[held.source, column] = np.clip(held.standardised / stage.inflation**0.5, *TAMED)
    return errors


def shrunk_correlation(errors: Array) -> Array:
    """Between the columns, shrunk as Schafer and Strimmer do."""
    errors = errors / np.maximum(np.linalg.norm(errors, axis=0), 1e-300)
    correlation = errors.T @ errors
    apart = ~np.eye(errors.shape[1], dtype=bool)
    count = max(1, int(errors.any(axis=1).sum()))
    uncertainty = (errors.T**2 @ errors**2 - correlation**2 / count)[apart].sum()
    size = max((correlation[apart] ** 2).sum(), 1e-300)
    shrinkage = np.clip(uncertainty / size, _LEAST_SHRINKAGE, 1.0)
    return np.where(apart, (1 - shrinkage) * correlation, 1.0)

"""Runs that the others contradict: one that repeats another's outputs, or that is worst for most.

A run in a narrow feature looks the same, and may be the only sign of the match. So one that lies
towards the observations is never set aside, unless it is a copy.
"""

from collections.abc import Callable

import numpy as np

from nroy.arrays import Array
from nroy.emulators.protocol import GroupEmulator
from nroy.emulators.student import MEDIAN_SIZE
from nroy.matching.target import Target
from nroy.problem.replicates import Replicates
from nroy.problem.run_table import RunTable

_FEWEST_RUNS, _MOST_ROUNDS = 12, 3
_STANDS_OUT = 4.0  # times the typical cross-validation error, to be worth a fit without it
_CONTRADICTED, _COPY_CONTRADICTED = 8.0, 3.0  # in sds of that fit
_TELLING_DIGITS = 6  # of its outputs together, for a repeat to be no accident
_REMEDY = "Check it, and withdraw it if it is faulty."


def without_outliers(
    fit: Callable[[RunTable], GroupEmulator], runs: RunTable, target: Target
) -> tuple[GroupEmulator, dict[str, str]]:
    """An emulator of the runs that agree, and why each of the others is suspect."""
    emulator, suspects, noisy = fit(runs), dict[str, str](), Replicates.of(runs).differ
    for _ in range(_MOST_ROUNDS if len(runs) >= _FEWEST_RUNS else 0):
        copies = {} if noisy else _copies(runs)  # noisy counts often repeat
        doubted = runs.among(copies) if copies else _worst(emulator, runs)
        if not doubted.any():
            break
        rest = fit(runs[~doubted])
        found = _contradicted(rest, runs, doubted, copies, target)
        if not found:
            break
        suspects, runs = suspects | found, runs[~runs.among(found)]
        emulator = rest if len(found) == doubted.sum() else fit(runs)
    return emulator, suspects


def _copies(runs: RunTable) -> dict[str, str]:
    """Each with the run that it repeats, where no inactive input or symmetry explains that."""
    y = np.nan_to_num(runs.y, nan=np.inf)
    _, group, sizes = np.unique(
        np.column_stack([runs.level, y]), axis=0, return_inverse=True, return_counts=True
    )
    found: dict[str, str] = {}
    for rows in (np.flatnonzero(group == k) for k in np.flatnonzero((sizes > 1) & (sizes <= 3))):
        one, other = runs.unit[rows[:2]]
        own = [(runs.unit[:, k] == value).sum() == 1 for k, value in enumerate(one)]
        unique = y[rows[0]][(y == y[rows[0]]).sum(axis=0) == len(rows)]
        digits = sum(len(f"{value:.15e}".partition("e")[0].strip("-0.")) for value in unique)
        if np.mean(own) > 0.5 and (one != other)[own].all() and digits >= _TELLING_DIGITS:
            found |= dict(zip(runs.ids[rows], runs.ids[np.roll(rows, 1)], strict=True))
    return found


def _worst(emulator: GroupEmulator, runs: RunTable) -> Array:
    """The one run, if any, whose error stands out as the largest for most outputs."""
    votes = np.zeros(len(runs))
    for name in emulator.outputs:
        for level in np.unique(runs.level).tolist():
            held = (
                emulator.held_out(name, level, runs.unit) if emulator.reaches(name, level) else None
            )
            if held and len(held.rows) >= _FEWEST_RUNS:
                errors = np.abs(held.standardised)
                votes[held.rows[errors.argmax()]] += (
                    errors.max() > _STANDS_OUT * np.median(errors) / MEDIAN_SIZE
                )
    return np.asarray((votes == votes.max()) & (votes > max(len(emulator.outputs) / 2, 1)))


def _contradicted(
    emulator: GroupEmulator, runs: RunTable, doubted: Array, copies: dict[str, str], target: Target
) -> dict[str, str]:
    found = {}
    for row in np.flatnonzero(doubted).tolist():
        run, level, unit = runs.ids[row], int(runs.level[row]), runs.unit[row : row + 1]
        expected, errors = runs.y[row].copy(), []
        for name in (name for name in emulator.outputs if emulator.reaches(name, level)):
            transform, prediction = emulator.transform(name), emulator.predict(name, unit, level)
            y = runs.column(name)[row : row + 1]
            expected[runs.outputs.index(name)] = transform.backward(prediction.mean)[0]
            variance = prediction.variance + prediction.averaged
            sd = np.sqrt(variance[0]) * emulator.tail_factor(name, level) + 1e-300
            gap = (
                abs(transform.forward(y) - prediction.mean)[0] if transform.takes(y)[0] else np.inf
            )
            if np.isfinite(y[0]):
                errors.append(gap / sd)
        typical = float(np.median(errors or [0.0]))
        if run in copies and typical > _COPY_CONTRADICTED:
            found[run] = f"its outputs repeat those of {copies[run]}, at other inputs. {_REMEDY}"
        elif typical > _CONTRADICTED and not _leads_to_a_match(runs, row, expected, target):
            found[run] = f"most of its outputs are far from what the other runs predict. {_REMEDY}"
    return found


def _leads_to_a_match(runs: RunTable, row: int, expected: Array, target: Target) -> bool:
    """Whether any outputs on the way to its own beat those expected, and those of most runs."""
    if not len(target):
        return False
    columns = [runs.outputs.index(quantity.output) for quantity in target.observations.quantities]
    way = expected + np.linspace(0, 1, 21)[:, None] * (runs.y[row] - expected)
    signed = target.standardised_runs(np.vstack([way, runs.y])[:, columns].T)
    misfits = np.nansum(np.minimum(np.abs(signed), 1e100) ** 2, axis=0)
    best = misfits[1 : len(way)].min()
    return bool(best < misfits[0] and best <= np.quantile(misfits[len(way) :], 0.25))

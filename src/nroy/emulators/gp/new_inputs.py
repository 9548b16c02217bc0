"""A level with inputs of its own may be far from the one below, which still shows it a shape.

So its link has a rival: a first level's emulator, with the mean below as one more input.
"""

from dataclasses import replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.detaching import FEWEST_RUNS, fitted_alone, log_evidence
from nroy.emulators.gp.kernel import BELOW
from nroy.emulators.gp.link_model import Step
from nroy.emulators.gp.noise import Noise
from nroy.emulators.gp.stage import Stage

_STEP = 0.05  # in the mean below, over which the slope is taken


def most_probable(linked: Stage, step: Step) -> Stage:
    """The link, the level by itself, or the level guided by the one below."""
    runs = step.runs
    if len(runs) < FEWEST_RUNS or any(step.link.stated) or runs.y.std() < 1e-9 * abs(runs.y.mean()):
        return linked
    alone = replace(fitted_alone(runs, step.structure), below=linked.below)
    return max((linked, alone, _guided(linked, step)), key=log_evidence)


def _guided(linked: Stage, step: Step) -> Stage:
    runs, below, structure = step.runs, linked.below, step.structure
    assert below is not None
    column = len(structure.inputs)
    guide = int(structure.inputs.max()) + 1
    stated = structure.judgements
    wider = replace(
        structure,
        inputs=np.append(structure.inputs, guide),
        stretch=np.insert(structure.stretch, column, 1.0),
        judgements=replace(stated, active=stated.active and (*stated.active, guide)),
    )
    x = np.insert(runs.x, column, below.locate(runs.x)[1] / 2, axis=1)
    stage = fitted_alone(replace(runs, x=x), wider)
    up, down = (
        stage.locate(x + side * _STEP / 2 * np.eye(x.shape[1])[column])[1] for side in (1, -1)
    )
    slope = float(np.sqrt(np.mean((up - down) ** 2)) / (2 * _STEP))

    # Every kernel has a feature for the mean below, and that takes the place of the new column.
    kernel = stage.kernel
    terms = np.where(kernel.terms == column, BELOW, kernel.terms - (kernel.terms > column))
    order = np.delete(np.arange(len(kernel.precisions)), column)
    order[BELOW] = column
    odds = kernel.odds[order] if len(kernel.odds) else kernel.odds
    return replace(
        stage,
        below=below,
        gain=slope * np.sqrt(below.inflation),
        scale=slope,
        kernel=replace(kernel, terms=terms, precisions=kernel.precisions[order], odds=odds),
        x=runs.x,
        inactive=_level(stage.inactive, x, runs.y),
        stochastic=linked.stochastic if runs.shows_noise else _level(stage.stochastic, x, runs.y),
    )


def _level(noise: Noise, x: Array, y: Array) -> Noise:
    """Its average, since a slope along the new column has no place."""
    return Noise(float(noise.at(x, y).mean()))

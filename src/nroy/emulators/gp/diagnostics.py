"""What an emulator looks like to someone deciding whether to trust it."""

from dataclasses import replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.fitting import FEWEST_RUNS, Training, fit_output
from nroy.emulators.gp.kernel import BELOW
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.transforms import TRANSFORMS

_MOST_TRIED = 500


def structure(emulator: OutputEmulator, level: int) -> dict[str, str | float]:
    stage = emulator.stages[level]
    link = ""
    if stage.below is not None and not emulator.constant:
        shape = "nonlinear" if stage.kernel.precisions[BELOW] else "linear"
        link = f"{shape}, slope {stage.scale:.2f}" if stage.origin == "runs" else stage.origin
        link = "none" if stage.detached else link
    varies = stage.inactive.slopes is not None or stage.stochastic.slopes is not None
    return {
        "covariance": "constant" if emulator.constant else stage.kernel.correlation.name,
        "noise": "varying" if varies else "constant",
        "link": link,
        "transform": emulator.transform_name,
        "inflation": stage.inflation,
    }


def better_transform(training: Training) -> str | None:
    """Another transform, if one predicts the runs clearly better in the user's own units."""
    finite = np.isfinite(training.y)
    busiest = np.bincount(training.level[finite]).argmax()
    rows = np.flatnonzero(finite & (training.level == busiest))
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, _MOST_TRIED).astype(int))]
    y, scores = training.y[rows], {}
    if len(np.unique(y)) < 8 or len(np.unique(training.x[rows], axis=0)) < FEWEST_RUNS:
        return None
    for name, transform in TRANSFORMS.items():
        if name != "auto" and transform.takes(y).all():
            judgements = replace(training.judgements, transform=name)
            plain = Training(training.x[rows], y, 0 * rows, training.inputs, judgements=judgements)
            emulator = fit_output(plain)
            held = emulator.top.validation
            assert held is not None
            variance = (held.variance + held.noise) * held.inflation
            density = (
                -(held.errors**2 / variance + np.log(variance * emulator.scaling.y_scale**2)) / 2
            )
            gains = density + np.log(transform.slope(y[held.source]))
            scores[name] = gains[np.argsort(held.source)]
    current = training.judgements.transform.replace("auto", "none")
    gains = {name: _trimmed_mean(score - scores[current]) for name, score in scores.items()}
    best = max(gains, key=lambda name: gains[name])
    return best if gains[best] > max(0.1, 5 / len(y)) else None


def _trimmed_mean(values: Array) -> float:
    """So that a few runs near zero, where a transform's slope is huge, do not decide."""
    return float(np.clip(values, *np.quantile(values, [0.05, 0.95])).mean())

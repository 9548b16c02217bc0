"""A small study for each kind of emulator, and finite differences to check their gradients."""

from itertools import product

import numpy as np
import pandas as pd

from nroy import Study

INPUTS = {"a": (0, 1), "b": {"min": 2, "max": 50, "scale": "log"}, "c": (-3, 5)}
LEVELS = {"low": 1, "middle": 3, "high": 10}
STENCIL = {1: 8, -1: -8, 2: -1, -2: 1}
PHYSICS = """
import numpy as np

def wave(x):
    return np.sin(3 * x["a"]) * np.log(x["b"])

def rough(x):
    return 1 + x["c"] ** 2 / 20
"""


def points(count, seed=0):
    a, b, c = np.random.default_rng(seed).random((3, count))
    return pd.DataFrame({"a": a, "b": 2 * 25**b, "c": 8 * c - 3})


def smooth(x):
    return np.sin(3 * x.a) * np.log(x.b) + 0.05 * x.c**2 + 0.3 * x.a * x.c


def noise(x, seed=1):
    return np.random.default_rng(seed).standard_normal(len(x))


def study_of(runs, outputs=None, seen=(2.0, 0.1), path=None, inputs=INPUTS, **stated):
    outputs = outputs or {name: {} for name in runs if name not in (*inputs, "level")}
    stated.setdefault("observations", {next(iter(outputs)): seen})
    study = Study.create(path, inputs, outputs, jobs=1, quiet=True, **stated)
    if path:
        (path / "physics.py").write_text(PHYSICS)
    study.add(runs)
    study.wave()
    return study


def correlations(path):
    names = {"gaussian": {}, "matern52": {}, "power": {}, "y": {"power": 1.8}}
    outputs = {k: {"covariance": k.replace("y", "power")} | more for k, more in names.items()}
    x = points(30)
    return study_of(x.assign(**dict.fromkeys(outputs, smooth(x) + 0.02 * noise(x))), outputs)


def scales(path):
    x, stated = points(40), ("log", "sqrt", "logit")
    y = 1 / (1 + np.exp(-smooth(x) / 2 - 0.2 * x.a * noise(x)))
    outputs = {k: {"transform": k} for k in stated} | {"learned": {}, "edge": {"transform": "none"}}
    runs = x.assign(**dict.fromkeys(stated, y), learned=np.exp(2 * smooth(x)))
    return study_of(runs.assign(edge=x.c / 8 + np.exp(-x.a / 0.08)), outputs, (0.7, 0.02))


def levels(path):
    parts = [
        points(n, k).assign(level=k_)
        for k, (k_, n) in enumerate(zip(LEVELS, (35, 14, 5), strict=True))
    ]
    x = pd.concat(parts, ignore_index=True)
    bend = x.level.map({"low": 0, "middle": 0.08, "high": 0.1})
    y = smooth(x) + bend * (smooth(x) ** 2 + x.c)
    return study_of(
        x.assign(y=y, z=np.exp(y / 2)), {"y": {}, "z": {"transform": "log"}}, levels=LEVELS
    )


def lacking(path):
    x = pd.concat([points(25).assign(level="low"), points(12, 1).assign(level="high")])
    y = np.where(x.level == "low", np.sin(8 * x.a) + x.c, np.sin(8 * x.a) * np.log(x.b))
    inputs = {
        "a": (0, 1),
        "b": INPUTS["b"] | {"levels": ["high"]},
        "c": {"min": -3, "max": 5, "levels": ["low"]},
    }
    return study_of(x.assign(y=y), inputs=inputs, levels=["low", "high"])


def regimes(path):
    x = points(60)
    y = np.where(x.a + x.c / 16 < 0.6, 20 + smooth(x), 1 + x.a)
    return study_of(x.assign(y=y, z=y), {"y": {}, "z": {"transform": "log"}}, (1.8, 0.05))


def curve(path):
    x, t = points(30), np.linspace(0, 1, 8)
    outputs = {f"y{k}": {"curve": "y", "x": at, "transform": "log"} for k, at in enumerate(t)}
    ys = {f"y{k}": np.exp(x.a + at * smooth(x) / 3 + 0.1 * noise(x, k)) for k, at in enumerate(t)}
    return study_of(x.assign(**ys), outputs)


def modes(path):
    x = pd.concat([points(25)] * 20, ignore_index=True)
    upper = np.random.default_rng(2).random(len(x)) < 0.2 + 0.6 * x.a
    y = x.a + 6 * upper + 0.1 * noise(x)
    return study_of(x.assign(y=y, z=x.c / 4 - 5 * upper + 0.1 * noise(x, 3)), seen=(6.5, 0.1))


def counts(path):
    x = pd.concat([points(30)] * 6, ignore_index=True)
    y = np.exp(1 + smooth(x) / 2 + (0.05 + (x.a - 0.5) ** 2) * noise(x))
    seen = pd.DataFrame({"output": ["y"], "value": [9], "distribution": "poisson"})
    return study_of(x.assign(y=y), {"y": {"transform": "log"}}, observations=seen)


def grid(path):
    x = pd.DataFrame(product([0.1, 0.5, 0.9], [3, 10, 40], [-2, 1, 4]), columns=[*INPUTS])
    return study_of(x.assign(y=np.exp(smooth(x) / 3)), {"y": {"transform": "log"}})


def judgements(path):
    x = points(25)
    outputs = {
        "y": {"basis": ["physics.py:wave"]},
        "z": {
            "mean": "physics.py:rough",
            "transform": "log",
            "boundary": {"input": "a", "at": 0, "value": 1},
        },
        "rising": {"monotone": {"a": "increasing"}},
    }
    z = np.exp(x.a * (smooth(x) / 4 + 0.05 * noise(x)))
    rising = np.tanh(12 * (x.a - 0.5)) + x.c / 50
    return study_of(x.assign(y=smooth(x), z=z, rising=rising), outputs, path=path)


def additive(path):
    x = points(90)
    return study_of(x.assign(y=np.sin(9 * x.a) + np.cos(4 * np.log(x.b)) + np.sin(1.3 * x.c)))


KINDS = (
    correlations,
    additive,
    scales,
    levels,
    lacking,
    regimes,
    curve,
    modes,
    counts,
    grid,
    judgements,
)


def functions(kind):
    """What `nroy.load` needs for it."""
    names = {}
    exec(PHYSICS, names)
    return {k: names[k] for k in ("wave", "rough")} if kind is judgements else {}


def gradient_error(model, x, **options):
    """The largest, against differences of fourth order, as a share of each output's steepest.

    A long step may cross a kink, and a short one shows rounding error, so each has the best.
    """
    x = x[model.inputs].to_numpy(float)
    widths, expected = np.ptp(x, axis=0), []
    for step in (1e-3, 1e-4, 1e-5):
        differences = [
            sum(weight * model.predict(x + k * move, **options) for k, weight in STENCIL.items())
            for move in step * np.diag(widths)
        ]
        expected.append(np.stack(differences, axis=-1) / (12 * step))
    errors = np.abs(model.gradient(x, **options) * widths - expected).min(axis=0)
    return (errors.max(axis=(0, 2)) / np.abs(expected[1]).max(axis=(0, 2))).max()

"""Curves: the joint emulator against separate ones on real ensembles, and its time on long curves.

Whole runs are held out. Both kinds get the same runs, through a study in memory.
"""

import sys
import time

import numpy as np
import pandas as pd

import nroy
from benchmarks.common import table
from benchmarks.data import DATA
from nroy.emulators.regimes import RegimeEmulators


def folds(runs, count):
    """Each of `count` shares of the rows, held out from the rest."""
    fold = np.random.default_rng(0).permutation(len(runs)) % count
    return [(runs[fold != k], runs[fold == k]) for k in range(count)]


def stated(name, **more):
    return {part: DATA / name / f"{part}.csv" for part in ("inputs", "outputs")} | more


def camels_cheap(size=60, repeats=8):
    runs = pd.read_csv(DATA / "camels_smf" / "runs.csv").query("level == 'low'")
    shuffled = (runs.sample(frac=1, random_state=k).drop(columns="level") for k in range(repeats))
    return stated("camels_smf"), [(one[:size], one[-400:]) for one in shuffled]


def camels_high():
    """Each `high` run in turn, with 60 cheap runs and the eight that are paired with them."""
    runs = pd.read_csv(DATA / "camels_smf" / "runs.csv")
    low, high = runs.query("level == 'low'"), runs.query("level == 'high'")
    splits = [
        (pd.concat([low[60 * k : 60 * k + 60], low[-8:], rest]), held)
        for k, (rest, held) in enumerate(folds(high, 8))
    ]
    return stated("camels_smf", levels=["low", "high"]), splits


def jets():
    return stated("jets"), folds(pd.read_csv(DATA / "jets" / "runs.csv"), 5)


def greenland():
    runs = pd.read_csv(DATA / "greenland" / "runs.csv").query("rcp == 45").dropna()
    return stated("greenland"), folds(runs.drop(columns="rcp"), 2)


def colibre():
    runs = pd.read_csv(DATA / "colibre" / "runs.csv")
    names = folds(runs.name.drop_duplicates(), 14)
    splits = [tuple(runs[runs.name.isin(part)] for part in pair) for pair in names]
    return {"inputs": DATA / "colibre" / "inputs.csv", "curves": {"gsmf": {}}}, splits


ENSEMBLES = {
    "`camels_smf`: 60 cheap runs, 8 times": camels_cheap,
    "`camels_smf`: each `high` run, from 7 and 68 cheap ones": camels_high,
    "`jets`: 5 folds": jets,
    "`colibre`: 14 folds, at each run's own x": colibre,
    "`greenland`: RCP 4.5, 2 folds": greenland,
}


def held_out(statement, splits, emulator):
    """The error and the sd of each held-out value, with a column for each output."""
    errors, sds = [], []
    for train, test in splits:
        study = nroy.Study.create(None, **statement, emulator=emulator, quiet=True, jobs=1)
        study.add(train)
        found = study.predict(test.drop(columns=test.filter(like="_sd").columns))
        names = [name for name in test if f"{name}_mean" in found]
        errors.append(test[names].to_numpy() - found[[f"{k}_mean" for k in names]].to_numpy())
        sds.append(found[[f"{name}_sd" for name in names]].to_numpy())
    return np.vstack(errors), np.vstack(sds)


def compared(label):
    statement, splits = ENSEMBLES[label]()
    (apart, apart_sd), (joint, sd) = (
        held_out(statement, splits, kind) for kind in (RegimeEmulators, None)
    )
    known = np.isfinite(apart + joint)
    rmse = [np.sqrt(np.mean(errors**2, axis=0, where=known)) for errors in (apart, joint)]
    ratios = rmse[1] / rmse[0]
    covers = [np.mean((np.abs(e) <= 3 * s)[known]) for e, s in ((apart, apart_sd), (joint, sd))]
    sharpness = np.sqrt(np.mean((joint / sd)[known] ** 2))
    row = [label, *(f"{one.mean():.4f}" for one in rmse), f"{np.median(ratios):.3f}"]
    row += [f"{ratios.max():.3f}", *(f"{cover:.1%}" for cover in covers), f"{sharpness:.2f}"]
    print(*row, sep=" | ", file=sys.stderr)
    return row


def fitting_time(points, noise):
    """CPU seconds to fit a damped oscillation, with four inputs and 80 runs."""
    rng, t = np.random.default_rng(0), np.linspace(0, 1, points)
    x = rng.random((80, 4))
    a, b, c, d = x.T[:, :, None]
    y = (1 + a) * np.exp(-2 * b * t) * np.cos((4 + 3 * c) * t) + d * t
    outputs = {f"y{k}": {"curve": "y", "x": at} for k, at in enumerate(t)}
    inputs = dict.fromkeys("abcd", (0, 1))
    study = nroy.Study.create(None, inputs=inputs, outputs=outputs, quiet=True, jobs=1)
    values = np.hstack([x, y + rng.normal(0, noise, y.shape)])
    study.add(pd.DataFrame(values, columns=[*inputs, *outputs]))
    start = time.process_time()
    study.predict(x[:1])
    return time.process_time() - start


def lengths():
    fitting_time(10, 0.0)  # loads the compiled code
    rows = []
    for noise in (0.0, 0.05):
        short, long = (fitting_time(points, noise) for points in (50, 500))
        rows.append([noise, f"{short:.1f}", f"{long:.1f}", f"{long / short:.2f}"])
    return table(["noise", "50 points (CPU s)", "500 points", "ratio"], rows)


def main(*labels):
    header = ["ensemble", "RMSE, separate", "RMSE, nroy", "median ratio", "worst point's ratio"]
    header += ["cover, separate", "cover, nroy", "sharpness"]
    chosen = [k for k in ENSEMBLES if not labels or any(label in k for label in labels)]
    tables = [table(header, map(compared, chosen))] * bool(chosen)
    return "\n\n".join(tables + ([lengths()] if not labels or "lengths" in labels else []))


if __name__ == "__main__":
    print(main(*sys.argv[1:]))

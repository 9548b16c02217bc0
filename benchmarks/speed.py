"""The sweep, the fits and single points, each as a ratio of CPU times in one run.

nroy is called only through its public interface. To compare with an earlier release too, name the
folder that holds its package in NROY_EARLIER, such as the src of an older checkout.
"""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import nroy
from benchmarks.common import scratch, seconds, table
from benchmarks.doors import run_command
from benchmarks.peers import plain_sklearn
from benchmarks.suite.scores import PROBLEMS, study_of
from nroy.examples import curve

CURVE, SWEPT, COMPARED = PROBLEMS["curve"], 4_000_000, 20_000
X = qmc.LatinHypercube(8, rng=0).random(80)
Y = CURVE.simulate(X)
INPUTS, OUTPUTS = [f"x{i}" for i in range(8)], [f"y{i}" for i in range(15)]
RUNS = pd.DataFrame(np.hstack([X, Y]), columns=[*INPUTS, *OUTPUTS])

# It is run by each release in turn, so it uses only what the first one had.
ONE_POINT = """
import sys, time
import nroy, pandas as pd

runs, seen, point = (pd.read_csv(f"{name}.csv") for name in ("runs", "seen", "point"))
inputs = dict.fromkeys(point.columns, (0, 1))
study = nroy.Study.create(sys.argv[1], inputs, list(seen.output), seen, quiet=True)
study.add(runs), study.wave(), study.predict(point)
start = time.process_time()
for _ in range(50):
    study.predict(point)
print((time.process_time() - start) / 50)
"""


def best(work, *arguments, repeats=3):
    return min(seconds(work, *arguments) for _ in range(repeats))


def peers():
    plain = partial(GaussianProcessRegressor, RBF(np.ones(8)), alpha=1e-6, optimizer=None)
    return [plain().fit(X, y) for y in Y.T]


def every_output(fits, points):
    return [fit.predict(points, return_std=True) for fit in fits]


def early_exit(fits, points):
    """Drop each point at the first output that rules it out, and try the best cutters first."""

    def kept(row, left):
        (mean, sd), (value, error) = fits[row].predict(left, return_std=True), seen[row]
        return np.abs(mean - value) <= 3 * np.hypot(sd, error)

    seen, order, left = np.transpose(CURVE.observed()), [], points
    while len(order) < len(fits) and len(left):
        others = (row for row in range(len(fits)) if row not in order)
        order.append(min(others, key=lambda row: kept(row, left[:2000]).sum()))
        left = left[kept(order[-1], left)]

    def sweep():
        left = points
        for row in order:
            left = left[kept(row, left)]

    return sweep


def sweeps(studies):
    """The first call reads the wave and makes its sieve. `check` computes everything."""
    points, fits, rows = np.random.default_rng(0).random((SWEPT, 8)), peers(), []
    plain = best(every_output, fits, points[:COMPARED]) / COMPARED
    early = best(early_exit(fits, points[:COMPARED])) / COMPARED
    for name, study in studies.items():
        with scratch() as path:
            study = nroy.Study.open(study.save(path), jobs=1, quiet=True)
            first, later = (best(study.region.contains, points, repeats=k) / SWEPT for k in (1, 2))
            inside = study.sample(COMPARED // 2).to_numpy()
            near = inside + np.random.default_rng(0).normal(0, 0.005, inside.shape)
            tested = np.vstack([near.clip(0, 1), points[: 10 * COMPARED]])
            differ = study.region.contains(tested) == study.check(tested).ruled_out
        ratios = [f"{ratio:.0f}" for ratio in (plain / first, plain / later, early / later)]
        rows.append([name, f"{1e9 * later:.0f}", *ratios, f"{differ.sum()} of {len(tested):,}"])
    header = ["`region.contains`", "ns a point", "times the baseline, first call", "later calls"]
    return table([*header, "times the early exit", "verdicts unlike `check`'s"], rows)


def fits(whole):
    """`whole` has no run yet, and is matched here."""
    plain = best(lambda: [plain_sklearn(X, y) for y in Y.T])
    times = {
        "`Emulator.fit`": best(nroy.Emulator(n_jobs=1).fit, X, Y),
        "the whole `match`": seconds(whole.match, CURVE.budget),
        "`calibrate`": seconds(whole.calibrate),
    }
    with scratch() as path:
        times["`report`"] = seconds(whole.report, path.with_suffix(".html"))
    rows = [[name, f"{time:.2f}", f"{time / plain:.2f}"] for name, time in times.items()]
    return table(["on `curve`", "CPU seconds", f"in plain fits, of {plain:.2f} s"], rows)


def likelihoods(studies):
    fits, rows = peers(), []
    plain = best(lambda: [every_output(fits, point[None]) for point in X]) / len(X)
    for name, study in studies.items():
        with scratch() as path:
            model = nroy.load(study.export(path.with_suffix(".npz")))
        points = model.sample(200).to_numpy()
        one = best(lambda: list(map(model.log_likelihood, points))) / len(points)  # noqa: B023
        rows.append([name, f"{1e6 * one:.0f}", f"{plain / one:.0f}"])
    return table(["one likelihood", "µs", f"times scikit-learn's {1e6 * plain:,.0f} µs"], rows)


def single_points():
    """Each release makes its own study from the same runs."""
    releases = {"now": dict(os.environ)}
    if earlier := os.environ.get("NROY_EARLIER"):
        releases["earlier"] = os.environ | {"PYTHONPATH": earlier}
    times = {"`Study.predict` of one point": [], "`nroy predict`": [], "`nroy status`": []}
    with scratch() as path:
        path.mkdir()
        seen = dict(zip(("value", "sd"), CURVE.observed(), strict=True), output=OUTPUTS)
        for name, frame in {"runs": RUNS, "seen": seen, "point": RUNS[INPUTS][:1] * 0.9}.items():
            pd.DataFrame(frame).to_csv(path / f"{name}.csv", index=False)
        for name, environment in releases.items():
            script = [sys.executable, "-c", ONE_POINT, name]
            found = [float(subprocess.check_output(script, cwd=path, env=environment))]
            for command in (["predict", name, "point.csv"], ["status", name]):
                found.append(best(run_command, command, path, environment, repeats=5))
            for row, time in zip(times.values(), found, strict=True):
                row.append(time)
    rows = [
        [name, *(f"{1e3 * t:,.1f}" for t in row), *(f"{t / row[0]:.1f}" for t in row[1:])]
        for name, row in times.items()
    ]
    return table(
        ["", *(f"ms, {name}" for name in releases), *["times as fast"] * bool(earlier)], rows
    )


def main():
    first, whole = study_of(CURVE, 0), study_of(CURVE, 0)
    first.add(RUNS), first.wave()
    warm = study_of(CURVE, 1)  # so that nothing timed pays for importing or compiling
    warm.match(40, waves=2), warm.calibrate(), warm.region.contains(np.tile(X, (2000, 1)))
    fitting = fits(whole)
    studies = {"one wave of 80 runs": first, "the whole match": whole}
    studies["the same, declared as a curve"] = joint = curve.create(None, quiet=True, jobs=1)
    joint.match(CURVE.budget)
    return "\n\n".join([sweeps(studies), fitting, likelihoods(studies), single_points()])


if __name__ == "__main__":
    print(main())

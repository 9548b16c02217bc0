"""The sweep and the fit, each as a ratio to scikit-learn in the same process."""

import sys
import time
import tracemalloc

import numpy as np
import pandas as pd

import nroy
from benchmarks.common import scratch, table
from benchmarks.data import DATA, levels, unit_inputs
from benchmarks.matching import OBSERVED, make_runs
from benchmarks.peers import plain_sklearn
from nroy.examples import curve, curve2
from nroy.matching.region import LARGEST_TILE, TILE
from nroy.numerics.threads import allowed_cores, thread_map
from tests.support import plain

POINTS = np.random.default_rng(0).random((2**21, 8))
CASES = {
    "80 runs": (curve, {None: 80}, None),
    "200 runs": (curve, {None: 200}, None),
    "80 low + 10 high": (curve2, {"low": 80, "high": 10}, None),
    "80 runs, multivariate": (curve, {None: 80}, ["multivariate"]),
}


def seconds(work, repeats=3):
    """The best of a few tries."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def first_wave(example, counts, rules):
    with scratch() as path:
        study = example.create(path, quiet=True)
        for level, count in counts.items():
            make_runs(study, study.design(count, level))
        study.wave(rules=rules)
        with study.workspace() as workspace:
            return workspace.history.region, study.runs()


def baseline_rates(runs):
    """Points a second: for all outputs, and dropping each point at the first that rules it out."""
    x = runs[curve.INPUTS].to_numpy()
    fits = [plain_sklearn(x, y) for y in curve.curve(x).T]
    points = POINTS[: 2 * TILE]

    def with_early_exit():
        left = points
        for fit, value in zip(fits, OBSERVED, strict=True):
            mean, sd = fit.predict(left, return_std=True)
            left = left[np.abs(mean - value) <= 3 * np.hypot(sd, curve.SD)]

    full = seconds(lambda: [fit.predict(points, return_std=True) for fit in fits])
    return len(points) / full, len(points) / seconds(with_early_exit)


def multiply_adds_a_second():
    """This processor's limit in double precision, as a large matrix product reaches it."""
    matrix = np.ones((2000, 2000))
    return len(matrix) ** 3 / seconds(lambda: matrix @ matrix)


def peak_megabytes(region, tiles):
    tracemalloc.start()
    for _ in thread_map()(region.contains, (POINTS[:LARGEST_TILE].copy() for _ in range(tiles))):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def sweep_row(label, limit):
    region, runs = first_wave(*CASES[label])
    rate = len(POINTS) / seconds(lambda: region.contains(POINTS, thread_map()))
    full, early = baseline_rates(runs)
    # Half of these points lie near the region's edge, where verdicts are hardest to agree on.
    near = POINTS[region.relaxed(0.5).contains(POINTS, thread_map())][:10_000]
    tested = np.vstack([near, POINTS[:10_000]])
    differing = region.contains(tested) != (plain.excess(region.cuts[0], tested) <= 0)
    # The least that a verdict can need: one output's mean, at 8 + 12 multiply-adds for each run.
    share = rate * 20 * len(runs) / limit
    memory = " / ".join(f"{peak_megabytes(region, tiles):.0f}" for tiles in (16, 128))
    ratios = [f"{rate / full:.0f}", f"{rate / early:.0f}"]
    checked = f"{differing.sum()} of {len(tested):,}"
    return [label, f"{1e9 / rate:.0f}", *ratios, f"{share:.0%}", checked, memory]


def sweeps():
    limit = multiply_adds_a_second()
    header = ["first wave of curve", "ns a point", "times the baseline", "with its early exit"]
    header += ["share of the limit", "verdicts that differ", "MB at 1 / 8 million points"]
    return table(header, [sweep_row(label, limit) for label in CASES])


def fit_row(label, x, y, level, repeats):
    ours = seconds(lambda: nroy.Emulator().fit(x, y, level=level), repeats)
    cheap = [(level == 0) & np.isfinite(column) for column in y.T]
    pairs = list(zip(cheap, y.T, strict=True))
    theirs = seconds(lambda: [plain_sklearn(x[rows], y[rows]) for rows, y in pairs], repeats)
    return [label, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"]


def fits():
    x = first_wave(*CASES["80 runs"])[1][curve.INPUTS].to_numpy()
    rows = [fit_row("curve, 80 runs", x, curve.curve(x), np.zeros(80, int), 3)]
    runs = pd.read_csv(DATA / "camels_smf" / "runs.csv")
    y = runs.filter(like="smf_").to_numpy()
    rows.append(fit_row("camels_smf", unit_inputs("camels_smf", runs), y, levels(runs), 1))
    return table(["fit", "nroy, with cross-validation (s)", "scikit-learn (s)", "ratio"], rows)


def main(parts=("sweeps", "fits")):
    tables = [globals()[part]() for part in parts]
    return "\n\n".join([f"On {allowed_cores()} cores.", *tables])


if __name__ == "__main__":
    print(main(*filter(None, [sys.argv[1:]])))

"""The largest studies that users bring, each in a process of its own to measure its memory."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

import nroy
from benchmarks.common import gigabytes, scratch, table
from benchmarks.data import scores
from benchmarks.speed import RUNS, SWEPT
from benchmarks.suite.scores import PROBLEMS
from benchmarks.suite.scores import study_of as suite_study


def study_of(width, outputs, count):
    """One wave on sums of sines, in which each input matters less than the one before."""
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 1.5, (2, width, outputs)) / np.arange(1, width + 1)[:, None] ** 0.7
    inputs, names = [f"x{i}" for i in range(width)], [f"y{i}" for i in range(outputs)]

    def simulate(x):
        return np.sin(x @ weights[0]) + (x @ weights[1]) * x[:, :1]

    truth, x, test = rng.random((1, width)), rng.random((count, width)), rng.random((1000, width))
    observed = pd.DataFrame({"output": names, "value": simulate(truth)[0], "sd": 0.05})
    with scratch() as path:
        study = nroy.Study.create(path, dict.fromkeys(inputs, (0, 1)), None, observed, quiet=True)
        study.add(pd.DataFrame(np.hstack([x, simulate(x)]), columns=[*inputs, *names]))
        volume = study.wave().volume
        predicted, kept = study.predict(test), study.region.contains(truth)[0]
    moments = (predicted.filter(like=part).to_numpy() for part in ("_mean", "_sd"))
    error, cover, _ = scores(simulate(test), *moments)
    verdict = "kept" if kept else "lost"
    return f"error {error:.2g}, cover {cover:.1%}; volume {volume:.1e}, true input {verdict}"


def long_sweep():
    study, rng = suite_study(PROBLEMS["curve"], 0), np.random.default_rng(0)
    study.add(RUNS), study.wave()
    hits = sum(study.region.contains(rng.random((SWEPT, 8))).sum() for _ in range(10**9 // SWEPT))
    return f"{hits:,} pass"


SIZES = {
    "inputs": ("60 inputs, 5 outputs and 600 runs", study_of, (60, 5, 600)),
    "outputs": ("500 outputs, 8 inputs and 200 runs", study_of, (8, 500, 200)),
    "sweep": ("a sweep of 1e9 points", long_sweep, ()),
}


def measured(name):
    label, work, arguments = SIZES[name]
    start, result = time.process_time(), work(*arguments)
    return [label, f"{time.process_time() - start:.0f}", gigabytes(), result]


def main(names=tuple(SIZES)):
    rows = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for row in pool.map(measured, names):
            rows.append(row)
            print(*row, sep=" | ", file=sys.stderr)
    return table(["study", "CPU time (s)", "peak memory (GB)", "result"], rows)


if __name__ == "__main__":
    print(main(*filter(None, [sys.argv[1:]])))

"""10,000 runs of 8 inputs and 10 noisy outputs, against 2,000 of them. Each has its own process."""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

import nroy
from benchmarks.common import gigabytes, scratch, seconds, table

INPUTS, OUTPUTS, NOISE = [f"x{i}" for i in range(8)], [f"y{i}" for i in range(10)], 0.1
RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(0, 1.5, (2, 8, 10)) / np.arange(1, 9)[:, None] ** 0.7


def exact(x):
    return np.sin(x @ WEIGHTS[0]) + (x @ WEIGHTS[1]) * x[:, :1]


X, TEST = RNG.random((10_000, 8)), RNG.random((2000, 8))
SD = exact(X).std(axis=0)
Y, NEW = (exact(x) + NOISE * SD * RNG.normal(size=(len(x), 10)) for x in (X, TEST))


def scored(label, time, mean, sd):
    """The error is from the simulator's mean, in sds of the output. The cover is of new runs."""
    errors, standardised = (
        np.sqrt(np.mean(((mean - exact(TEST)) / SD) ** 2, axis=0)),
        (NEW - mean) / sd,
    )
    cover = (f"{np.mean(np.abs(standardised) < k):.1%}" for k in (2, 3))
    return [
        label,
        f"{time:.0f}",
        gigabytes(),
        f"{errors.mean():.4f}",
        f"{errors.max():.4f}",
        *cover,
    ]


def emulator(count):
    fitted = nroy.Emulator()
    time = seconds(fitted.fit, X[:count], Y[:count])
    return [scored(f"`Emulator.fit`, {count:,} runs", time, *fitted.predict(TEST, return_std=True))]


def study(count):
    truth = np.full((1, 8), 0.4)
    seen = pd.DataFrame({"output": OUTPUTS, "value": exact(truth)[0], "sd": 0.03})
    with scratch() as path:
        made = nroy.Study.create(path, dict.fromkeys(INPUTS, (0, 1)), None, seen, quiet=True)
        made.add(pd.DataFrame(np.hstack([X, Y])[:count], columns=[*INPUTS, *OUTPUTS]))
        time, opened = seconds(made.wave), nroy.Study.open(path, quiet=True)
        made = None
        reading, predicted = seconds(opened.predict, truth), opened.predict(TEST)
        moments = (predicted.filter(like=part).to_numpy() for part in ("_mean", "_sd"))
        rows = [scored(f"a wave, {count:,} runs", time, *moments)]
        rows.append(["then reading it", f"{reading:.0f}", gigabytes(), *[""] * 4])
        assert opened.region.contains(truth)[0]
        for name, call in {
            "`region.contains`, 1,000,000 points": lambda: opened.region.contains(
                RNG.random((10**6, 8))
            ),
            "`design`, 20 runs": lambda: opened.design(20),
            "`calibrate`": opened.calibrate,
            "`export`": lambda: opened.export(path.with_suffix(".npz")),
        }.items():
            rows.append([name, f"{seconds(call):.0f}", gigabytes(), *[""] * 4])
            print(*rows[0], *rows[-1], file=sys.stderr, flush=True)
    return rows


def main():
    rows = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for work, count in ((study, 10_000), (emulator, 2000), (emulator, 10_000)):
            rows += pool.submit(work, count).result()
            print(rows, file=sys.stderr, flush=True)
    header = ["", "CPU seconds", "peak GB so far", "mean error", "worst output's"]
    return table([*header, "within 2 sd", "within 3 sd"], rows)


if __name__ == "__main__":
    print(main())

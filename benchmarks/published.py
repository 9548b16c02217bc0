"""nroy beside the errors of GP+ and TabPFN 2.5 that arXiv:2606.01427 gives.

The error is the RMSE over the output's sd. Runs are Sobol' points, with noise of 0.005 of that sd.
"""

import numpy as np
from scipy.stats import qmc

import nroy
from benchmarks.common import table

NOISE, TEST_POINTS = 0.005, 2000


def wing_weight(x):
    lowest = np.array([150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025])
    highest = np.array([200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08])
    values = lowest + x * (highest - lowest)
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = values.T
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    burden = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * burden + area * paint


def ackley(x):
    x = 15 * x - 5
    bowl = np.exp(-0.2 * np.sqrt(np.mean(x**2, axis=1)))
    return 20 + np.e - 20 * bowl - np.exp(np.cos(2 * np.pi * x).mean(axis=1))


def dixon_price(x):
    x = 20 * x - 10
    return (x[:, 0] - 1) ** 2 + (2 * x[:, 1:] ** 2 - x[:, :-1]) ** 2 @ np.arange(2, x.shape[1] + 1)


CASES = (  # with the inputs, the runs, and the published errors of GP+ and of TabPFN
    ("wing weight", wing_weight, 10, 100, 0.016, 0.033),
    ("wing weight", wing_weight, 10, 400, 0.007, 0.013),
    ("Ackley", ackley, 10, 100, 0.301, 0.378),
    ("Ackley", ackley, 10, 400, 0.213, 0.210),
    ("Dixon-Price", dixon_price, 10, 100, 0.442, 0.427),
    ("Dixon-Price", dixon_price, 10, 400, 0.279, 0.162),
    ("Dixon-Price", dixon_price, 40, 400, 0.455, 0.480),
)


def scores(function, width, count, seed):
    """The error and the cover, both for new runs with their noise."""
    rng = np.random.default_rng(seed)
    x = qmc.Sobol(width, rng=rng).random_base2(count.bit_length())[:count]
    test = rng.random((TEST_POINTS, width))
    truth = function(test)
    y, new = (v + rng.normal(0, NOISE * truth.std(), len(v)) for v in (function(x), truth))
    mean, sd = nroy.Emulator(n_jobs=1).fit(x, y).predict(test, return_std=True)
    return np.sqrt(np.mean((mean - new) ** 2)) / truth.std(), np.mean(abs(mean - new) <= 3 * sd)


def main(seeds=5):
    rows, ratios = [], []
    for name, function, width, count, *published in CASES:
        found = [scores(function, width, count, seed) for seed in range(seeds)]
        error, cover = np.median(found, axis=0)
        ratios.append(error / min(published))
        ours = f"{error:.3g}", f"{cover:.1%}", f"{ratios[-1]:.2f}"
        rows.append([name, width, count, *published, *ours])
    rows.append(["geometric mean", *[""] * 6, f"{np.exp(np.mean(np.log(ratios))):.2f}"])
    header = ["function", "inputs", "runs", "GP+", "TabPFN", "nroy", "its cover", "over the best"]
    return table(header, rows)


if __name__ == "__main__":
    print(main())

"""The standard two-level test functions, each on the unit cube, as (low, high)."""

import numpy as np
from scipy.stats import qmc

from benchmarks.data import Split


def forrester(x):
    t = x[:, 0]
    high = (6 * t - 2) ** 2 * np.sin(12 * t - 4)
    return 0.5 * high + 10 * (t - 0.5) - 5, high


def currin(x):
    def high(a, b):
        rational = (2300 * a**3 + 1900 * a**2 + 2092 * a + 60) / (
            100 * a**3 + 500 * a**2 + 4 * a + 20
        )
        return (1 - np.exp(-1 / (2 * np.maximum(b, 1e-12)))) * rational

    a, b = x.T
    low = sum(high(a + s, np.maximum(b + t, 0)) for s in (-0.05, 0.05) for t in (-0.05, 0.05)) / 4
    return low, high(a, b)


def park(x):
    a, b, c, d = np.maximum(x, 1e-8).T
    high = a / 2 * (np.sqrt(1 + (b + c**2) * d / a**2) - 1) + (a + 3 * d) * np.exp(1 + np.sin(c))
    return (1 + np.sin(a) / 10) * high - 2 * a + b**2 + c**2 + 0.5, high


def borehole(x):
    lowest = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    highest = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    well, reach, upper, head, lower, foot, length, flow = (lowest + x * (highest - lowest)).T
    ratio = np.log(reach / well)
    drag = 2 * length * upper / (ratio * well**2 * flow) + upper / lower
    drive = upper * (head - foot) / ratio
    return 5 * drive / (1.5 + drag), 2 * np.pi * drive / (1 + drag)


FUNCTIONS = {
    "forrester": (forrester, 1),
    "currin": (currin, 2),
    "park": (park, 4),
    "borehole": (borehole, 8),
}


def two_level(name, seed):
    """10 low and 3 high runs per input, in separate Latin hypercubes, and 1,000 test points."""
    function, width = FUNCTIONS[name]
    rng = np.random.default_rng(seed)
    low, high = (qmc.LatinHypercube(width, rng=rng).random(n * width) for n in (10, 3))
    test = rng.random((1000, width))
    y = np.concatenate([function(low)[0], function(high)[1]])
    level = np.repeat([0, 1], [len(low), len(high)])
    return Split(np.vstack([low, high]), y[:, None], level, test, function(test)[1][:, None])

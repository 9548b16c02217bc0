"""Links between two levels, of many kinds, each learned from one to eight top-level runs."""

from itertools import product

import numpy as np
from scipy.stats import qmc

import nroy
from benchmarks.common import table
from benchmarks.data import Split, scores

WIDTHS = (1, 2, 4)
COUNTS = {"1 or 2 runs": (1, 2), "3 to 8 runs": range(3, 9)}

# The two levels at x. f is smooth, g is another like it, and w is wiggly; each has an sd of 1.
KINDS = {
    "offset and scale": lambda x, f, g, w: (f(x), 1.5 * f(x) + 1),
    "linear": lambda x, f, g, w: (f(x), 1.8 * f(x) + _plane(x) - 2),
    "linear, with wiggles": lambda x, f, g, w: (f(x), 1.5 * f(x) + _plane(x) + 0.2 * w(x)),
    "small and smooth": lambda x, f, g, w: (f(x), f(x) + 0.05 * g(x)),
    "large and smooth": lambda x, f, g, w: (f(x), f(x) + g(x)),
    "small and wiggly": lambda x, f, g, w: (f(x), f(x) + 0.1 * w(x)),
    "large and wiggly": lambda x, f, g, w: (f(x), f(x) + 0.7 * w(x)),
    "nonlinear": lambda x, f, g, w: (f(x), f(x) + 0.4 * f(x) ** 2),
    "shifted": lambda x, f, g, w: (f(x), f(x + 0.08)),
    "bump": lambda x, f, g, w: (f(x), f(x) + 0.05 * g(x) + np.exp(-50 * (x[:, 0] - 0.6) ** 2)),
    "positive, with a factor": lambda x, f, g, w: (np.exp(f(x)), np.exp(1.2 * f(x) + 0.1 * g(x))),
    "positive, with a bias": lambda x, f, g, w: (np.exp(f(x)), np.exp(f(x)) + 1 + 0.1 * g(x)),
}


def _plane(x):
    return (x - 0.5).sum(axis=1) * np.sqrt(12 / x.shape[1])


def _waves(rng, width, frequency):
    """A random sum of cosines, with a mean of 0 and an sd of 1 over the unit cube."""
    frequencies = rng.normal(0, frequency / np.sqrt(width), (width, 12))
    phases = rng.uniform(0, 2 * np.pi, 12)
    sample = np.cos(rng.random((1000, width)) @ frequencies + phases).sum(axis=1)
    return lambda x: (np.cos(x @ frequencies + phases).sum(axis=1) - sample.mean()) / sample.std()


def linked(kind, width, count, seed):
    """15 cheap runs per input, `count` top-level runs elsewhere, and 300 test points."""
    rng = np.random.default_rng([seed, width])
    f, low = _waves(rng, width, 4), qmc.LatinHypercube(width, rng=rng).random(15 * width)
    rng = np.random.default_rng([seed, width, count])
    parts = f, _waves(rng, width, 4), _waves(rng, width, 14)
    high, test = qmc.LatinHypercube(width, rng=rng).random(count), rng.random((300, width))
    y = np.concatenate([KINDS[kind](low, *parts)[0], KINDS[kind](high, *parts)[1]])
    level = np.repeat([0, 1], [len(low), count])
    truth = KINDS[kind](test, *parts)[1]
    return Split(np.vstack([low, high]), y[:, None], level, test, truth[:, None])


def score(split):
    """Error, cover, and the median sd as a share of the output's."""
    emulator = nroy.Emulator(n_jobs=1).fit(split.x, split.y, level=split.level)
    mean, sd = emulator.predict(split.x_test, return_std=True)
    return (*scores(split.y_test, mean, sd)[:2], np.median(sd) / split.y_test.std())


def cell(found):
    """Cover is a mean, so that every failure counts. The others are geometric means."""
    error, cover, sd = np.reshape(found, (-1, 3)).T
    return (
        f"{np.exp(np.log(error).mean()):.3f} / {cover.mean():.1%} / {np.exp(np.log(sd).mean()):.3f}"
    )


def main(seeds=range(6)):
    found = {
        kind: [
            [score(linked(kind, *case)) for case in product(WIDTHS, counts, seeds)]
            for counts in COUNTS.values()
        ]
        for kind in KINDS
    }
    found["all"] = list(zip(*found.values(), strict=True))
    rows = [[kind, *map(cell, columns)] for kind, columns in found.items()]
    return table(["error / cover / sd", *COUNTS], rows)


if __name__ == "__main__":
    print(main())

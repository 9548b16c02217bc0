"""A plain regression on the inputs, which gives a first idea of many outputs at once."""

from collections.abc import Iterator

import numpy as np

from nroy.arrays import Array

PILOT_RUNS = 300
"""The most in one regression, for it to stay quick."""
_RIDGES = (1e-3, 0.03, 0.3, 3.0)


def pilot_errors(x: Array, centred: Array) -> Iterator[Array]:
    """The leave-one-out errors of each column under kernel ridge regression, for a few ridges."""
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-12) / np.sqrt(x.shape[1])
    products = x @ x.T
    squared = products.diagonal()[:, None] + products.diagonal() - 2 * products
    kernel = 4 + products + 0.3 * products**2 + 0.3 * np.exp(-squared / 2)
    for ridge in _RIDGES:
        precision = np.linalg.inv(kernel + ridge * np.eye(len(x)))
        yield (precision / precision.diagonal()[:, None]) @ centred

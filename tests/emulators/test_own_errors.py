"""Stated errors that come from each run's own count."""

import numpy as np
import pandas as pd
import pytest

import nroy
from nroy.emulators.gp.own_errors import expected_variances

POINTS = np.random.default_rng(0).random((500, 3))
FORMS = {
    "counts": (lambda n: 1.0 * n, np.sqrt),
    "logs": (lambda n: np.log(n + 0.5), lambda n: (n + 0.5) ** -0.5),
}


def rate(x):
    return np.exp(1.2 + 1.5 * x[:, 0] - x[:, 1] + 0.5 * np.sin(3 * x[:, 2]))


@pytest.mark.parametrize("form", FORMS)
def test_errors_from_a_runs_own_count_do_not_bias_the_emulator(form):
    """Taken as they stand, they give a bias of a third of the noise's sd."""
    value, sd = FORMS[form]
    biases, sizes = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = rng.random((100, 3))
        counts, new = rng.poisson(rate(x)), value(rng.poisson(rate(POINTS), (100, len(POINTS))))
        emulator = nroy.Emulator(output_transform="none").fit(x, value(counts), sd=sd(counts))
        mean, spread = emulator.predict(POINTS, return_std=True)
        biases.append((mean - new).mean() / new.std(axis=0).mean())
        sizes.append(np.sqrt(np.mean(((new - mean) / spread) ** 2)))
    assert abs(np.mean(biases)) < 0.13
    assert 0.9 < np.mean(sizes) < 1.08


def test_nor_do_they_bias_a_curve():
    value, sd = FORMS["logs"]
    rng, bins = np.random.default_rng(1), np.arange(6)
    x, names = rng.random((150, 3)), [f"n@{k}" for k in bins]
    counts = rng.poisson(np.outer(rate(x), 3 * 0.75**bins))
    runs = np.hstack([x, value(counts), sd(counts)])
    study = nroy.Study.create(
        None, dict.fromkeys("abc", (0, 1)), curves={"n": {"x": bins.tolist()}}, quiet=True
    )
    study.add(pd.DataFrame(runs, columns=[*"abc", *names, *(f"{name}_sd" for name in names)]))
    means = study.predict(POINTS).filter(like="_mean").to_numpy()
    new = value(rng.poisson(np.outer(rate(POINTS), 3 * 0.75**bins), (100, *means.shape)))
    assert abs((means - new).mean()) < 0.13 * new.std(axis=0).mean()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["of the mean", "of the run's length", "constant", "zero"])
def test_errors_that_owe_nothing_to_a_runs_noise_are_taken_as_stated(kind, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((100, 3))
    variances = {
        "of the mean": rate(x),
        "of the run's length": rng.choice([1.0, 4.0], 100, p=[0.8, 0.2]),
        "constant": np.full(100, 2.0),
        "zero": np.zeros(100),
    }[kind][:, None]
    y = rng.normal(rate(x)[:, None], np.sqrt(variances))
    np.testing.assert_array_equal(
        expected_variances(x, np.zeros(100, int), y, variances), variances
    )

import numpy as np
import pytest
from scipy.special import ndtr

from nroy.emulators.gp.classifier import Classifier
from tests.support.cube import hypercube

BOUNDARIES = {
    "plane": lambda x: x[:, 0] + 0.5 * x[:, 1] > 0.8,
    "disc": lambda x: np.hypot(x[:, 0] - 0.5, x[:, 1] - 0.4) < 0.35,
}


@pytest.mark.parametrize("inside", BOUNDARIES.values(), ids=BOUNDARIES)
@pytest.mark.parametrize("seed", range(3))
def test_a_boundary_is_found_and_never_passed_with_confidence(inside, seed):
    x, new = hypercube(80, 4, seed), hypercube(2000, 4, 10)
    classifier = Classifier.fit(x, inside(x), np.arange(4))
    right = np.where(inside(new), 1, -1) * classifier.scores(new)
    assert classifier.is_informative(inside(x), x)
    assert np.mean(right > 0) > 0.88
    assert np.mean(right < -3) <= 0.002


def test_noisy_labels_give_back_the_chances_that_drew_them():
    rng, x, new = np.random.default_rng(0), hypercube(500, 2), hypercube(500, 2, 1)
    classifier = Classifier.fit(x, rng.random(500) < ndtr(3 * x[:, 0] - 1), np.arange(2))
    assert np.abs(ndtr(classifier.scores(new)) - ndtr(3 * new[:, 0] - 1)).mean() < 0.04


def test_labels_that_fall_at_random_seldom_seem_to_teach_anything():
    fooled = 0
    for seed in range(40):
        x, labels = hypercube(60, 3, seed), np.random.default_rng(seed).random(60) < 0.2
        fooled += Classifier.fit(x, labels, np.arange(3)).is_informative(labels, x)
    assert fooled <= 2

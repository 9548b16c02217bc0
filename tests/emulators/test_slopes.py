"""The derivatives of a kernel, against differences."""

import numpy as np
import pytest

from nroy.emulators.gp.correlations import ANOVA, CORRELATIONS, FAMILIES
from nroy.emulators.gp.kernel import CUBIC, QUARTIC, Kernel, as_features
from nroy.emulators.gp.slopes import kernel_slopes
from nroy.emulators.protocol import differenced


@pytest.mark.parametrize("odds", [[], [0.1, 3.0, 0.5, 2.0, 0.0]])
def test_every_family_of_correlation_has_its_derivative(odds):
    rng = np.random.default_rng(0)
    centres, x, weights = (
        as_features(rng.random((6, 3)), rng.random(6)),
        as_features(rng.random((4, 3)), rng.random(4)),
        rng.random((4, 6)),
    )
    for correlation in [ANOVA] if odds else filter(None, CORRELATIONS.values()):
        kernel = Kernel(
            np.array([[0, 1], [2, CUBIC], [1, QUARTIC]]),
            np.ones(3),
            np.array([2.0, 5, 1, 1, 0]),
            0.7,
            correlation,
            np.array(odds),
        )
        expected = differenced(
            lambda at, k=kernel: (k.matrix(at, centres) * weights).sum(axis=1), x
        )
        np.testing.assert_allclose(
            kernel_slopes(kernel, centres, x, weights), expected, rtol=1e-5, atol=1e-7
        )
    assert {one.family for one in (ANOVA, *filter(None, CORRELATIONS.values()))} == set(
        range(len(FAMILIES))
    )

import numpy as np
import pytest
from scipy.stats import chi2, norm

from nroy.emulators.tangent import tangent_at
from nroy.emulators.transforms import ASINH, LOG, LOGIT, SQRT, Transform


def implausibility(transform, mean, s, z, sigma):
    kind, unit = transform[:2]
    centre, sd = unit * np.array(np.vectorize(tangent_at)(kind, mean, s, z / unit, sigma / unit))
    return np.abs(z - centre) / np.hypot(sd, sigma)


@pytest.mark.parametrize("kind", [LOG, SQRT, LOGIT, ASINH])
def test_the_implausibility_is_the_least_joint_misfit_on_a_fine_grid(kind):
    rng, transform = np.random.default_rng(kind), Transform(kind, 1.0 if kind == LOGIT else 0.3)
    mean, observed = rng.uniform(0.2, 3, (2, 150)) - (kind != SQRT) * 1.5
    s, share = 10 ** rng.uniform(-1.5, 0.3, (2, 150))
    z = transform.backward(observed)
    sigma = share * 0.3 / transform.slope(z)
    t = mean + np.linspace(0, 1, 20001)[:, None] * (observed - mean)
    misfit = ((z - transform.backward(t)) / sigma) ** 2 + ((t - mean) / s) ** 2
    found = implausibility(transform, mean, s, z, sigma)
    np.testing.assert_allclose(found, np.sqrt(misfit.min(axis=0)), rtol=3e-3, atol=1e-3)


def test_it_is_exact_when_either_error_vanishes_and_tends_to_zero_as_one_grows():
    log, one = Transform(LOG), np.ones(1)
    assert implausibility(log, 0 * one, one / 2, 20 * one, 1e-9 * one) == pytest.approx(
        2 * np.log(20)
    )
    assert implausibility(log, 0 * one, 0 * one, 20 * one, 2 * one) == pytest.approx(19 / 2)
    for z in (1e-3, 1e3):
        assert implausibility(log, 0 * one, 1e3 * one, z * one, z / 10 * one) < 0.01


@pytest.mark.parametrize("s", [0.1, 1.0, 2.0])
def test_ten_log_outputs_lose_the_truth_no_more_often_than_normal_ones(s):
    rng, count = np.random.default_rng(0), 100_000
    truth = np.exp(s * rng.normal(size=count))
    sigma = np.full(count, 0.05)
    z = truth + sigma * rng.normal(size=count)
    each = implausibility(Transform(LOG), np.zeros(count), np.full(count, s), z, sigma)
    assert np.mean(each > 3) < 1.3 * 2 * norm.sf(3)
    assert np.mean((each.reshape(-1, 10) ** 2).sum(axis=1) > chi2.isf(0.005, 10)) < 0.007


@pytest.mark.parametrize("sigma", [1e-150, 1e-30, 1e-13, 1e-9])
def test_an_exact_zero_is_as_far_on_a_square_root_scale_as_its_sds_say(sigma):
    mean, s = np.meshgrid([-1, 0.01, 0.3, 2, 9], [0.01, 0.2, 1, 5, 40])
    found = implausibility(Transform(SQRT), mean, s, 0.0, sigma)
    np.testing.assert_allclose(found, np.maximum(mean, 0) / s, rtol=0.01, atol=1e-6)

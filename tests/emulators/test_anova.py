"""The ANOVA correlation: when it is chosen, and that every path computes the same one."""

import numpy as np
import pytest

from nroy import Emulator
from nroy.emulators.gp import records
from nroy.emulators.gp.slopes import prediction_slopes
from tests.support import plain
from tests.support.cube import hypercube

POINTS = np.random.default_rng(0).random((500, 5))


def in_pairs(x):
    return np.sin(7 * x[:, 0]) * x[:, 1] + x[:, 2] / (1 + np.exp(4 - 8 * x[:, 3])) + x[:, 4] ** 2


def entangled(x):
    return np.sin(x @ [2.0, 1.5, -2.0, 1.0, 1.5])


def kernel_of(emulator):
    return emulator.outputs_[0].stages[0].kernel


def test_sums_of_small_effects_are_predicted_better_with_it_and_none_much_worse():
    ratios, standardised = [], []
    for x in (hypercube(80, 5, seed=seed) for seed in range(6)):
        chosen, gaussian = (
            Emulator(covariance=name, output_transform="none").fit(x, in_pairs(x))
            for name in ("auto", "gaussian")
        )
        mean, sd = chosen.predict(POINTS, return_std=True)
        errors = mean - in_pairs(POINTS)
        ratios.append(errors.std() / (gaussian.predict(POINTS) - in_pairs(POINTS)).std())
        standardised.append(errors / sd)
    assert np.exp(np.log(ratios).mean()) < 0.9
    assert max(ratios) < 1.25
    assert 0.5 < np.std(standardised) < 1.5


def test_it_is_not_chosen_where_all_the_inputs_interact():
    designs = (hypercube(80, 5, seed) for seed in range(4))
    names = [kernel_of(Emulator().fit(x, entangled(x))).correlation.name for x in designs]
    assert names[0] == "gaussian"
    assert "anova" not in names


def with_anova(dear=0, **options):
    """Fitted to the first design on which it is chosen, as it is on most."""
    level = np.repeat([0, 1], [80, dear])
    for seed in range(6):
        x = np.vstack([hypercube(80, 5, seed), POINTS[:dear] ** 2])
        y = in_pairs(x) + level * 0.2 * np.cos(3 * x[:, 0])
        emulator = Emulator(output_transform="none", **options).fit(x, y, level=level)
        if kernel_of(emulator).correlation.name == "anova":
            return emulator
    pytest.fail("It is chosen on no design.")


@pytest.mark.parametrize("link", [{}, {"gamma": 0.3}])
def test_the_compiled_and_the_stored_emulator_agree_with_the_plain_one(link):
    emulator = with_anova(8, links={1: link})
    stored = records.from_record(records.to_record(emulator.outputs_[0]))
    assert stored.top.below.kernel.correlation.name == "anova"
    assert stored.top.kernel.correlation.name == ("anova" if link else "gaussian")
    features = stored.scaling.features(POINTS)
    mean, variance = plain.adjusted(emulator.outputs_[0].top, features)
    sites, found = stored.top.locate(features)
    assert found == pytest.approx(mean, abs=1e-5)
    assert stored.top.adjusted_variance(sites) == pytest.approx(variance, rel=1e-3)


def test_its_slopes_are_those_of_its_predictions():
    fit, x, step = with_anova().outputs_[0], POINTS[:20], 1e-4
    slopes = prediction_slopes(fit, x, 0)
    for column, shift in enumerate(step * np.eye(5)):
        up, down = fit.predict(x + shift, 0), fit.predict(x - shift, 0)
        assert slopes.mean[:, column] == pytest.approx((up.mean - down.mean) / 2 / step, abs=1e-4)
        change = (up.adjusted_variance - down.adjusted_variance) / 2 / step
        assert slopes.adjusted_variance[:, column] == pytest.approx(change, rel=1e-3, abs=1e-6)

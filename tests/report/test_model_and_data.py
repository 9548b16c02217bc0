"""The corner plot, the misfits and the regimes, against answers that are known."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.path import Path

from nroy import StateError, Study
from nroy.report import listings
from nroy.report.brushing import linked_view
from nroy.report.figures.corner import density, holding
from tests.support.reports import assert_nothing_is_cut_off, rows_of, seen, words

SQUARE = dict.fromkeys("ab", (0, 1))


def created(observations, simulate, count=20, inputs=SQUARE, **sections):
    study = Study.create(None, inputs, None, observations, jobs=1, quiet=True, **sections)
    x = study.design(count)
    study.add(x.join(pd.DataFrame(simulate(x))))
    return study


def test_the_contours_are_the_ellipses_of_a_normal_posterior():
    observed = {"sum": (1.0, 0.03), "difference": (0.0, 0.12)}
    study = created(observed, lambda x: {"sum": x.a + x.b, "difference": x.a - x.b})
    study.wave()
    study.calibrate(3000)
    figure = study.plot("corner", inputs=["a", "b"])
    contours = [one for one in figure.axes[1].collections if isinstance(one, ContourSet)]
    total, apart = np.random.default_rng(0).normal([1, 0], [0.03, 0.12], (4000, 2)).T
    exact = np.column_stack([total + apart, total - apart]) / 2
    for contour, share in zip(contours, (0.9, 0.5), strict=True):
        outline = contour.get_paths()[0].vertices
        radii = np.hypot((outline.sum(axis=1) - 1) / 0.03, np.diff(outline)[:, 0] / 0.12)
        assert np.median(radii) == pytest.approx(np.sqrt(-2 * np.log(1 - share)), rel=0.08)
        assert Path(outline).contains_points(exact).mean() == pytest.approx(share, abs=0.04)
    median, ends = figure.axes[0].texts[0].get_text().split("\n")
    wanted = 0.5 + np.hypot(0.03, 0.12) / 2 * np.array([0, -1.645, 1.645])
    np.testing.assert_allclose(np.array([median, *ends.split(" to ")], float), wanted, atol=0.012)


def test_a_ring_keeps_its_hole_and_a_flat_density_stays_flat():
    rng, edges, both = np.random.default_rng(0), np.linspace(-1, 1, 41), np.array([True, True])
    angle, radius = rng.uniform(0, 2 * np.pi, 4000), rng.normal(0.7, 0.03, 4000)
    counts = np.histogram2d(radius * np.cos(angle), radius * np.sin(angle), edges)[0]
    found = density(counts, both)
    exact = 2 * np.pi * 0.7 * 2 * 1.645 * 0.03 / 4  # the share of the square that holds 90%
    assert 0.8 * exact < np.mean(found >= holding(0.9, found, counts)) < 1.4 * exact
    flat = density(np.histogram2d(*rng.uniform(-1, 1, (2, 4000)), edges)[0], both)
    assert 0.75 < flat.min() / flat.mean() < flat.max() / flat.mean() < 1.25


def test_a_corner_takes_choices_and_integers_and_leaves_out_what_was_held():
    inputs = SQUARE | {"n": {"min": 1, "max": 5, "integer": True}, "k": {"choices": ["p", "q"]}}
    study = created(
        {"y": (3.0, 0.1), "z": (1.0, 0.1)},
        lambda x: {"y": x.n + 0.1 * x.a, "z": (x.k == "q") + 0.1 * x.b},
        30,
        inputs,
    )
    study.wave()
    study.calibrate(300, set={"b": 0.5})
    figure = study.plot("corner")
    assert len(figure.axes) == 6 and {"q100%", "33 to 3"} <= words(figure)
    assert_nothing_is_cut_off(figure)
    with pytest.raises(StateError, match="needs two inputs"):
        study.plot("corner", inputs=["a", "b"])


def test_each_misfit_is_in_the_sd_of_its_observation():
    """The first two pin a and b at a half, so the others miss by known amounts."""
    table = pd.DataFrame(
        [
            {"name": "first", "output": "p", "value": 0.5, "sd": 0.001},
            {"name": "second", "output": "q", "value": 0.5, "sd": 0.001},
            {"name": "low", "output": "r", "value": 0.8, "sd": 0.1},
            {"name": "high", "output": "r", "value": 1.3, "sd": 0.2},
            {"name": "range", "output": "r", "min": 0.0, "max": 1.2},
            {"name": "floor", "output": "r", "min": -5.0},
        ]
    )
    study = created(table, lambda x: {"p": x.a, "q": x.b, "r": x.a + x.b})
    study.wave()
    axes = study.plot("misfits").axes[0]
    assert [text.get_text() for text in axes.get_yticklabels()] == list(table.name)
    np.testing.assert_allclose(axes.lines[-1].get_xdata(), [0, 0, 2, -1.5, 2, 0], atol=0.4)
    runs = study.runs()
    closest = runs.loc[np.maximum((runs.a - 0.5).abs(), (runs.b - 0.5).abs()).idxmin()]
    assert f"closest run: {closest.run}" in words(axes.figure)
    assert axes.lines[-2].get_xdata()[2] == pytest.approx((closest.r - 0.8) / 0.1)
    with seen(study) as snapshot:
        observed = [row["observed"] for row in rows_of(listings.observations(snapshot))]
    assert observed[-2:] == ["0 to 1.2", "at least \N{MINUS SIGN}5"]


def test_no_observation_is_left_out_however_many_there_are():
    observed = {f"y{k}": (k + 0.5 + 9 * (k == 137), 1.0) for k in range(200)}
    study = created(observed, lambda x: {f"y{k}": x.a + k for k in range(200)}, 6)
    every, worst = study.plot("misfits").axes
    medians = every.lines[-1].get_ydata()
    assert len(medians) == 200 and medians[137] == pytest.approx(-9, abs=0.3)
    assert "y137" in [text.get_text() for text in worst.get_yticklabels()]


def test_regimes_are_drawn_where_they_hold_and_are_never_averaged():
    inputs = {"idle": (0, 1)} | SQUARE
    study = created({"y": (10.5, 0.1)}, lambda x: {"y": x.b + 10 * (x.a > 0.6)}, 50, inputs)
    study.wave()
    runs, chances, _ = study.plot("regimes").axes
    assert runs.get_xlabel() == chances.get_xlabel() == "a"
    for dots, curve in zip(runs.lines, chances.lines, strict=False):
        upper, (a, chance) = dots.get_ydata()[0] > 5, curve.get_data()
        assert ((dots.get_xdata() > 0.6) == upper).all()
        np.testing.assert_allclose(chance[a > 0.75], upper, atol=0.05)
        np.testing.assert_allclose(chance[a < 0.45], not upper, atol=0.05)
    with seen(study) as snapshot:
        values = linked_view(snapshot)["outputs"][0]["values"]
    assert 10 < min(values) < max(values) < 11

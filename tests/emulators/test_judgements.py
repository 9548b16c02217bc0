"""Each judgement that an expert can state lowers the held-out error where it is true."""

import numpy as np
import pytest

from tests.support.cube import create, hypercube, named, rmse, runs_of

FORMS = """
import numpy as np

def ripple(inputs):
    return np.sin(25 * inputs["x0"])

def edge(inputs):
    return np.sin(14 * inputs["x1"])
"""


def held_out_error(path, function, width, count, judgement, seed):
    study = create(path, width, outputs={"y0": judgement})
    (study.path / "forms.py").write_text(FORMS)
    study.add(runs_of(function, hypercube(count, width, seed)))
    test = hypercube(300, width, seed=99)
    return rmse(study.predict(named("x", test)).y0_mean - function(test))


def ripple(x):
    return np.sin(25 * x[:, 0])


def rough(x):
    """Like a Brownian path."""
    frequencies = np.arange(1, 200)
    return np.sin(3 * x * frequencies + frequencies**2) @ (1 / frequencies)


CASES = {
    "lengths": (lambda x: ripple(x) + x[:, 1], 3, 16, {"lengths": {"x0": 0.12, "x1": 9, "x2": 9}}),
    "active": (lambda x: np.sin(7 * x[:, 0] * x[:, 1]), 10, 18, {"active": ["x0", "x1"]}),
    "interactions": (
        lambda x: (x[:, 0] - 0.5) * (x[:, 1] - 0.5) + ((x - 0.5) ** 2).sum(axis=1),
        5,
        15,
        {"interactions": [["x0", "x1"]]},
    ),
    "log": (lambda x: np.exp(4 * x[:, 0] - 3 * x[:, 1]), 2, 10, {"transform": "log"}),
    "sqrt": (lambda x: (x[:, 0] ** 2 + x[:, 1] ** 2) ** 2, 2, 9, {"transform": "sqrt"}),
    "logit": (lambda x: 1 / (1 + np.exp(9 * (x[:, 0] - x[:, 1]))), 2, 10, {"transform": "logit"}),
    "basis": (lambda x: 3 * ripple(x) + x[:, 1], 2, 10, {"basis": ["forms.py:ripple"]}),
    "mean": (lambda x: ripple(x) + x[:, 1], 2, 8, {"mean": "forms.py:ripple"}),
    "monotone": (
        lambda x: np.tanh(25 * (x[:, 0] - 0.4)),
        1,
        14,
        {"monotone": {"x0": "increasing"}},
    ),
    "boundary": (
        lambda x: np.sin(14 * x[:, 1]) + x[:, 0] * (1 + x[:, 1]),
        2,
        8,
        {"boundary": {"input": "x0", "at": 0, "value": "forms.py:edge"}},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_true_judgement_lowers_the_held_out_error(tmp_path, case):
    *problem, judgement = CASES[case]
    plain = {"transform": "none"} if "transform" in judgement else {}
    without, stated = (
        np.mean([held_out_error(tmp_path / f"{k}{s}", *problem, given, s) for s in range(3)])
        for k, given in enumerate((plain, judgement))
    )
    assert stated < 0.9 * without


@pytest.mark.parametrize("stated", [{"covariance": "matern52"}, {"power": 1.0}])
def test_a_rough_family_beats_a_smooth_one_on_a_rough_output(tmp_path, stated):
    smooth, rougher = (
        np.mean([held_out_error(tmp_path / f"{k}{s}", rough, 1, 40, given, s) for s in range(3)])
        for k, given in enumerate(({"covariance": "gaussian"}, stated))
    )
    assert rougher < smooth


def test_an_output_is_exact_on_its_boundary(tmp_path):
    function, width, count, judgement = CASES["boundary"]
    study = create(tmp_path, width, outputs={"y0": judgement})
    (study.path / "forms.py").write_text(FORMS)
    study.add(runs_of(function, hypercube(count, width)))
    x = hypercube(20, 2, seed=1) * [0, 1]
    predicted = study.predict(x)
    np.testing.assert_allclose(predicted.y0_mean, function(x), atol=1e-12)
    assert predicted.y0_sd.max() < 1e-12


def test_smoothing_along_a_curve_lowers_the_error_and_still_covers_raw_runs(tmp_path):
    along, rng, x = np.linspace(0, 1, 12), np.random.default_rng(0), hypercube(20, 2)

    def exact(x):
        return x[:, :1] + x[:, 1:] * along

    runs = runs_of(lambda x: exact(x) + rng.normal(0, 0.1, (20, 12)), x)
    outputs = {f"y{i}": {"curve": "c", "x": t} for i, t in enumerate(along)}
    found = []
    for name, settings in {"raw": {}, "smooth": {"smooth": {"c": 0.3}}}.items():
        study = create(tmp_path / name, 2, outputs=outputs, runs=settings)
        study.add(runs)
        predicted = study.predict(x)
        error = rmse(predicted.filter(like="_mean") - exact(x))
        found.append(error)
        assert 0.09 < predicted.filter(like="_sd").to_numpy().mean() < 0.14
        assert 0.09 < study.validate(suggest=False).rmse.mean() < 0.13
    assert found[1] < 0.9 * found[0]

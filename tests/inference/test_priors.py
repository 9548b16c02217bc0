import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import cumulative_trapezoid

from nroy.errors import InputError
from nroy.inference.marginals import marginal
from nroy.inference.prior import Prior
from nroy.problem.inputs import Space
from nroy.problem.settings import parse_settings
from tests.support.inference import study_of

DENSITIES = {
    "uniform": lambda x: np.ones_like(x),
    "log-uniform": lambda x: 1 / x,
    "normal(mean=3, sd=2)": lambda x: np.exp(-((x - 3) ** 2) / 8),
    "normal(mean=-20, sd=2)": lambda x: np.exp(-((x + 20) ** 2) / 8),
    "lognormal(median=2, log_sd=0.5)": lambda x: np.exp(-2 * np.log(x / 2) ** 2) / x,
    "gamma(shape=2.5, scale=0.8, loc=0.5)": lambda x: (x - 0.5) ** 1.5 * np.exp(-x / 0.8),
    "beta(a=2, b=3)": lambda x: (x - 1) * (9 - x) ** 2,
}


def stated(**spec):
    return parse_settings({"format": 1, "inputs": {"x": spec, "w": {"min": 0, "max": 1}}}).inputs[
        "x"
    ]


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("prior", DENSITIES)
def test_a_prior_is_its_density_in_the_users_units_truncated_to_the_range(prior, scale):
    spec, x = stated(min=1, max=9, scale=scale, prior=prior), np.linspace(1, 9, 20_001)
    exact = cumulative_trapezoid(DENSITIES[prior](x), x, initial=0)
    exact /= exact[-1]
    found, unit, probabilities = marginal("x", spec), spec.to_unit(x), np.linspace(0.01, 0.99, 9)
    integral = cumulative_trapezoid(np.exp(found.log_density(unit)), unit, initial=0)
    assert integral == pytest.approx(exact, abs=1e-4)
    assert found.cdf(unit) == pytest.approx(exact, abs=1e-4)
    quantiles = spec.from_unit(found.quantile(probabilities))
    assert quantiles == pytest.approx(np.interp(probabilities, exact, x), abs=1e-3)


def test_with_no_prior_an_input_is_uniform_on_its_declared_scale():
    spec = stated(min=1, max=100, scale="log")
    assert spec.from_unit(marginal("x", spec).quantile(np.array([0.5]))) == pytest.approx(10)


def test_choices_are_drawn_by_weight_and_never_at_weight_zero():
    spec = stated(choices=["a", "b", "c", "d"], prior={"weights": [0, 3, 0, 1]})
    drawn = spec.from_unit(marginal("x", spec).quantile(np.linspace(0, 1, 1001)))
    assert set(drawn) == {"b", "d"}
    assert np.mean(drawn == "b") == pytest.approx(0.75, abs=0.002)


def test_text_and_tables_state_the_same_prior():
    table = stated(min=0, max=1, prior={"normal": {"mean": 8, "sd": 4}})
    assert stated(min=0, max=1, prior="Normal( mean = 8, sd=4 )") == table
    assert stated(choices=[1, 2], prior="weights(1, 2.5)").prior.weights == (1, 2.5)


def test_the_centre_is_the_mean_in_the_users_units():
    spec = stated(min=1, max=100, scale="log")
    centre = Prior(Space({"x": spec})).centre("x")
    assert spec.from_unit(np.array(centre)) == pytest.approx(99 / np.log(100), rel=1e-4)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"min": 0, "max": 1, "prior": {"norml": {}}}, 'Did you mean "normal"'),
        ({"min": 0, "max": 1, "prior": "normal(mean=1)"}, "normal.sd: it is required"),
        ({"min": 0, "max": 1, "prior": "normal(mean=1, sd=-1)"}, "greater than 0"),
        ({"min": 0, "max": 1, "prior": "normal(1, 2)"}, "is unclear"),
        ({"min": 0, "max": 1, "prior": {}}, "Give one"),
        ({"min": 0, "max": 1, "prior": "loguniform"}, "needs it above 0"),
        ({"min": 0, "max": 1, "prior": "gamma(shape=1, scale=1, loc=2)"}, "lies above 2"),
        ({"min": 0, "max": 1, "prior": {"weights": [1, 1]}}, "weights are for choices"),
        ({"min": 0, "max": 1, "prior": "normal(mean=500, sd=1)"}, "no mass between 0 and 1"),
        ({"choices": [1, 2], "prior": {"weights": [1]}}, "2 choices but 1 weights"),
        ({"choices": [1, 2], "prior": {"weights": [0, 0]}}, "all its weights are 0"),
        ({"choices": [1, 2], "prior": "beta(a=1, b=1)"}, "it has choices"),
        ({"choices": [1, 2], "role": "control", "observed_at": 1, "prior": "uniform"}, "control"),
    ],
)
def test_a_faulty_prior_is_refused_by_name(spec, message):
    with pytest.raises(InputError, match=f"inputs.x.*{message}"):
        marginal("x", stated(**spec))


def test_reading_a_prior_loads_no_scipy():
    code = (
        "import sys, nroy.cli; from nroy.problem.input_spec import Input; "
        "Input(min=0, max=1, prior='beta(a=1, b=2)'); sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_parameter_survives_if_it_does_for_any_value_of_an_uncertain_input(tmp_path):
    inputs = {"a": {"min": 0, "max": 3}, "forcing": {"min": 0, "max": 1, "role": "uncertain"}}
    observations = {"output": ["y"], "value": [2.0], "sd": [1e-3]}
    study = study_of(tmp_path, inputs, lambda runs: {"y": runs.a + runs.forcing}, 20, observations)
    study.wave()
    checked = study.check(pd.DataFrame({"a": [0.98, 1.001, 1.37, 1.999, 2.02]}))
    assert checked.ruled_out.tolist() == [True, False, False, False, True]
    assert checked.forcing.tolist() == pytest.approx([1, 0.999, 0.63, 0.001, 0], abs=0.005)

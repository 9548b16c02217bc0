import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nroy import InputError
from nroy.problem.curves import smooth_slopes
from tests.support.reality import add_runs, observed, problem_of, stated, target_of

CURVE = {name: {"curve": "f", "x": x} for name, x in zip("pqr", (1.0, 2.0, 4.0), strict=True)}
PARABOLA = observed({"p": 1, "q": 4, "r": 16}, sd=1)  # x^2, whose slopes are 2, 4 and 8


def study_with(path, *discrepancy, tables=None, outputs=CURVE, **sections):
    tables = {"observations": PARABOLA} | (tables or {})
    return stated(path, tables, outputs=outputs, discrepancy=list(discrepancy), **sections)


def sigma(path, *discrepancy, **options):
    return target_of(study_with(path, *discrepancy, **options)).discrepancy


def test_independent_discrepancy_is_diagonal(tmp_path):
    part = {"kind": "independent", "sd": {"r": 3, "p": 2}}
    assert_allclose(sigma(tmp_path, part), np.diag([4, 0, 9]))


def test_an_output_with_an_at_sign_is_no_point_of_a_curve(tmp_path):
    outputs = {"T@1": {}, "T@2": {}, "p": CURVE["p"], "q@2": CURVE["q"]}
    tables = {"observations": observed(dict.fromkeys(outputs, 1), sd=1)}
    part = {"kind": "vertical", "sd": 1, "mean": {"T@1": 0.5, "p": 2}}
    study = study_with(tmp_path, part, tables=tables, outputs=outputs)
    assert_allclose(target_of(study).shift, [0.5, 0, 2, 0])


def test_vertical_discrepancy_is_one_shift_of_the_outputs_named(tmp_path):
    part = {"kind": "vertical", "sd": 2, "outputs": ["r", "p"]}
    assert_allclose(sigma(tmp_path, part), [[4, 0, 4], [0, 0, 0], [4, 0, 4]])


def test_horizontal_discrepancy_follows_the_observed_slope(tmp_path):
    target = target_of(study_with(tmp_path, {"kind": "horizontal", "sd": 0.5, "mean": 0.1}))
    assert_allclose(target.discrepancy, [[1, 2, 4], [2, 4, 8], [4, 8, 16]])
    assert_allclose(target.shift, [-0.2, -0.4, -0.8])  # a rising curve, moved right, is lower


def test_a_horizontal_shift_moves_the_two_sides_of_a_peak_oppositely(tmp_path):
    tables = {"observations": observed({"p": -1, "q": 0, "r": -4}, sd=1)}
    found = sigma(tmp_path, {"kind": "horizontal", "sd": 1}, tables=tables)
    assert_allclose(found, np.outer([2, 0, -4], [2, 0, -4]), atol=1e-9)


def test_an_unobserved_curve_takes_the_simulated_slope(tmp_path):
    study = study_with(
        tmp_path,
        {"kind": "horizontal", "sd": 1, "outputs": [*"pqr"]},
        tables={"observations": observed({"other": 0}, sd=1)},
    )
    (part,) = problem_of(study).discrepancy(0, {"p": 3, "q": 6, "r": 12})
    assert_allclose(part.covariance[:3, :3], 9)


def test_smooth_slopes_are_steadier_than_raw_ones():
    x = np.linspace(0, 3, 40)
    noisy = np.sin(x) + np.random.default_rng(0).normal(0, 0.02, 40)
    assert (
        np.std(smooth_slopes(x, noisy) - np.cos(x)) < np.std(np.gradient(noisy, x) - np.cos(x)) / 2
    )


def test_smooth_discrepancy_fades_along_a_curve_and_stops_at_its_end(tmp_path):
    outputs = CURVE | {"r": {"curve": "g", "x": 1.0}}
    part = {"kind": "smooth", "sd": {"p": 1, "q": 3, "r": 2}, "length": 2}
    near = 3 * np.exp(-0.25)
    assert_allclose(sigma(tmp_path, part, outputs=outputs), [[1, near, 0], [near, 9, 0], [0, 0, 4]])


def test_a_discrepancy_matrix_is_matched_by_name(tmp_path):
    tables = {"sigma": "output,r,p\nr,9,-2\np,-2,1\n"}
    found = sigma(tmp_path, {"kind": "matrix", "file": "sigma.csv"}, tables=tables)
    assert_allclose(found, [[1, 0, -2], [0, 0, 0], [-2, 0, 9]])


def test_a_relative_shift_is_one_factor_on_values_of_either_sign(tmp_path):
    tables = {"observations": observed({"p": 10, "q": -20, "r": 0}, sd=1)}
    part = {"kind": "vertical", "sd": 0.1, "mean": 0.05, "relative": True}
    target = target_of(study_with(tmp_path, part, tables=tables))
    assert_allclose(target.discrepancy, [[1, -2, 0], [-2, 4, 0], [0, 0, 0]])
    assert_allclose(target.shift, [0.5, -1, 0])


def test_components_add_up_and_keep_their_names(tmp_path):
    first = {"name": "scatter", "kind": "independent", "sd": 1, "mean": {"q": 2}}
    second = {"name": "offset", "kind": "vertical", "sd": 2, "mean": 1}
    target = target_of(study_with(tmp_path, first, second))
    assert_allclose(target.fixed, 4 + 2 * np.eye(3))
    assert_allclose(target.shift, [1, 3, 1])
    assert {name: part[0] for name, part in target.components.items()} == {
        "scatter": 1,
        "offset": 4,
    }


def test_a_shared_shift_cancels_in_a_difference_and_doubles_in_a_sum(tmp_path):
    tables = {
        "observations": observed({"gap": 0, "sum": 0}, sd=1),
        "incidence": "output,p,q\ngap,1,-1\nsum,1,1\n",
    }
    target = target_of(
        study_with(tmp_path, {"kind": "vertical", "sd": 3, "mean": 1}, tables=tables)
    )
    assert_allclose(target.discrepancy, [[0, 0], [0, 36]])
    assert_allclose(target.shift, [0, 2])


def test_each_matched_level_may_have_its_own_discrepancy(tmp_path):
    study = study_with(
        tmp_path,
        {"name": "physics", "kind": "independent", "sd": 1},
        {"name": "coarse grid", "kind": "independent", "sd": 2, "levels": ["low"]},
        levels=[{"name": "low"}, {"name": "high"}],
    )
    assert_allclose(target_of(study, "low").discrepancy, 5 * np.eye(3))
    assert_allclose(target_of(study).discrepancy, np.eye(3))


REFERENCE = {"kind": "reference", "file": "old.csv"}


def test_a_reference_run_adds_the_least_that_brings_it_within_three_sd(tmp_path):
    offset = {"kind": "vertical", "sd": 2, "mean": 1}
    study = study_with(tmp_path, REFERENCE, offset, tables={"old": "r,q,p\n6,5,12\n"})
    target = target_of(study)
    assert_allclose(target.components["reference"], [12**2 / 9 - 5, 0, 9**2 / 9 - 5])
    signed = target.standardised_runs(np.array([[12.0], [5.0], [6.0]]))
    assert_allclose(signed[:, 0], [-3, -2 / np.sqrt(5), 3])
    assert study.runs().empty


def test_a_reference_run_respects_limits_and_lopsided_errors(tmp_path):
    text = "output,value,err_lo,err_hi,max\np,0,5,1,\nq,,,,10\nr,,,,10\n"
    found = sigma(tmp_path, REFERENCE, tables={"observations": text, "old": "p,q,r\n6,-50,16\n"})
    assert_allclose(found, np.diag([36 / 9 - 1, 0, 36 / 9]))


def test_a_reference_run_adds_nothing_for_a_sum_that_its_parts_already_cover(tmp_path):
    tables = {
        "observations": observed({"sum": 0, "p": 0, "q": 0}, sd=0),
        "incidence": "output,p,q\nsum,1,1\n",
        "old": "p,q\n6,0\n",
    }
    assert_allclose(sigma(tmp_path, REFERENCE, tables=tables).diagonal(), [4, 4, 0])


def test_a_reference_run_is_held_only_to_observations_at_its_own_controls(tmp_path):
    inputs = {
        "a": {"min": 0, "max": 1},
        "dose": {"min": 0, "max": 10, "role": "control", "observed_at": 5},
    }
    tables = {"observations": "output,value,sd,dose\np,0,1,5\np,90,1,8\n", "old": "p,dose\n84,8\n"}
    assert_allclose(sigma(tmp_path, REFERENCE, tables=tables, inputs=inputs), 36 / 9 - 1)


def test_the_variance_budget_names_each_source(tmp_path):
    study = stated(
        tmp_path,
        {"observations": observed({"y": 0.5}, sd=0.03)},
        discrepancy=[{"name": "physics", "kind": "independent", "sd": 0.04}],
    )
    rng = np.random.default_rng(0)
    a = rng.random(100)
    study.add(pd.DataFrame({"a": a, "y": rng.normal(a, 0.05), "y_sd": 0.05}))
    study.wave()
    status = study.status()
    (budget,) = status.variance_budget.to_dict("records")
    assert budget["measurement"] == pytest.approx(0.03**2)
    assert budget["discrepancy: physics"] == pytest.approx(0.04**2)
    assert budget["noise"] == pytest.approx(0.05**2, rel=0.3)
    assert 0.05**2 / 200 < budget["emulator"] < 0.05**2 / 10  # about two terms, from 100 runs
    assert status.more_runs.startswith("More runs would help little")


def test_status_asks_for_runs_while_the_emulator_is_the_largest_source(tmp_path):
    study = stated(tmp_path, {"observations": observed({"y": 0.5}, sd=0.001)}, "ab")
    add_runs(study, {"y": "sin(4 * a) * b"}, count=10).wave()
    assert study.status().more_runs.startswith("More runs would help:")


@pytest.mark.parametrize(
    ("part", "complaint"),
    [
        ({"kind": "vertical"}, "needs sd"),
        ({"kind": "smooth", "sd": 1}, "needs length"),
        ({"kind": "vertical", "sd": 1, "length": 1}, "does not use length"),
        ({"kind": "vertical", "sd": -1}, "sd"),
        ({"kind": "horizontal", "sd": 1, "relative": True}, "cannot be relative"),
        ({"kind": "vertical", "sd": 1, "outputs": "z*"}, "no output matches"),
        ({"kind": "vertical", "sd": 1, "outputs": []}, "nothing to cover"),
        ({"kind": "vertical", "sd": {"pp": 1}}, 'no output "pp". Did you mean "p"'),
        ({"kind": "vertical", "sd": {"p": 1}, "outputs": ["p", "q"]}, "lacks q"),
        ({"kind": "vertical", "sd": {"p": 1}, "mean": {"q": 1}}, "q has a mean, but"),
        ({"kind": "vertical", "sd": 1, "levels": ["fine"]}, '"fine" is not declared'),
        ({"kind": "smooth", "sd": 1, "length": 1}, "flat has no x"),
        ({"kind": "horizontal", "sd": 1, "outputs": "lone"}, "alone on its curve"),
        ({"kind": "matrix", "file": "sigma.csv", "outputs": ["p", "q"]}, "no row for q"),
        ({"kind": "reference", "file": "two.csv"}, "a reference run is one row"),
        ({"kind": "reference", "file": "short.csv"}, 'no column "r"'),
        ({"kind": "reference", "file": "absent.csv"}, "absent.csv cannot be read"),
    ],
)
def test_a_faulty_component_is_refused_on_opening(tmp_path, part, complaint):
    tables = {"sigma": "output,p\np,1\n", "two": "p,q,r\n1,2,3\n4,5,6\n", "short": "p,q\n1,2\n"}
    outputs = CURVE | {"flat": {}, "lone": {"curve": "g", "x": 0}}
    with pytest.raises(InputError, match=complaint):
        study_with(tmp_path, part, tables=tables, outputs=outputs)

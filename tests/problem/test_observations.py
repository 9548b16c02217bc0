import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nroy import InputError
from tests.support.reality import add_runs, problem_of, stated, target_of

VALUES = "output,value,sd\np,1,2\nq,2,3\nr,3,0.5\n"
COVARIANCE = [[4, -3, 0], [-3, 9, 0], [0, 0, 0.25]]


def read(path, observations=VALUES, **tables):
    return problem_of(stated(path, {"observations": observations, **tables})).observations


def implausibilities(study, *outputs):
    """Of a simulator that gives these values, in the order in which they are first observed."""
    return np.abs(target_of(study).standardised_runs(np.array(outputs, float)[:, None]))[:, 0]


@pytest.mark.parametrize(
    "text",
    [
        "output,p,q,r\np,4,-3,0\nq,-3,9,0\nr,0,0,0.25\n",
        "output,r,p,q\nq,0,-3,9\nr,0.25,0,0\np,0,4,-3\n",
        ",p,q\np,4,-3\nq,-3,9\n",
        "output,p,q\np,4,\nq,-3,9\n",
        "Output,P,Q,Remarks\nP,4,-3,checked\nQ,-3,9,\n",
    ],
    ids=["whole", "reordered", "some rows, from pandas", "one triangle", "capitals and remarks"],
)
def test_a_covariance_is_matched_by_name_and_keeps_negative_entries(tmp_path, text):
    assert_allclose(read(tmp_path, covariance=text).covariance, COVARIANCE)


def test_a_covariance_supplies_the_sds_that_are_left_out(tmp_path):
    found = read(tmp_path, "output,value\np,1\nq,2\n", covariance="output,p,q\np,4,-3\nq,-3,9\n")
    assert_allclose([found.sd_below, found.sd_above], [[2, 3], [2, 3]])


def test_a_singular_covariance_survives_being_printed(tmp_path):
    matrix = pd.DataFrame(np.outer(*[[1 / 3, 2 / 7, 5 / 9]] * 2), [*"pqr"], [*"pqr"])
    text = matrix.to_csv(float_format="%.6g")
    found = read(tmp_path, "output,value\np,1\nq,2\nr,3\n", covariance=text).covariance
    assert_allclose(found, matrix, rtol=1e-4)
    assert np.linalg.eigvalsh(found)[0] > -1e-15


def test_a_variance_is_never_taken_for_an_sd(tmp_path):
    assert read(tmp_path, "output,value,variance\np,1,4\n").sd_above == [2]


def test_the_error_bar_that_faces_the_prediction_is_used(tmp_path):
    study = stated(tmp_path, {"observations": "output,value,err_lo,err_hi\np,10,1,4\n"})
    assert_allclose(implausibilities(study, 8), 2 / 1)
    assert_allclose(implausibilities(study, 12), 2 / 4)


def test_a_limit_counts_only_the_distance_beyond_it(tmp_path):
    text = "output,min,max,sd\np,,5,2\nq,1,,0.5\nr,0,1,0.1\n"
    study = stated(tmp_path, {"observations": text})
    assert_array_equal(implausibilities(study, -1e9, 1e9, 0.3), 0)
    assert_allclose(implausibilities(study, 8, 0, 1.5), [3 / 2, 1 / 0.5, 0.5 / 0.1])


def test_an_incidence_matrix_makes_averages_and_differences(tmp_path):
    tables = {
        "observations": "output,value,sd\nmean,1,0.5\ngap,1,2\nq,0,1\n",
        "incidence": "output,p,q,unused\ngap,1,-1,\nmean,0.5,0.5,0\n",
    }
    study = stated(tmp_path, tables)
    assert problem_of(study).observations.outputs == ["p", "q"]
    assert_allclose(implausibilities(study, 7, 2), [(4.5 - 1) / 0.5, (5 - 1) / 2, 2])


def test_an_output_observed_twice_gives_two_observations(tmp_path):
    found = read(tmp_path, "output,value,sd\np,1,1\np,2,1\n")
    assert found.names == ("p", "p #2")
    assert_array_equal(found.incidence, [[1], [1]])


def test_each_observation_may_have_its_own_control_setting(tmp_path):
    inputs = {
        "a": {"min": 0, "max": 1},
        "dose": {"min": 0, "max": 10, "role": "control", "observed_at": 5},
    }
    study = stated(tmp_path, {"observations": "output,value,sd,dose\np,1,1,\np,2,1,8\n"}, inputs)
    found = problem_of(study).observations
    assert found.names == ("p", "p (dose=8)")
    assert_allclose([quantity.controls for quantity in found.quantities], [[0.5], [0.8]])


def test_a_wave_cuts_where_sums_limits_and_error_bars_say(tmp_path):
    tables = {
        "observations": "output,value,err_lo,err_hi,max\nsum,1,0.02,0.1,\np,,,,0.7\n",
        "incidence": "output,p,q\nsum,1,1\n",
    }
    study = add_runs(stated(tmp_path, tables, "ab"), {"p": "a", "q": "b"})
    study.wave()
    a, b = np.random.default_rng(1).random((2, 2000))
    expected = (a + b > 1 - 0.06) & (a + b < 1 + 0.3) & (a < 0.7)
    inside = study.region.contains(np.column_stack([a, b]))
    assert inside[expected].all()
    assert np.mean(inside != expected) < 0.005


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("output,value,sd\np,1,1\nq,,1\n", "row 3: q has no value"),
        ("output,value,sd\np,1,-1\n", "row 2: p has a negative or infinite sd"),
        ("output,value\np,1\n", "p has a value but no error"),
        ("output,min,max\np,2,1\n", "p has min above max"),
        ("output,min,max\np,inf,1\n", "p has a limit that nothing can meet"),
        ("output,value,sd,max\np,1,1,3\n", "both a value and a limit"),
        ("output,value,err_lo\np,1,1\n", "one of err_lo and err_hi"),
        ("output,value,sd,variance\np,1,2,2\n", "sd and variance at odds"),
        ("output,value,sd,err_lo,err_hi\np,1,9,1,2\n", "sd at odds with err_lo"),
        ("name,output,value,sd\nx,p,1,1\nx,q,1,1\n", 'row 3: the name "x" is taken'),
        ("output,value,sd\n,1,1\n", "output is empty"),
    ],
)
def test_a_faulty_observation_is_refused_by_name(tmp_path, text, complaint):
    with pytest.raises(InputError, match=f"observations.csv.*{complaint}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        ("covariance", "output,p,q\np,4,7\nq,7,9\n", "not positive semi-definite.* p and q"),
        ("covariance", "output,p,q\np,0,1e12\nq,1e12,0\n", "not positive semi-definite"),
        (
            "covariance",
            "output,p,q,r\np,4,5,-0.9\nq,5,9,1.4\nr,-0.9,1.4,0.25\n",
            "not positive semi-definite",
        ),
        ("covariance", "output,p,q\np,4,1\nq,2,9\n", "Make the matrix symmetric"),
        ("covariance", "output,p,q\np,4,\nq,,9\n", "row 2: q is empty"),
        ("covariance", "output,p,q\np,-4,0\nq,0,9\n", "p has a negative variance"),
        ("covariance", "output,p,q\np,4,0\n", '"q" needs both a row and a column'),
        ("covariance", "output,p\npp,4\n", 'Did you mean "p"'),
        ("covariance", "output,p,q\np,1,0.5\nq,0.5,1\n", "the sd of p is not the 1"),
        ("covariance", "output,p,q\n", "holds no matrix"),
        ("incidence", "output,u,v\np,0,\n", "p has no weights"),
        ("incidence", "output,u\np,1\np,2\n", '"p" has a row already'),
        ("incidence", "output,u\np,inf\n", 'u is "inf"'),
        ("incidence", "output,u,v\np,1,NaN\n", 'v is "NaN"'),
    ],
)
def test_a_faulty_matrix_is_refused_by_name(tmp_path, file, text, complaint):
    with pytest.raises(InputError, match=complaint) as refusal:
        read(tmp_path, **{file: text})
    assert f"{file}.csv" in str(refusal.value)

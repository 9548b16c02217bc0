from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nroy
from benchmarks.data import DATA
from nroy.cli import main
from tests.support.reality import frame, problem_of, stated

X = np.linspace(0, 4, 21)
REAL = DATA / "observed_smf" / "smf.csv"


def curve(x):
    return 1 + x - 0.3 * x**2


def survey(name, offset=0.0, error=1e-6, x=X):
    columns = {"x": x, "value": curve(x) + offset, "err_lo": error, "err_hi": error}
    return pd.DataFrame({"survey": name} | columns)


def surveys(*offsets, error=1e-6):
    return pd.concat([survey(f"s{i}", offset, error) for i, offset in enumerate(offsets)])


def matrix(amalgam):
    return amalgam.covariance.set_index("output").to_numpy()


@dataclass
class Command:
    capsys: pytest.CaptureFixture

    def __call__(self, *arguments):
        with pytest.raises(SystemExit) as ending:
            main(["amalgamate", *map(str, arguments)])
        return ending.value.code, *self.capsys.readouterr()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    surveys(-0.1, 0, 0.1, error=0.02).to_csv("smf.csv", index=False)
    return Command(capsys)


@pytest.mark.parametrize("copies", [1, 10])
def test_disagreement_is_not_divided_by_the_number_of_surveys(copies):
    offsets = np.tile([-0.2, 0.05, 0.15], copies)
    found = nroy.amalgamate(surveys(*offsets), [0.3, 1.7, 4]).observations
    assert_allclose(found.value, curve(found.x), atol=1e-9)
    assert_allclose(found.sd, offsets.std(ddof=1) * np.sqrt(1 + 1 / len(offsets)), rtol=1e-6)


def test_stated_errors_average_out_and_are_not_counted_twice():
    points = pd.DataFrame({"survey": [*"abc"], "x": 1, "value": [4, 7, 10], "sd": 2})
    (found,) = nroy.amalgamate(points).observations.to_dict("records")
    assert found["systematic"] ** 2 == pytest.approx((9 - 4) * (1 + 1 / 3))
    assert found["statistical"] ** 2 == pytest.approx(4 / 3)
    assert (found["value"], found["sd"] ** 2) == pytest.approx((7, 8))


def test_surveys_that_agree_are_weighted_by_their_errors():
    points = pd.DataFrame({"survey": [*"ab"], "x": 1, "value": [0, 1], "variance": [1, 4]})
    (found,) = nroy.amalgamate(points).observations.to_dict("records")
    assert (found["value"], found["sd"] ** 2, found["systematic"]) == pytest.approx((0.2, 0.8, 0))


def test_offsets_correlate_the_ends_of_the_curve_and_tilts_oppose_them():
    sizes = np.linspace(-0.2, 0.2, 12)
    for departures, sign in ((sizes, 1), (np.outer(sizes, X - 2), -1)):
        covariance = matrix(nroy.amalgamate(surveys(*departures), [0, 4]))
        assert sign * covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]) > 0.6


@pytest.mark.parametrize("offsets", [(0,), (0, 0), (-0.1, 0.1)])
def test_the_covariance_is_positive_definite_however_fine_the_grid(offsets):
    covariance = matrix(nroy.amalgamate(surveys(*offsets, error=0.01), np.linspace(0, 4, 201)))
    spectrum = np.linalg.eigvalsh(covariance)
    assert spectrum[0] > 1e-7 * spectrum[-1]


def test_surveys_that_cross_are_not_trusted_where_they_do():
    found = nroy.amalgamate(surveys(0.1 * (X - 2), -0.1 * (X - 2)), [2]).observations
    assert found.sd[0] > 0.05


def test_a_lone_survey_borrows_the_nearest_disagreement_and_none_is_extrapolated():
    points = pd.concat([survey("deep", 0.1), survey("shallow", -0.1, x=X[10:])])
    amalgam = nroy.amalgamate(points, [0.5, 3])
    assert_allclose(amalgam.observations.value, curve(np.array([0.5, 3])) + np.array([0.1, 0]))
    assert_allclose(amalgam.observations.sd, np.sqrt([0.02 * 2, 0.02 * 1.5]), rtol=1e-6)
    assert amalgam.notes[0].startswith("One survey alone covers x = 0.5,")
    assert_allclose(nroy.amalgamate(points).observations.x, X[10:])
    with pytest.raises(nroy.InputError, match=r"no survey covers x = 4\.1.*deep 0 to 4"):
        nroy.amalgamate(points, [3, 4.1])


def test_points_outside_a_surveys_range_have_no_effect():
    sound = surveys(-0.1, 0.1, error=0.02)
    incomplete = pd.concat([sound, survey("shallow", np.where(X < 1.9, -3, 0), 0.02)])
    limited = nroy.amalgamate(incomplete, X, ranges={"shallow": (1.9, None)})
    trimmed = nroy.amalgamate(pd.concat([sound, survey("shallow", 0, 0.02, X[10:])]), X)
    pd.testing.assert_frame_equal(limited.observations, trimmed.observations)


def noisy_surveys(rng, count):
    """Each has an offset, a tilt and noise. The first stands for reality."""
    departures = rng.normal(0, 0.08, (count, 1)) + rng.normal(0, 0.03, (count, 1)) * (X - 2)
    return departures[0], surveys(*rng.normal(departures[1:], 0.03), error=0.03)


def test_units_row_order_repeated_rows_and_the_other_x_do_not_matter():
    points = noisy_surveys(np.random.default_rng(0), 5)[1]
    plain = nroy.amalgamate(points, [1, 3])
    scaled = points[["value", "err_lo", "err_hi"]] * 1e-9
    other = pd.concat([points.assign(x=1e6 * (points.x + 50), **scaled)] * 2).iloc[::-1]
    changed = nroy.amalgamate(other, [51e6, 52e6, 53e6])
    assert_allclose(changed.observations.value[::2] * 1e9, plain.observations.value)
    assert_allclose(matrix(changed)[::2, ::2] * 1e18, matrix(plain), rtol=1e-6)


def test_one_more_survey_scatters_about_the_amalgam_as_its_covariance_says():
    rng, standardised, whitened = np.random.default_rng(1), [], []
    for _ in range(50):
        departure, points = noisy_surveys(rng, 10)
        amalgam = nroy.amalgamate(points, X[::4])
        r = amalgam.observations.value - (curve(X) + departure)[::4]
        standardised.append(r / amalgam.observations.sd)
        whitened.append(np.linalg.solve(np.linalg.cholesky(matrix(amalgam)), r))
    assert 0.8 < np.std(standardised) < 1.3
    assert 0.6 < np.std(whitened) < 1.2


@pytest.mark.skipif(not REAL.exists(), reason="needs the nine surveys")
def test_the_nine_surveys_scatter_about_their_amalgam_as_its_errors_say():
    merged, points = nroy.amalgamate(REAL).observations, pd.read_csv(REAL).query("9 <= x <= 11")
    residuals = points.value - np.interp(points.x, merged.x, merged.value)
    own = np.where(residuals > 0, points.err_lo, points.err_hi)
    standardised = residuals / np.hypot(own, np.interp(points.x, merged.x, merged.sd))
    assert np.mean(np.abs(standardised) <= 3) >= 0.95
    assert 0.5 <= np.sqrt(np.mean(standardised**2)) <= 1.2


def test_the_commands_files_are_a_studys_observations_and_covariance(command, tmp_path):
    code, out, _ = command("smf.csv", "--at", "0.1:0.7:0.2", "--covariance", "c.csv")
    tables = {"observations": out, "covariance": (tmp_path / "c.csv").read_text()}
    found = problem_of(stated(tmp_path / "study", tables)).observations
    assert (code, found.names) == (0, ("smf_0.1", "smf_0.3", "smf_0.5", "smf_0.7"))
    assert_allclose(found.covariance, matrix(nroy.amalgamate("smf.csv", [0.1, 0.3, 0.5, 0.7])))


def test_a_study_can_supply_the_names_and_x(command, tmp_path):
    outputs = {"faint": {"curve": "f", "x": 3}, "bright": {"curve": "f", "x": 1}, "other": {}}
    stated(tmp_path / "study", {}, outputs=outputs)
    _, out, err = command("smf.csv", "--study", "study", "--range", "s0=:2")
    rows = frame(out)[["output", "x", "surveys"]].to_numpy().tolist()
    assert rows == [["faint", 3, 2], ["bright", 1, 3]]
    assert "--covariance" in err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--at", "1:2"], "is unclear"),
        (["--at", "2:1:0.1"], "is unclear"),
        (["--at", "nan"], "finite values"),
        (["--at", "9"], "no survey covers x = 9"),
        (["--range", "s1"], "is unclear"),
        (["--range", "S1=1:"], 'Did you mean "s1"'),
        (["--range", "s1=7:"], "holds none of its points"),
        (["--at", "1", "--study", "."], "Give one"),
        (["-o", "smf.csv"], "the same file"),
    ],
)
def test_a_bad_option_is_refused_and_nothing_is_written(command, tmp_path, arguments, complaint):
    code, out, err = command("smf.csv", "--covariance", "c.csv", *arguments)
    assert (code, out) == (2, "")
    assert complaint in err
    assert not (tmp_path / "c.csv").exists()


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("a,1,2,-0.1,0.1", "row 2: err_lo is -0.1"),
        ("a,1,2,,", "row 2: the value has no error"),
        ("a,1,,1,1", "row 2: value is empty"),
        (",1,2,1,1", "row 2: survey is empty"),
        ("a,1,2,0,0\nb,1,2,0,0", "neither disagree nor have errors"),
        ("", "has no rows"),
    ],
)
def test_a_bad_survey_is_refused_by_row(tmp_path, rows, complaint):
    (tmp_path / "s.csv").write_text(f"survey,x,value,err_lo,err_hi\n{rows}\n")
    with pytest.raises(nroy.InputError, match=f"s.csv.*{complaint}"):
        nroy.amalgamate(tmp_path / "s.csv")


def test_one_error_bar_serves_for_a_missing_one_with_a_note():
    point = {"survey": ["a"], "x": 1, "value": 2, "err_lo": np.nan, "err_hi": 0.3}
    amalgam = nroy.amalgamate(pd.DataFrame(point))
    assert amalgam.observations.sd[0] == pytest.approx(0.3)
    assert amalgam.notes[0].startswith("One error bar serves for both")

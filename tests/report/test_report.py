"""What the report says, and that it can say it of a study in any state."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

from nroy import Study
from nroy.report.wording import number, numbers, percent, wrapped
from tests.support.reports import line, make_stale
from tests.support.studies import contents, nroy


def answers(study):
    """The first words of each of the five findings."""
    return [answer.partition(". ")[0] for answer in study.findings().values()]


def figures(study):
    return set(re.findall(r'id="figure-(\w+)"', study.report().read_text("utf-8")))


def test_a_study_with_no_runs_says_to_make_some(tmp_path):
    study = line(tmp_path / "study", runs=0)
    assert answers(study) == ["Not tested yet", "All of it", "None", "Not known", "Make runs"]
    assert figures(study) == set()


def test_a_study_with_no_wave_shows_its_runs_and_fits_nothing(tmp_path):
    study = line(tmp_path / "study", wave=False)
    before = contents(study.path)
    assert nroy("report", study, "-o", tmp_path / "first.html").code == 0
    assert contents(study.path) == before
    assert figures(study) == {"runs", "misfits"}
    assert "study.wave" in study.findings()["What next?"]


def test_a_study_with_no_observations_shows_its_emulators_and_no_region(tmp_path):
    study = line(tmp_path / "study", observed=())
    assert answers(study)[:4] == ["Not tested", "All of it", "None", "Yes"]
    assert figures(study) == {"emulator", "runs", "predictions", "errors", "active"}


def test_stale_waves_are_named_and_their_region_is_not_shown(tmp_path):
    study = make_stale(line(tmp_path / "study"))
    assert answers(study) == [*4 * ["Not known"], "Refit"]
    assert figures(study) == {"runs", "misfits", "volume", "cuts"}
    text = (study.path / "report.html").read_text("utf-8")
    assert "observation y0 changed" in text
    assert "These waves are stale" in text


def test_an_empty_region_names_the_observations_in_conflict(tmp_path):
    study = line(tmp_path / "study", observed=(0.6, 1.0, 1.4))
    consistent, left, *_ = study.findings().values()
    assert re.match(r"No\. No input meets y\d and y\d together", consistent)
    assert left.startswith("None.")


def test_the_findings_tell_pinned_inputs_from_tied_and_free_ones(tmp_path):
    observed = pd.DataFrame({"output": ["y", "z"], "value": [4.0, 0.0], "sd": [0.05, 0.02]})
    inputs = {"free": (0, 1), "c": (0, 1), "d": (0, 1)}
    inputs["a"] = {"min": 1e2, "max": 1e7, "scale": "log"}
    study = Study.create(tmp_path / "study", inputs, observations=observed, jobs=1, quiet=True)
    x = pd.DataFrame(np.random.default_rng(0).random((30, 4)), columns=list(inputs))
    study.add(x.assign(a=10 ** (2 + 5 * x.a), y=2 + 5 * x.a, z=x.c - x.d))
    study.wave()
    _, left, pinned, trusted, _ = study.findings().values()
    assert left.startswith(f"{percent(study.status().volume)} of the box")
    ends = re.match(r"1 of 4\. .*: a \((\d+) to (\d+)\)", pinned).groups()
    np.testing.assert_allclose(np.array(ends, float), [10**3.85, 10**4.15], rtol=0.03)
    assert re.search(r"only in combination: (c and d|d and c)\. Still free: free\.$", pinned)
    assert trusted.startswith("Yes.")


def test_space_that_no_run_has_reached_is_not_shown_as_a_good_fit(tmp_path):
    study = line(tmp_path / "study", runs=0)
    x = pd.DataFrame(np.random.default_rng(0).random((40, 2)) * [0.5, 1], columns=["a", "b"])
    study.add(x.assign(y=x.a + x.b))
    study.wave()
    assert "of the region lies beyond the runs in a." in [*study.findings().values()][1]
    image = study.plot(inputs=["a", "b"]).axes[2].images[0]
    least = image.get_array()
    assert (least[:, -8:] == 3).all()
    red, _, blue, _ = image.to_rgba(3.0)
    assert blue > red
    assert least[:, :8].min() < 0.5 < 10 < least[:, :8].max()
    *slices, whole = study.plot("emulator", inputs=["a"]).axes
    assert (whole.images[0].get_array()[:, -20:] == 3).all()
    assert (slices[-1].lines[0].get_ydata()[-80:] == 3).all()


def test_the_same_study_gives_the_same_report(tmp_path):
    study = line(tmp_path / "study", observed=())
    first = study.report(tmp_path / "first.html").read_bytes()
    assert Study.open(study.path, jobs=2, quiet=True).report().read_bytes() == first


def test_the_report_holds_what_is_needed_to_reproduce_it(tmp_path):
    study = line(tmp_path / "study", runs=0)
    text = unescape(study.report().read_text("utf-8"))
    assert (study.path / "study.toml").read_text() in text
    assert "<td>seed</td><td>1</td>" in text
    assert f"numpy {np.__version__}" in text


def test_a_report_with_nowhere_to_go_is_refused(tmp_path):
    reply = nroy("report", line(tmp_path / "study", runs=0), "-o", tmp_path / "no" / "r.html")
    assert reply.code == 2
    assert "does not exist" in reply.err
    assert nroy("report", tmp_path).code == 2


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([0.25, 4], ["0.25", "4"]),
        ([1e3, 1e8], ["10³", "10⁸"]),
        ([1e12 + 1, 1e12 + 3], ["1000000000001", "1000000000003"]),
        ([2e-9, 2.5e-9], ["2\N{MULTIPLICATION SIGN}10⁻⁹", "2.5\N{MULTIPLICATION SIGN}10⁻⁹"]),
    ],
)
def test_numbers_keep_the_digits_that_tell_them_apart(values, shown):
    assert numbers(values) == shown


def test_shares_are_never_rounded_to_all_or_nothing():
    assert [percent(x) for x in (0.99996, 0.9962, 1.0, 1e-4)] == [
        "over 99.9%",
        "99.6%",
        "100%",
        "0.01%",
    ]
    assert number(0.0) == "0"


def test_long_names_wrap_between_their_words():
    assert wrapped("SNII_rhogas_physdensnormfac", 15) == "SNII_rhogas_\nphysdensnormfac"
    assert wrapped("BlackHoleViscousAlpha", 15) == "BlackHole\nViscousAlpha"

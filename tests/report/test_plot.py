"""Every figure, from Python and from the command."""

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

from nroy import InputError, StateError, Study
from nroy.report.catalogue import FIGURES
from nroy.report.charts import Easel, rendered
from nroy.report.snapshot import View
from nroy.report.style import IMPLAUSIBILITY, styled
from tests.support.reports import (
    HOSTILE,
    assert_nothing_is_cut_off,
    awkward,
    line,
    make_stale,
    seen,
    texts,
    words,
)
from tests.support.studies import edit, nroy, refusal


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = awkward(tmp_path_factory.mktemp("plots") / "study")
    study.calibrate(300)
    study.forecast(set={"forcing": [1, 2]})
    study.sensitivity(outputs=["y_1", "</script>"])
    study.experiments(pd.DataFrame({"output": ["y_4", "</script>"], "sd": 0.02}), 2, points=300)
    return study


@pytest.mark.parametrize("name", sorted(FIGURES.keys() - {"conflict", "maps", "regimes"}))
def test_each_figure_fits_its_page_and_keeps_names_as_text(study, name):
    figure = study.plot(name)
    assert any(axes.has_data() for axes in figure.axes)
    assert_nothing_is_cut_off(figure)
    assert not any(text.get_parse_math() for text in texts(figure))


def test_the_triangle_is_in_natural_units_and_marks_the_reference_run(study):
    figure = study.plot("region", inputs=["mass", HOSTILE], zoom=True)
    below = figure.axes[2]
    assert (below.get_xscale(), below.get_yscale()) == ("log", "linear")
    np.testing.assert_allclose(below.lines[0].get_xydata(), [[1e5, 0.3]])
    samples = study.sample(200)[HOSTILE]
    assert 0.1 < below.get_ylim()[0] < samples.min() < samples.max() < below.get_ylim()[1] < 0.5
    assert {HOSTILE, "mass", "reference run"} <= words(figure)


def test_another_level_has_its_own_region(study):
    """The coarse level is 0.2 too high, so it needs less mass."""
    centres = []
    for level in ("_fine", "<b>coarse"):
        diagonal = study.plot("region", inputs=["mass", "scheme"], level=level).axes[0]
        heights, edges, _ = diagonal.patches[0].get_data()
        centres.append(np.average(np.log10(edges[1:]), weights=heights))
    assert centres[0] - centres[1] > 0.7


def test_names_that_matplotlib_would_drop_stay_in_the_key(study):
    assert {"_A", "$B$"} <= words(study.plot("surveys"))


def test_lightness_alone_shows_the_cutoff():
    """So the break survives any colour blindness, and a grey printer."""
    lightness = IMPLAUSIBILITY(np.arange(256))[:, :3] @ [0.2126, 0.7152, 0.0722]
    steps = np.abs(np.diff(lightness))
    assert steps[127] > 0.25 > 20 * np.delete(steps, 127).max()


def test_the_emulator_is_drawn_through_its_runs(tmp_path):
    study = Study.create(tmp_path / "study", {"x": (2, 4)}, ["y"], jobs=1, quiet=True)
    x = np.linspace(2, 4, 9)
    study.add(pd.DataFrame({"x": x, "y": np.sin(x)}))
    study.wave()
    mean, runs = (drawn.get_xydata() for drawn in study.plot("emulator").axes[0].lines)
    np.testing.assert_allclose(mean[:, 1], np.sin(mean[:, 0]), atol=0.01)
    np.testing.assert_allclose(runs, np.column_stack([x, np.sin(x)]))


def test_the_conflict_shows_which_way_each_observation_pulls(tmp_path):
    figure = line(tmp_path / "study", observed=(0.8, 1.2)).plot("conflict")
    np.testing.assert_allclose([b.get_width() for b in figure.axes[0].patches], [10, -10], atol=0.5)


def test_many_inputs_and_outputs_show_the_most_constrained_first(tmp_path):
    inputs = {f"parameter_{k}": (0, 1) for k in range(32)}
    x = pd.DataFrame(np.random.default_rng(0).random((45, 32)), columns=list(inputs))
    runs = {f"y_{k}": x.parameter_20 + k for k in range(500)}
    observed = pd.DataFrame({"output": ["y_7", "y_321"], "value": [7.5, 321.5], "sd": [1, 0.01]})
    study = Study.create(tmp_path / "study", inputs, list(runs), observed, jobs=1, quiet=True)
    study.add(pd.concat([x, pd.DataFrame(runs)], axis=1))
    study.wave(outputs=["y_7", "y_321"])
    triangle, against = study.plot("region"), study.plot("runs")
    assert (len(triangle.axes), triangle.axes[0].get_ylabel()) == (8 * 8 + 2, "parameter_20")
    assert (len(against.axes), against.axes[0].get_ylabel()) == (6, "y_321")
    assert_nothing_is_cut_off(triangle)


@pytest.mark.parametrize(
    ("kind", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("SVG", b"<?xml")]
)
def test_the_command_saves_each_kind_of_file(study, tmp_path, kind, start):
    assert nroy("plot", study, "budget", "-o", tmp_path / f"figure.{kind}").code == 0
    assert (tmp_path / f"figure.{kind}").read_bytes().startswith(start)


def test_the_help_lists_every_figure():
    assert f"{', '.join(FIGURES)}." in " ".join(nroy("plot", "--help").out.split())


def test_the_users_own_settings_neither_leak_in_nor_change(study):
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        figure = study.plot("cuts")
        assert (mpl.rcParams["text.usetex"], mpl.rcParams["font.size"]) == (True, 30)
    assert max(text.get_fontsize() for text in texts(figure)) < 12
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["regoin"], 'Did you mean "region"?'),
        (["region", "--inputs", "mas"], 'Did you mean "mass"?'),
        (["region", "--inputs", "forcing"], "is a control"),
        (["region", "--wave", "2"], "There is no wave 2"),
        (["region", "--level", "fine"], 'Did you mean "_fine"?'),
        (["runs", "--outputs", "z*"], "no output matches"),
        (["volume", "--zoom"], "has no option zoom"),
        (["volume", "-o", "figure.gif"], ".png, .pdf, .svg"),
    ],
)
def test_a_wrong_choice_is_refused_with_its_remedy(study, arguments, message):
    assert message in refusal(study, "plot", *arguments)


def test_a_figure_that_the_study_lacks_names_the_command_that_gives_it(tmp_path):
    study = line(tmp_path / "study", wave=False)
    assert "nroy wave" in refusal(study, "plot", code=1)
    assert "nroy calibrate" in refusal(study, "plot", "posterior", code=1)
    study.wave()
    with pytest.raises(StateError, match=r"study\.redo"):
        make_stale(study).plot()
    with pytest.raises(InputError, match="does not exist"):
        study.plot("runs", tmp_path / "nowhere" / "runs.png")


def test_a_stale_posterior_is_drawn_and_says_so(tmp_path):
    study = line(tmp_path / "study")
    study.calibrate(300)
    assert not any("stale" in text for text in words(study.plot("posterior")))
    edit(study, "max = 1}", "max = 1, prior = { normal = { mean = 0.5, sd = 0.1 } }}")
    assert any("stale: the prior of a changed" in text for text in words(study.plot("posterior")))


def test_axes_that_are_used_again_give_the_same_picture_as_new_ones(study):
    with seen(study) as snapshot, styled():
        views = [View(inputs=("mass", HOSTILE), zoom=zoom) for zoom in (False, True)]
        first, second = (FIGURES["region"].chart(snapshot, view).content for view in views)
        easel = Easel()
        rendered(easel.figure(first), "svg")
        assert rendered(easel.figure(second), "png", 60) == rendered(
            Easel().figure(second), "png", 60
        )

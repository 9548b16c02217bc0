"""What a reader is told: labels, the weakest emulators, failures, costs and the data themselves."""

import re
import shlex
from html import unescape
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest

from nroy import Study
from nroy.report import listings
from nroy.report.contents import Exhibit, contents
from nroy.report.wording import wrapped
from tests.support.reports import line, rows_of, seen, words
from tests.support.studies import nroy

TIMES = [1, 2, 3, 4]


def uniform(count, names="ab", seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((count, len(names))), columns=[*names])


@pytest.fixture(scope="module")
def labelled():
    """The real system lies 0.5 above the simulator."""
    inputs = {
        "a": {"min": 0, "max": 1, "label": "Drag", "unit": "N s/m"},
        "b": {"min": 0, "max": 1, "label": "Lift"},
    }
    observed = {"y": (1.5, 0.02), "h@2": (1.5, 0.03), "h@3": (2.0, 0.03)}
    study = Study.create(
        None,
        inputs,
        {"y": {"label": "Range", "unit": "km"}},
        observed,
        curves={"h": {"x": TIMES, "x_label": "time (s)", "label": "Height", "unit": "m"}},
        discrepancy=[{"kind": "independent", "sd": 0.01, "mean": 0.5}],
        jobs=1,
        quiet=True,
    )
    x = uniform(16)
    study.add(x.assign(y=x.a + x.b, **{f"h@{t}": x.a * t for t in TIMES}))
    study.wave()
    study.calibrate(400)
    study.forecast()
    return study


@pytest.mark.parametrize(
    ("figure", "wanted"),
    [
        ("region", {"Drag (N s/m)", "Lift"}),
        ("corner", {"Drag (N s/m)", "Lift"}),
        ("runs", {"Range (km)", "Height (m)", "time (s)"}),
        ("misfits", {"Range", "Height (m)", "time (s)"}),
        ("predictions", {"Range", "run (km)", "Height at 2"}),
        ("active", {"Drag", "Range", "Height at 4"}),
        ("forecast", {"Range (km)", "Height (m)", "time (s)"}),
    ],
)
def test_axes_have_the_labels_and_units_of_the_study(labelled, figure, wanted):
    drawn = words(labelled.plot(figure))
    assert wanted <= drawn
    assert not drawn & {"a", "b", "y", "x", "h", "h@2"}


def test_the_findings_use_labels_and_units(labelled):
    pinned = labelled.findings()["Which inputs are pinned down?"]
    assert re.search(r"Drag \(0\.4\d+ to 0\.5\d+ N s/m\)", pinned)


def test_a_unit_is_not_broken_between_lines():
    assert wrapped("net productivity (GtC a year)", 24) == "net productivity \n(GtC a year)"


def test_outputs_that_share_a_label_are_told_apart_and_leave_the_waves_fresh(tmp_path):
    outputs = {f"{c}{t}": {"curve": c, "x": t} for c in "pq" for t in (1, 2)}
    study = Study.create(tmp_path / "s", {"a": (0, 1)}, outputs, {"p1": (0.5, 0.1)}, quiet=True)
    x = uniform(8, "a")
    study.add(x.assign(p1=x.a, p2=2 * x.a, q1=-x.a, q2=x.a + 1))
    study.wave()
    assert "x along p" in words(study.plot("runs"))
    text = (study.path / "study.toml").read_text()
    text = text.replace("{curve", '{label = "Flux", x_label = "depth (m)", curve')
    (study.path / "study.toml").write_text(text)
    assert not study.status().stale
    assert {"p: Flux", "q: Flux", "depth (m)"} <= words(study.plot("runs"))
    assert outputs.keys() <= words(study.plot("active"))


def test_the_data_are_drawn_as_observed_whatever_the_discrepancys_mean(labelled):
    *_, curve, single = labelled.plot("runs").axes
    np.testing.assert_allclose(curve.lines[-1].get_xydata(), [[2, 1.5], [3, 2.0]])
    allowed, measured = (np.array(c.get_segments())[0, :, 1] for c in curve.collections[-2:])
    np.testing.assert_allclose(measured, [1.41, 1.59])
    np.testing.assert_allclose(allowed, 1.0 + np.hypot(0.03, 0.01) * np.array([-3, 3]))
    assert single.lines[-1].get_ydata()[0] == 1.5
    assert "with the discrepancy, and moved by its mean" in words(curve.figure)


def test_a_forecast_of_the_real_system_runs_through_the_data_as_observed(labelled):
    fan = labelled.plot("forecast").axes[0]
    posterior, observed = (drawn.get_xydata() for drawn in fan.lines[-2:])
    np.testing.assert_allclose(observed, [[2, 1.5], [3, 2.0]])
    np.testing.assert_allclose(posterior[1:3], observed, atol=0.02)


def test_the_table_of_observations_sets_the_simulator_beside_the_data(labelled):
    with seen(labelled) as study:
        row = rows_of(listings.observations(study))[0]
    assert (row["label"], row["unit"]) == ("Range", "km")
    assert (row["observed"], row["discrepancy"]) == ("1.5 ± 0.02", "0.5 ± 0.01")
    assert float(row["model"]) == pytest.approx(1.0, abs=0.01)
    low, high = map(float, row["5% to 95%"].split(" to "))
    assert high - low == pytest.approx(2 * 1.645 * np.hypot(0.02, 0.01), rel=0.25)


@pytest.fixture(scope="module")
def rough():
    """Seven easy outputs, which do all the cutting, and two that the runs cannot resolve."""
    x = uniform(30)
    easy = {f"easy{k}": x.a + k * x.b for k in range(7)}
    hard = {"rough1": np.sin(40 * x.a * x.b), "rough2": np.cos(37 * x.a + 23 * x.b)}
    observed = {f"easy{k}": (0.5 + k / 2, 0.3) for k in range(7)} | dict.fromkeys(hard, (0, 5))
    study = Study.create(None, dict.fromkeys("ab", (0, 1)), None, observed, jobs=1, quiet=True)
    study.add(x.assign(**easy, **hard))
    study.wave()
    return study


def test_the_weakest_emulators_are_named_and_drawn_first(rough):
    trusted = rough.findings()["Can the emulators be trusted?"]
    assert "rough1" in trusted and "rough2" in trusted and "easy" not in trusted
    titles = [axes.get_title("left") for axes in rough.plot("predictions").axes]
    rows = [text.get_text() for text in rough.plot("errors").axes[0].get_yticklabels()]
    assert set(titles[:2]) == set(rows[:2]) == {"rough1", "rough2"}


def test_cross_validated_sharpness_shows_an_emulator_that_was_too_sure():
    x = uniform(25, "abcd")
    hard = {f"kink {a}{b}": (x[a] - x[b]).abs() + x.c * x.d for a, b in combinations("abcd", 2)}
    hard |= {f"pole {a}{b}": x[a] / (x[b] + 0.1) + x.d for a, b in permutations("abcd", 2)}
    study = Study.create(None, dict.fromkeys("abcd", (0, 1)), list(hard), jobs=1, quiet=True)
    study.add(x.assign(**hard))
    worst = study.validate().sort_values("inflation").iloc[-1]
    assert worst.inflation > 2
    assert worst.sharpness == pytest.approx(worst.inflation**0.5, rel=0.35)
    assert worst.sharpness > 1.4


def test_runs_that_fail_in_the_same_way_share_a_row():
    def simulate(inputs):
        if inputs["a"] > 0.75:
            raise ValueError(f"a = {inputs['a']} diverged at step {int(1000 * inputs['a'])}")
        if inputs["a"] < 0.25:
            raise RuntimeError(f"the solver gave error code {3 + (inputs['a'] < 0.125)}")
        return {"y": inputs["a"]}

    study = Study.create(None, {"a": (0, 1)}, ["y"], simulator=simulate, jobs=1, quiet=True)
    a = study.design(16).a
    study.run()
    with seen(study) as snapshot:
        rows = rows_of(listings.failures(snapshot))
    counts = {
        re.search(r"diverged|code \d", row["the first one's error"])[0]: row["runs"] for row in rows
    }
    wanted = {"diverged": a > 0.75, "code 4": a < 0.125, "code 3": a.between(0.125, 0.25)}
    assert len(rows) == 3
    assert counts == {cause: str(which.sum()) for cause, which in wanted.items()}
    assert f"and {sum(map(int, counts.values()))} that failed" in str(study.findings())


@pytest.mark.parametrize(
    ("stated", "wanted"),
    [
        ({}, "costing as much as 3 runs at level fine (120 in the levels' own unit)."),
        ({"cost_unit": "core-hours"}, "costing 120 core-hours."),
    ],
)
def test_a_cost_has_a_unit(stated, wanted):
    levels = {"coarse": 10, "fine": 40}
    study = Study.create(None, {"a": (0, 1)}, ["y"], levels=levels, quiet=True, **stated)
    study.add(uniform(6, "ay").assign(level=4 * ["coarse"] + 2 * ["fine"]))
    assert study.findings()["How much of the space is left?"].endswith(wanted)


def test_runs_that_a_wave_did_not_use_are_accounted_for(tmp_path):
    study = line(tmp_path / "study", runs=20, wave=False)
    study.add(pd.DataFrame({"a": [0.3], "b": [0.3], "y": [-9999.0]}))
    assert "Run r0021 is suspect" in study.findings()["Can the emulators be trusted?"]
    assert "Wave 1, on 20 runs (of the 21 completed):" in nroy("wave", study).err
    x = uniform(5, seed=3)
    study.add(x.assign(y=x.a + x.b))
    left = study.findings()["How much of the space is left?"]
    assert left.endswith("has 26 completed runs. The last wave came before 5 of them.")
    with seen(study) as snapshot:
        assert rows_of(listings.waves(snapshot))[0]["runs by then"] == "20, and 1 set aside"


@pytest.fixture(scope="module")
def two_waves(tmp_path_factory):
    """The first wave misses a bump, which the second finds, and so gives back."""
    observed = {"y": (1.0, 0.02), "z": (0.0, 0.5)}
    path = tmp_path_factory.mktemp("waves") / "study"
    study = Study.create(path, dict.fromkeys("abc", (0, 1)), None, observed, jobs=1, quiet=True)
    for seed, count in enumerate((12, 60)):
        x = uniform(count, "abc", seed)
        bump = seed * 0.6 * np.exp(-((x.a - 0.2) ** 2 + (x.b - 0.3) ** 2) / 0.03)
        study.add(x.assign(y=x.a + x.b + bump, z=x.c * (1 + 3 * seed * x.b)))
        study.wave()
    return study


def test_what_a_wave_gave_back_is_drawn_and_listed(two_waves):
    given = two_waves.status().waves[1]["given_back"]
    bars = two_waves.plot("volume").axes[-1].patches
    assert given > 0.05 and [bar.get_height() for bar in bars] == [0, given]
    with seen(two_waves) as study:
        listed = rows_of(listings.waves(study))[1]["of which given back"]
    assert float(listed[:-1]) == pytest.approx(100 * given, abs=0.5)


def test_the_tabs_of_successive_waves_share_their_scales_and_columns(two_waves):
    with seen(two_waves) as study:
        compared = next(
            b for b in contents(study)["The region"] if getattr(b, "name", "") == "compared"
        )
        figures = [tab.chart().figure() for tab in compared.tabs.values()]
    scales = [
        [(im.get_clim(), type(im.norm)) for axes in f.axes for im in axes.images] for f in figures
    ]
    assert len(scales) == 3 and scales[0] == scales[1] == scales[2]
    first, second = (two_waves.plot("active", wave=k).axes[0].get_xticklabels() for k in (1, 2))
    assert [text.get_text() for text in first] == [text.get_text() for text in second]


def test_the_command_under_a_figure_draws_it(two_waves, tmp_path):
    with seen(two_waves) as study:
        blocks = [block for section in contents(study).values() for block in section]
    commands = {b.name: list(b.tabs.values())[-1].command for b in blocks if isinstance(b, Exhibit)}
    assert commands["misfits"] == "nroy plot DIR misfits"
    given = [two_waves if word == "DIR" else word for word in shlex.split(commands["compared"])[1:]]
    assert nroy(*given, "-o", tmp_path / "figure.svg").code == 0
    assert "zero emulator variance" in unescape((tmp_path / "figure.svg").read_text("utf-8"))

"""`experiments` on whole studies."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, qmc

import nroy
from benchmarks.experiments import linear_reduction
from nroy.cli import main
from nroy.design.experiments.preposterior import Preposterior
from nroy.study.results import recall
from nroy.tables import read_table
from tests.support.studies import refusal


def design(count, names="abc", seed=0):
    return pd.DataFrame(qmc.LatinHypercube(len(names), rng=seed).random(count), columns=list(names))


def made(path, runs, outputs, inputs=None, **sections):
    inputs = inputs or dict.fromkeys("abc", (0, 1))
    study = nroy.Study.create(path, inputs, outputs, jobs=1, quiet=True, **sections)
    study.add(runs)
    study.wave()
    return study


def listed(*rows, columns=("output", "sd")):
    return pd.DataFrame(rows, columns=list(columns))


def by_name(table, column="space_reduction"):
    return table.set_index("name")[column]


def linear_runs():
    x = design(30)
    return x.assign(u=x.a, v=10 * x.b, w=x.c, both=x.a + x.c, flat=2.0, stored=3 * x.c)


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    """Nothing is observed, so the region is the box. `stored` is in the runs, but not declared."""
    return made(tmp_path_factory.mktemp("linear"), linear_runs(), ["u", "v", "w", "both", "flat"])


@pytest.fixture(scope="module")
def rival(tmp_path_factory):
    """The same model but for `w`, and with other inputs."""
    runs = linear_runs().rename(columns={"c": "other"}).eval("w = 2 * w")
    inputs = dict.fromkeys(["a", "b", "other"], (0, 1))
    return made(tmp_path_factory.mktemp("rival"), runs, ["u", "v", "w"], inputs)


def test_a_linear_simulator_gives_the_closed_form(linear):
    ranking = linear.experiments(listed(("u", 0.2), ("v", 0.1), ("w", 0.05), ("flat", 1)))
    assert list(ranking["name"]) == ["v", "w", "u", "flat"]
    expected = [*linear_reduction(np.array([0.01, 0.05, 0.2])), 0]
    assert list(ranking["space_reduction"]) == pytest.approx(expected, abs=0.01)
    assert list(ranking.loc[0, ["q05", "q50", "q95"]]) == pytest.approx([0.5, 5, 9.5], abs=0.2)
    assert ranking["pessimistic"][1] == pytest.approx(1 - 6 * 0.05, abs=0.02)


def test_a_curved_simulator_in_a_cut_region_agrees_with_brute_force(tmp_path):
    def simulator(x):
        return x.assign(seen=x.a + x.b, p=np.exp(2 * x.a + x.c), q=np.sin(3 * x.b) + x.a * x.c)

    observed = pd.DataFrame({"output": ["seen"], "value": [0.8], "sd": [0.05]})
    outputs = {"p": {"transform": "log"}, "q": {}}
    study = made(tmp_path, simulator(design(70)), outputs, observations=observed)
    candidates = listed(("p", 0.4), ("q", 0.06))

    box = simulator(design(12_000, seed=1))
    region = box[abs(box.seen - 0.8) <= 0.15][["p", "q"]].to_numpy()
    z = region + np.random.default_rng(0).normal(0, candidates["sd"], region.shape)
    out = np.array([abs(z[:, [k]] - region[:, k]) > 3 * candidates["sd"][k] for k in (0, 1)])
    found = by_name(study.experiments(candidates))
    assert list(found[["p", "q"]]) == pytest.approx(out.mean(axis=(1, 2)), abs=0.02)
    jointly = study.experiments(candidates, 2)["space_reduction"].iloc[-1]
    assert jointly == pytest.approx(out.any(axis=0).mean(), abs=0.02)


def test_a_weaker_independent_measurement_beats_a_second_copy_of_the_best(linear):
    candidates = listed(("u", 0.02), ("u", 0.02), ("w", 0.11))
    alone = by_name(linear.experiments(candidates))
    assert 0.4 < alone["w"] < 0.5 < alone["u #2"]
    chosen = linear.experiments(candidates, 2)
    assert list(chosen["output"]) == ["u", "w"]
    left = np.cumprod(1 - linear_reduction(np.array([0.02, 0.11])))
    assert list(chosen["space_reduction"]) == pytest.approx(1 - left, abs=0.01)


def test_a_group_is_one_experiment_and_a_budget_is_kept(linear):
    candidates = listed(
        ("u", 0.05, "survey", 3),
        ("w", 0.03, None, 2),
        ("v", 0.5, "Survey", None),
        ("flat", 1, None, 0.5),
        ("both", 0.001, None, 9),
        columns=("output", "sd", "group", "cost"),
    )
    assert list(linear.experiments(candidates, 1, budget=4)["name"]) == ["u", "v"]
    chosen = linear.experiments(candidates, budget=6)
    assert list(chosen["name"]) == ["u", "v", "w"]
    assert list(chosen["step"]) == [1, 1, 2] and list(chosen["total_cost"]) == [3, 3, 5]
    assert chosen["space_reduction"][0] == pytest.approx(
        1 - (1 - linear_reduction(0.05)) ** 2, abs=0.01
    )


def test_a_combination_and_an_undeclared_output_score_as_what_they_equal(linear):
    candidates = listed(
        ("difference", 0.1, -2, 2),
        ("stored", 0.15, None, None),
        columns=("output", "sd", "both", "u"),
    )
    ranking = linear.experiments(candidates)
    assert list(ranking["space_reduction"]) == pytest.approx([linear_reduction(0.05)] * 2, abs=0.01)
    assert by_name(ranking, "q50")["difference"] == pytest.approx(-1, abs=0.05)
    assert linear.status()["stale"] == []


def test_discrepancy_adds_to_the_error_and_is_not_averaged_away(linear):
    rows = [("u", 1e-3, 0.05), ("u", 1e-3, 0.05), ("w", 0.04, 0.03)]
    candidates = listed(*rows, columns=("output", "sd", "discrepancy"))
    ranking = linear.experiments(candidates)
    assert list(ranking["space_reduction"]) == pytest.approx([linear_reduction(0.05)] * 3, abs=0.01)
    assert list(by_name(ranking, "limited_by")[["u", "w"]]) == ["discrepancy", "measurement"]
    first, both = linear.experiments(candidates[:2], 2)["space_reduction"]
    assert both - first < 0.002


def test_measuring_an_output_again_meets_the_same_discrepancy_and_teaches_nothing(tmp_path):
    observed = pd.DataFrame({"output": ["u"], "value": [0.5], "sd": [0.001]})
    shared = [{"kind": "vertical", "sd": 0.05, "mean": 0.1}]
    study = made(tmp_path, linear_runs(), ["u", "w"], observations=observed, discrepancy=shared)
    ranking = study.experiments(listed(("u", 0.001), ("w", 0.001)))
    assert by_name(ranking)["u"] < 0.01
    assert list(by_name(ranking, "q50")[["u", "w"]]) == pytest.approx([0.5, 0.6], abs=0.02)

    rng = np.random.default_rng(0)  # the shift is whatever reconciles the true u with its value
    z = rng.random((2000, 1)) + rng.uniform(-0.15, 0.15, (2000, 1))
    assert by_name(ranking)["w"] == pytest.approx(
        np.mean(abs(z - rng.random(2000)) > 0.15), abs=0.015
    )


def test_a_poor_emulator_is_named_as_the_limit_until_more_runs_are_made(tmp_path):
    def simulator(x):
        return x.assign(smooth=x.a, rough=np.sin(9 * x.a) * np.cos(7 * x.b))

    inputs = dict.fromkeys("ab", (0, 1))
    study = made(tmp_path, simulator(design(14, "ab")), ["smooth", "rough"], inputs)
    candidates = listed(("smooth", 0.05), ("rough", 0.05))
    before = study.experiments(candidates).set_index("name")
    assert list(before["limited_by"].items()) == [("smooth", "measurement"), ("rough", "emulator")]
    assert before.loc["rough", "with_more_runs"] > before.loc["smooth", "space_reduction"]

    study.add(simulator(design(110, "ab", seed=1)))
    after = study.experiments(candidates).set_index("name")
    assert (after.index[0], after["limited_by"].iloc[0]) == ("rough", "measurement")


def test_a_candidate_is_emulated_at_its_own_controls_and_at_the_matched_level(tmp_path):
    x = design(48, ["a", "day"]).assign(level=["low"] * 36 + ["high"] * 12)
    runs = x.assign(y=x.a * x.day * np.where(x.level == "high", 2, 1))
    inputs = {"a": (0, 1), "day": {"min": 0, "max": 1, "role": "control", "observed_at": 0.25}}
    study = made(tmp_path, runs, ["y"], inputs, levels={"low": 0.1, "high": 1})
    columns = ("output", "sd", "day")
    candidates = listed(("y", 0.08, None), ("y", 0.08, 0.9), columns=columns)
    ranking = study.experiments(candidates)
    assert list(ranking["name"]) == ["y (day=0.9)", "y"]
    expected = linear_reduction(0.08 / np.array([1.8, 0.5]))
    assert list(ranking["space_reduction"]) == pytest.approx(expected, abs=0.02)

    forecast = study.experiments(candidates, narrow="y", set={"day": 0.6})["narrowing"]
    assert list(forecast) == pytest.approx(
        study.experiments(candidates, narrow="a")["narrowing"], abs=0.01
    )
    with pytest.raises(nroy.InputError, match="row 0: day is outside its range"):
        study.experiments(listed(("y", 0.1, 2), columns=columns))


@pytest.mark.parametrize("controls", [{"day": 2}, {"day": [0.2, 0.6]}, {"day": "noon"}])
def test_an_output_is_narrowed_only_at_one_setting_within_the_controls_range(controls):
    inputs = {"a": (0, 1), "day": {"min": 0, "max": 1, "role": "control", "observed_at": 0.25}}
    study = nroy.Study.create(None, inputs, ["y"], quiet=True)
    with pytest.raises(nroy.InputError, match=r"set: day (is|takes one value)"):
        study.experiments(listed(("y", 0.1)), narrow="y", set=controls)


def test_the_command_does_not_drop_one_of_two_values_of_a_control(tmp_path):
    inputs = {"a": (0, 1), "day": {"min": 0, "max": 1, "role": "control", "observed_at": 0.25}}
    study = nroy.Study.create(tmp_path / "study", inputs, ["y"], quiet=True)
    (file := tmp_path / "candidates.csv").write_text("output,sd\ny,0.1\n")
    options = "--narrow", "y", "--set", "day=0.2", "--set", "day=0.6"
    assert "--set: day takes one value" in refusal(study, "experiments", file, *options)


@pytest.mark.parametrize(
    ("before", "sd", "widest"),
    [(None, 0.003, 1), (None, 0.1, 1), (None, 1, 1), (5, 0.003, 1), (5, 0.1, 1.01), (0.1, 1, 1.02)],
)
def test_a_candidate_cuts_with_the_variance_of_the_wave_that_would_follow(before, sd, widest):
    """`before` is the sd of an earlier observation of the same output."""

    def history(*sds):
        x, rows = design(14, "ab"), [("u", 0.5, 9), *(("y", 0.5, one) for one in sds if one)]
        runs = x.assign(u=x.b, y=x.a + 0.3 * np.sin(5 * x.a * x.b))
        outputs = dict.fromkeys("uy", {"transform": "none"})  # noqa: RUF024
        observed = listed(*rows, columns=("output", "value", "sd"))
        study = made(None, runs, outputs, dict.fromkeys("ab", (0, 1)), observations=observed)
        return study.workspace().history

    table = read_table(listed(("y", sd)), ["output", "sd"], "the candidates")
    foreseen = Preposterior("", history(before), table, 200, ())
    scales = history(before, sd).region.cuts[0].assess(foreseen.points).scales[-1]
    ratios = np.array(foreseen.measurements[0].reach(0)) / (3 * scales)
    assert ratios.min() > 1 - 1e-6 and ratios.max() < widest + 1e-6


def test_a_constant_cheap_level_promises_no_cut_at_the_matched_one():
    runs = design(300).assign(level="low", y=0.0)
    link = {"a_sd": 0.01, "b_sd": 0.01, "gamma": 0.01}
    study = made(None, runs, ["y"], levels=["low", {"name": "high", "link": link}])
    table = read_table(listed(("y", 0.01)), ["output", "sd"], "the candidates")
    foreseen = Preposterior("", study.workspace().history, table, 200, ())
    assert np.min(foreseen.measurements[0].reach(0)) > 1e40


def test_a_stochastic_simulators_noise_counts_as_an_error(tmp_path):
    x = pd.concat([design(40, "a")] * 4, ignore_index=True)
    noise = np.random.default_rng(0).standard_normal(len(x))
    study = made(tmp_path, x.assign(y=x.a + 0.05 * noise / noise.std()), ["y"], {"a": (0, 1)})
    (row,) = study.experiments(listed(("y", 0.001))).itertuples()
    assert row.limited_by == "noise"
    assert row.space_reduction == pytest.approx(linear_reduction(0.05), abs=0.04)


def test_narrowing_picks_what_bears_on_the_input_or_forecast(linear):
    candidates = listed(("u", 0.001), ("v", 0.2))
    ranking = linear.experiments(candidates, narrow="b", points=2000)
    assert list(ranking["name"]) == ["v", "u"]
    assert ranking["narrowing"][0] == pytest.approx(1 - 6 * 0.02, abs=0.01)  # a uniform's width
    forecast = linear.experiments(candidates, narrow="both", points=2000)
    assert forecast["name"][0] == "u"
    assert forecast["narrowing"][0] == pytest.approx(1 - 0.5**0.5, abs=0.03)


def test_a_users_function_ranks_by_the_points_that_survive(linear):
    candidates = listed(("u", 0.01), ("w", 0.02))
    ranking = linear.experiments(
        candidates, utility=lambda left: -np.ptp(left["stored"]), outputs="stored", points=2000
    )
    assert list(ranking["name"]) == ["w", "u"]
    assert ranking["utility"][0] == pytest.approx(-3 * 6 * 0.02, abs=0.03)
    with pytest.raises(nroy.InputError, match="utility returned nan"):
        linear.experiments(candidates, utility=lambda left: np.nan)


def test_against_picks_the_one_output_in_which_the_models_differ(linear, rival):
    candidates = listed(("u", 0.001), ("v", 0.01), ("w", 0.05))
    best, *others = linear.experiments(candidates, against=rival).itertuples()
    assert best.name == "w" and all(other.discrimination < 0.005 for other in others)
    beyond = norm.sf((1.15 - np.linspace(0, 2, 1000)) / 0.05).mean()
    assert best.rules_out_this == pytest.approx(beyond, abs=0.03)
    assert best.rules_out_rival < 0.005
    assert list(linear.experiments(candidates, 1, against=rival.path)["name"]) == ["w"]
    with pytest.raises(nroy.InputError, match="itself"):
        linear.experiments(candidates, against=linear)


def test_robustness_scores_other_errors_as_if_they_were_stated(linear):
    candidates = listed(("u", 0.05), ("v", 0.6), ("w", 2))
    ranking = linear.experiments(candidates, robust=True, points=2000)
    found = ranking.loc[0, ["if_less_error", "if_more_error", "if_half_1"]]
    assert list(found) == pytest.approx(linear_reduction(np.array([0.025, 0.1, 0.05])), abs=0.02)
    assert list(ranking["best_rank"]) == [1, 1, 3] and list(ranking["worst_rank"]) == [2, 2, 3]
    chosen = linear.experiments(candidates, 2, robust=True, points=2000)
    assert list(chosen["name"]) == ["u", "v"]
    assert (chosen["lowest"] < chosen["space_reduction"]).all()


def test_neither_threads_nor_the_order_of_rows_change_the_figures(linear):
    candidates = listed(("u", 0.05), ("v", 0.3), ("both", 0.1))
    threaded = nroy.Study(linear.path, jobs=3, quiet=True)
    pd.testing.assert_frame_equal(
        linear.experiments(candidates, 2), threaded.experiments(candidates[::-1], 2)
    )


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_outputs_units_do_not_matter(tmp_path, unit):
    study = made(tmp_path, linear_runs().eval(f"u = (u + 1000) * {unit}"), ["u"])
    (row,) = study.experiments(listed(("u", 0.05 * unit))).itertuples()
    assert row.space_reduction == pytest.approx(linear_reduction(0.05), abs=0.01)
    assert (row.q95 - row.q05) / unit == pytest.approx(0.9, abs=0.02)


def test_the_command_prints_the_set_and_keeps_both_tables(linear, tmp_path, capsys):
    file = tmp_path / "candidates.csv"
    file.write_text("Output;Variance;notes\nu;0,0025;=1+1\nw;0,04;\n")
    with pytest.raises(SystemExit) as ending:
        main(["experiments", str(linear.path), str(file), "--choose", "1", "-j", "1"])
    printed = capsys.readouterr()
    assert not ending.value.code
    assert "Chosen: u." in printed.err and "not used: notes" in printed.err
    (row,) = pd.read_csv(io.StringIO(printed.out)).itertuples()
    assert row.space_reduction == pytest.approx(linear_reduction(0.05), abs=0.01)
    kept = recall(linear.workspace(), "experiments")
    assert list(kept.tables["ranking"]["name"]) == ["u", "w"]
    assert list(kept.tables["chosen"]["space_reduction"]) == [row.space_reduction]


def test_a_ranking_with_dates_in_it_can_be_ranked_again(linear):
    dated = listed(("u", 0.05), ("w", 0.1)).assign(when=pd.Timestamp("2030-01-01"))
    ranking = linear.experiments(dated)
    pd.testing.assert_frame_equal(linear.experiments(ranking), ranking)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("output,sd\nbooth,1", {}, 'row 2: .* no output "booth".*Did you mean "both"'),
        ("output,cost\nu,1", {}, 'no column "sd"'),
        ("output,sd\nu,-1", {}, "row 2: sd is -1"),
        ("output,sd\nu,1\nw,", {}, "row 3: sd is empty"),
        ("output,sd,variance\nu,2,2", {}, "at odds"),
        ("output,sd,cost\nu,1,1\nw,1,", {}, "row 3: w has no cost"),
        ("output,sd,name\nu,1,x\nw,1,x", {}, 'the name "x" is taken'),
        ("output,sd,group\nu,1,\nw,1,u", {}, "also names a group"),
        ("output,sd,w\nu,1,2", {}, "also has a weight on w"),
        ("output,sd\nu,1", {"choose": 2}, "Choose fewer"),
        ("output,sd\nu,1", {"choose": 0}, "choose is 0"),
        ("output,sd\nu,1", {"budget": 5}, "has no costs"),
        ("output,sd,cost\nu,1,6", {"budget": 5}, "does not cover the cheapest"),
        ("output,sd\nu,1", {"narrow": "bot"}, 'narrow: .*Did you mean "both"'),
        ("output,sd\nu,1", {"narrow": "a", "against": "other"}, "different criteria"),
        ("output,sd\nu,1", {"set": {"a": 1}}, "not a control"),
        ("output,sd\nu,1", {"points": 5}, "points is 5"),
        ("output,sd\nu,1", {"budget": "5"}, 'budget is "5"'),
        ("output,sd\nu,1", {"vary": None}, "vary is None"),
        ("output,sd\n" + "u,1\n" * 300, {"points": 100_000}, "too much memory"),
    ],
    ids=lambda argument: argument[:25] if isinstance(argument, str) else "",
)
def test_bad_input_is_refused_by_name(linear, tmp_path, text, options, message):
    (tmp_path / "candidates.csv").write_text(text)
    with pytest.raises(nroy.InputError, match=message):
        linear.experiments(tmp_path / "candidates.csv", **options)


def test_a_study_that_is_stale_empty_or_without_runs_says_what_to_do(linear, tmp_path):
    stale = nroy.Study(shutil.copytree(linear.path, tmp_path / "stale"), quiet=True)
    stale.withdraw(stale.runs()["run"][0])
    with pytest.raises(nroy.StateError, match="redo"):
        stale.experiments(listed(("u", 1)))
    with pytest.raises(nroy.StateError, match=r"against .*stale: Wave 1 is stale"):
        linear.experiments(listed(("u", 1)), against=stale)
    new = nroy.Study.create(tmp_path / "new", {"a": (0, 1)}, ["u"], quiet=True)
    with pytest.raises(nroy.StateError, match="no completed runs"):
        new.experiments(listed(("u", 1)))
    observed = pd.DataFrame({"output": ["u"], "value": [50], "sd": [0.01]})
    empty = made(tmp_path / "empty", linear_runs(), ["u"], observations=observed)
    with pytest.raises(nroy.StateError, match="region is empty"):
        empty.experiments(listed(("u", 1)))

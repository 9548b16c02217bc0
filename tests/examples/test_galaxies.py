import numpy as np
import pandas as pd
import pytest

from benchmarks import galaxies as benchmark
from benchmarks.data import DATA
from nroy import Study
from nroy.examples import galaxies
from nroy.examples.galaxies.model import BOXES, OUTPUTS, simulate
from nroy.examples.galaxies.targets import FIDUCIAL, baldry_2012
from tests.support.reality import problem_of, target_of

REAL = DATA / "observed_smf" / "smf.csv"
needs_surveys = pytest.mark.skipif(not REAL.exists(), reason="needs the nine surveys")


def boxes(level, count, **changes):
    runs = [simulate(FIDUCIAL | changes, level, seed) for seed in range(count)]
    return pd.DataFrame(runs, dtype=float)


def test_a_box_scatters_as_it_says_and_eight_times_the_volume_has_an_eighth_of_the_variance():
    small, large = boxes("L25", 150), boxes("L50", 150)
    for name in ("smf_9.00", "size_10.00", "metallicity_9.50"):
        assert small[name].std() == pytest.approx(small[f"{name}_sd"].mean(), rel=0.2)
        assert small[name].var() / large[name].var() == pytest.approx(8, rel=0.4)


def test_the_smallest_box_lacks_the_heaviest_galaxies_but_not_the_light_ones():
    def density(level, name, count):
        return np.mean(10 ** boxes(level, count)[name]) - 0.5 / (0.25 * BOXES[level] ** 3)

    assert density("L12.5", "smf_11.25", 200) < 0.3 * density("L100", "smf_11.25", 2)
    light = density("L100", "smf_8.75", 2)
    assert density("L12.5", "smf_8.75", 200) == pytest.approx(light, rel=0.1)


def test_supernovae_thin_out_light_galaxies_and_black_holes_heavy_ones():
    fiducial = boxes("L100", 2).mean()
    supernovae = boxes("L100", 2, SNII_MaxEnergyFraction=5).mean() - fiducial
    black_holes = boxes("L100", 2, BH_ConstantHeatTemp=1e9).mean() - fiducial
    assert supernovae["smf_9.00"] < -0.08 and supernovae["size_9.00"] > 0.05
    assert black_holes["smf_11.25"] < -0.4 and abs(black_holes["smf_9.00"]) < 0.03


def test_the_study_starts_in_the_small_boxes_and_costs_at_most_six_large_ones():
    costs = {level["name"]: level["cost"] for level in galaxies.LEVELS}
    assert list(costs.values()) == [1 / 512, 1 / 64, 1 / 8, 1]
    assert galaxies.WAVES[0] == {"L12.5": 60, "L25": 20}
    assert sum(costs[level] * n for wave in galaxies.WAVES for level, n in wave.items()) <= 6


def test_the_study_says_what_is_made_up_and_the_fiducial_input_matches(tmp_path):
    study = galaxies.create(tmp_path, quiet=True)
    problem, target = problem_of(study), target_of(study)
    assert "a stand-in, not EAGLE" in problem.settings.title
    for output in problem.outputs.values():
        assert ("synthetic" in output.description) == (output.curve != "smf")
    assert all(variances.any() for variances in target.components.values())
    assert np.abs(target.standardised_runs(boxes("L100", 1)[[*OUTPUTS]].to_numpy().T)).max() < 3


@needs_surveys
def test_the_embedded_fit_follows_the_published_table():
    table = pd.read_csv(REAL).query("survey == 'Baldry2012' and 8 < x < 11.4")
    assert np.sqrt(np.mean((np.log10(baldry_2012(table.x)) - table.value) ** 2)) < 0.031


@needs_surveys
def test_real_surveys_replace_the_mass_function_and_bring_their_covariance(tmp_path):
    problem = problem_of(galaxies.create(tmp_path, surveys=REAL, quiet=True))
    covariance = problem.observations.covariance
    assert problem.observations.names == tuple(OUTPUTS)
    assert covariance[4, 5] > 0 == covariance[4, 12]
    assert len(pd.read_csv(tmp_path / problem.settings.observations.surveys["smf"])) > 200


def test_a_hidden_truth_survives_a_wave_that_cuts_at_the_largest_box(tmp_path):
    discrepancy = benchmark.stated_discrepancy(tmp_path / "example")
    truth = benchmark.hidden_study(tmp_path / "hidden", 102, discrepancy)
    study = Study.open(tmp_path / "hidden", jobs=1, quiet=True)
    rng = np.random.default_rng(0)
    for level, count in (galaxies.WAVES[0] | {"L50": 16}).items():
        inputs = benchmark.SPACE.frame(rng.random((count, 8))).to_dict("records")
        runs = [row | simulate(row, level, int(rng.integers(2**31))) for row in inputs]
        study.add(pd.DataFrame(runs).assign(level=level))
    wave = study.wave(outputs=["smf_9.00", "size_9.00", "metallicity_9.00"])
    assert wave.level == "L100" and 0 < wave.volume < 0.8
    assert study.region.contains(truth)[0]


def test_its_folder_may_be_named_by_a_string(tmp_path):
    assert galaxies.create(str(tmp_path / "study"), quiet=True).status().verdict == "continue"

"""The region's volume and samples, against sets whose size and shape are known."""

import numpy as np
import pytest
from scipy.stats import kstest, ortho_group

from nroy import StateError
from nroy.examples import growth
from nroy.problem.domain import Domain
from nroy.sampling.moves import bridged_volume, mix
from tests.support.cube import create, hypercube, matched, runs_of, settle


def test_growth_is_pinned_down_by_eight_runs(tmp_path):
    study = growth.create(tmp_path, quiet=True)
    growth.play(study)
    rates = np.linspace(0.1, 0.5, 8001)
    inside = study.region.contains(rates)
    assert inside[(rates >= 0.346) & (rates <= 0.369)].all()
    assert np.ptp(rates[inside]) <= 1.2 * (0.369 - 0.346)
    assert study.status().verdict == "converged"


def test_a_region_of_a_billionth_is_measured_and_sampled_uniformly(tmp_path):
    rotation, side = ortho_group.rvs(10, random_state=0), 1e-9**0.1
    study = matched(tmp_path, lambda x: (x - 0.5) @ rotation, 10, 40, np.zeros(10), side / 6)
    assert study.region.volume == pytest.approx(1e-9, rel=0.2)
    assert abs(study.region.volume - 1e-9) < 4 * study.region.volume_se + 2e-11
    points = study.sample(1000).to_numpy()
    assert len(np.unique(points, axis=0)) == 1000
    assert study.region.contains(points).all()
    across = (points - 0.5) @ rotation / side + 0.5
    assert min(kstest(column, "uniform").pvalue for column in across.T) > 1e-3
    assert np.abs(np.corrcoef(across.T) - np.eye(10)).max() < 0.13


@pytest.mark.parametrize("sd", [1e-2, 3e-4])
def test_two_separate_pieces_are_sampled_by_volume(tmp_path, sd):
    """y1's slope in x1 is 3 times as steep in the piece at x0 = 0.8 as in that at x0 = 0.2."""

    def function(x):
        return np.column_stack([4 * (x[:, 0] - 0.5) ** 2, (x[:, 1] - 0.5) * (x[:, 0] + 0.1) / 0.3])

    study = matched(tmp_path, function, 2, 25, [0.36, 0.0], sd)
    assert np.mean(study.sample(2000).x0 < 0.5) == pytest.approx(0.75, abs=0.05)
    assert study.region.volume == pytest.approx(6 * sd / 2.4 * 6 * sd * (1 + 1 / 3), rel=0.15)


def test_a_thin_curved_sheet_is_sampled_evenly(tmp_path):
    study = matched(tmp_path, lambda x: ((x - 0.5) ** 2).sum(axis=1), 3, 80, [0.16], 1e-4)
    assert study.region.volume == pytest.approx(2 * np.pi * 0.4 * 6e-4, rel=0.2)
    heights = (study.sample(1000).to_numpy() - 0.1) / 0.8  # uniform on a sphere, says Archimedes
    assert min(kstest(column, "uniform").pvalue for column in heights.T) > 1e-3


def test_a_later_wave_measures_what_it_leaves_of_a_small_region(tmp_path):
    study = create(tmp_path, 3, [0.5, 0.5, 0.5], [2e-3, 2e-3, 0.01])
    study.add(runs_of(lambda x: x, hypercube(15, 3)))
    assert study.wave(outputs=["y0", "y1"]).volume == pytest.approx(0.012**2, rel=0.15)
    assert study.wave().volume == pytest.approx(0.012**2 * 0.06, rel=0.15)


def test_an_impossible_target_is_empty_and_is_never_sampled(tmp_path):
    def simulate(x):
        return np.column_stack([x.sum(1), x[:, 0]])

    study = matched(tmp_path, simulate, 2, 12, [0.2, 0.9])
    assert (study.status().verdict, study.region.volume) == ("empty", 0)
    assert study.status().waves[0]["conflict"]["observations"] == ["y0", "y1"]
    with pytest.raises(StateError, match="empty"):
        study.sample(5)
    settle(study, simulate, study.design(28))  # which searches the box
    assert study.wave().verdict == "empty"
    for ask in (study.sample, study.design):
        with pytest.raises(StateError, match="empty"):
            ask(5)


def test_choices_and_steps_count_as_equal_shares_of_the_box(tmp_path):
    inputs = {
        "x0": (0, 1),
        "kind": {"choices": ["a", "b", "c", "d"]},
        "steps": {"choices": [1, 2, 4], "ordered": True},
    }
    study = create(tmp_path, 1, [1.0], inputs=inputs)
    design = study.design(48)
    assert design.kind.value_counts().tolist() == [12] * 4
    offsets = design.kind.map({"a": 0.0, "b": 5.0, "c": 0.1, "d": -5.0})
    study.add(design.assign(y0=design.x0 * design.steps + offsets + 0.2))
    expected = 0.06 * 2 / 4 * (1 + 1 / 2 + 1 / 4) / 3
    assert study.wave().volume == pytest.approx(expected, rel=0.15)
    points = study.sample(2000)
    assert set(points.kind) == set(study.design(10).kind) == {"a", "c"}
    assert np.mean(points.steps == 1) == pytest.approx(4 / 7, abs=0.05)


def test_moves_keep_a_curved_set_uniform_and_bridging_finds_its_volume():
    def contains(x):
        near = np.abs(x[:, 1] - 0.1 - 0.8 * x[:, 0] ** 2) < 0.001 + 0.003 * x[:, 0]
        return near & Domain(4).contains(x)

    rng = np.random.default_rng(0)
    points = rng.random((400_000, 4))
    points = points[contains(points)]
    for _ in range(5):
        points = mix(points, contains, rng, 0.1, 10)
    assert kstest(points[:, 0], lambda t: (t + 1.5 * t**2) / 2.5).pvalue > 1e-3
    assert kstest(points[:, 3], "uniform").pvalue > 1e-3
    volume, error = bridged_volume(points, contains, rng)
    assert abs(volume - 0.005) < 3 * error < 0.0006


def test_the_region_does_not_depend_on_the_number_of_threads(tmp_path):
    def function(x):
        return np.column_stack([np.sin(3 * x[:, 0]) + x[:, 1], x[:, 0] * x[:, 1]])

    samples = []
    for jobs in (1, 3):
        study = create(tmp_path / str(jobs), 2, [1.4, 0.2], 1e-3)
        study = type(study)(study.path, jobs=jobs, quiet=True)
        settle(study, function, study.design(20))
        study.wave()
        samples.append([*study.sample(50).x0, *study.design(5).x0, study.region.volume])
    assert samples[0] == samples[1]

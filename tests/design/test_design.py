"""Where, and at which levels, designs spend the simulator's time."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from nroy.design.aiming import challenges
from nroy.design.spread import screening_design
from tests.support.cube import create, hypercube, matched, runs_of, settle

LEVELS = {"low": 0.1, "high": 1}


def wavy(x):
    return np.sin(6 * x[:, 0]) * np.cos(3 * x[:, 1]) + x[:, 2]


def points(design):
    return design.filter(regex=r"^x\d").to_numpy(float)


def test_the_first_design_is_an_optimised_latin_hypercube(tmp_path):
    x = points(create(tmp_path, 3).design(20))
    assert (np.arange(20) == np.sort(np.floor(20 * x), axis=0).T).all()
    assert qmc.discrepancy(x) < min(qmc.discrepancy(hypercube(20, 3, seed)) for seed in range(20))


def test_later_designs_lie_in_the_region_but_for_a_challenge_and_away_from_pending_runs(tmp_path):
    gaps = []
    for seed in range(6):
        study, twin = (
            matched(tmp_path / f"{seed}-{k}", wavy, 3, 30, [0.8], seed=seed + k) for k in (0, 5)
        )
        first, second, unaware = (points(one.design(10)) for one in (study, study, twin))
        assert min(study.region.contains(batch).sum() for batch in (first, second)) >= 9
        gaps.append([cdist(first, batch).min(axis=1).mean() for batch in (second, unaware)])
    apart, by_chance = np.transpose(gaps)
    assert (apart > by_chance).all() and apart.mean() > 1.3 * by_chance.mean()


def test_designs_avoid_a_corner_where_runs_fail_and_waves_do_not_cut_it(tmp_path):
    def failing(x):
        return np.where((x > 0.55).all(axis=1), np.nan, x[:, 0] - x[:, 1])

    study = matched(tmp_path, failing, 2, 60, [0.0], 0.05)
    assert study.region.contains([[0.8, 0.8]])
    assert np.isnan(failing(points(study.design(20)))).sum() <= 2


@pytest.mark.parametrize("useful", [True, False])
def test_a_budget_goes_to_the_cheap_level_only_if_it_is_of_use(tmp_path, useful):
    def low(x):
        return 0.9 * wavy(x) + 0.2 if useful else np.sin(5 * x[:, 1] + 2) * np.cos(7 * x[:, 2])

    study = create(tmp_path, 3, [0.8], levels=LEVELS)
    study.add(runs_of(low, hypercube(25, 3), level="low"))
    study.add(runs_of(wavy, hypercube(8, 3, seed=1), level="high"))
    study.wave()
    costs = study.design(budget=10).level.map(LEVELS)
    assert 9 < costs.sum() <= 10 + 1e-9
    assert (costs[costs < 1].sum() > 2) == useful


def test_a_first_budget_buys_enough_at_each_level_for_a_wave(tmp_path):
    study = create(tmp_path, 3, [0.8], levels=LEVELS)
    design = study.design(budget=8)
    assert (design.level == "high").sum() >= 3
    settle(study, wavy, design)
    assert study.wave().volume < 1


def test_a_level_with_no_runs_is_planned_from_its_prior(tmp_path):
    study = create(tmp_path, 3, [0.8], levels={"low": 0.01, "middle": 0.1, "high": 1})
    study.add(runs_of(wavy, hypercube(60, 3), level="low"))
    study.add(runs_of(lambda x: wavy(x) + 0.3 * x[:, 0] ** 2, hypercube(20, 3, 1), level="middle"))
    study.wave()
    assert (study.design(budget=6).level == "high").sum() >= 3


def test_a_noisy_simulator_with_few_settings_gets_replicates_with_their_own_seeds(tmp_path):
    rng = np.random.default_rng(0)
    study = create(tmp_path, 1, inputs={"x0": {"choices": [0, 1, 2, 3], "ordered": True}})
    study.add(runs_of(lambda x: rng.normal(x, 0.3), np.repeat(np.arange(4), 3)[:, None]))
    study.wave()
    assert study.design(12).x0.value_counts().max() > 1
    assert study.runs(details=True).seed.nunique() == 12


@pytest.mark.parametrize("width", [4, 13, 32])
def test_a_screening_design_keeps_linear_effects_clear_of_all_second_order_ones(width):
    x = screening_design(width) - 0.5
    assert len(x) <= 2 * width + 7
    np.testing.assert_allclose(x.T @ x, np.eye(width) * (x[:, 0] @ x[:, 0]), atol=1e-12)
    np.testing.assert_allclose(np.einsum("ri,rj,rk->ijk", x, x, x), 0, atol=1e-12)


def test_a_screening_design_finds_the_few_inputs_that_matter(tmp_path):
    study = create(tmp_path, 20)
    settle(study, lambda x: np.exp(x[:, 3]) + x[:, 7] * x[:, 12], study.design(screening=True))
    assert study.validate(suggest=False).active[0] == "x3; x7; x12"


def test_some_challenges_differ_from_a_point_of_the_region_in_one_input(tmp_path):
    study = matched(tmp_path, wavy, 3, 15, [0.8], 0.01)
    with study.workspace() as workspace:
        history, rng = workspace.history, np.random.default_rng(0)
        found = challenges(history, 10, history.runs.unit, rng)
        shared = (found[:, None] == history.explored.points).sum(axis=2).max(axis=1)
    assert not study.region.contains(found).any()
    assert sorted(shared) == [0] * 5 + [2] * 5

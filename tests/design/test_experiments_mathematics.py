"""The scoring and the search, on arrays, against plain loops and closed forms."""

from itertools import combinations

import numpy as np
import pytest

from nroy.design.experiments import choice
from nroy.design.experiments.choice import Allowance, Scores, best_set, value, without_waste
from nroy.design.experiments.criteria import Narrowing, SpaceReduction
from nroy.design.experiments.emulators import Cutting
from nroy.design.experiments.measurements import Errors, Measurements
from nroy.design.experiments.rivals import Discrimination
from nroy.design.experiments.robustness import robust_set, scenarios
from nroy.design.experiments.trials import Trials


def exactly_known(values, sd, rng):
    """Measurements of a simulator that needs no emulator: a row of `values` for each."""
    zeros, sd = np.zeros_like(values), np.broadcast_to(sd, len(values))
    errors = Errors(sd, zeros, sd[:, None] * rng.standard_normal(values.shape))
    return Measurements(
        Cutting(values, zeros, zeros), values, Errors(0 * sd, zeros, zeros), errors, 3.0
    )


def figures(criterion, rows):
    return criterion.figures(criterion.after(rows), 0.1)


def table_objective(score):
    return lambda chosen, additions: np.array([score({*chosen, one}) for one in additions])


def coverage(sets):
    return table_objective(lambda chosen: len(set().union(*(sets[one] for one in chosen))))


@pytest.mark.parametrize("points", [63, 64, 65, 300])
def test_the_bits_equal_a_comparison_of_every_pair_even_with_ties(points):
    rng = np.random.default_rng(points)
    measured = rng.integers(20, size=(3, 40))
    lower = rng.integers(-5, 20, size=(3, points))
    upper = lower + rng.integers(12, size=lower.shape)
    left = Trials(zip(measured, lower, upper, strict=True)).after([0, 2])

    inside = (lower[:, None] <= measured[..., None]) & (measured[..., None] <= upper[:, None])
    expected = inside[0] & inside[2] & ~np.eye(40, points, dtype=bool)
    assert np.array_equal(np.vstack(list(left.blocks())), expected)
    assert np.array_equal(left.counts, expected.sum(axis=1))


def test_narrowing_is_the_mean_fall_in_the_survivors_sd():
    rng = np.random.default_rng(1)
    x = rng.random((400, 2))
    categories = np.eye(3)[(3 * x[:, 0]).astype(int)]
    trials = Trials.of(exactly_known(x.T[:1], 0.05, rng))
    targets = {"a": 1e9 + x[:, :1], "kind": categories, "flat": np.full((400, 1), 0.1)}
    found = figures(Narrowing(trials, targets), [0])

    kept = np.vstack(list(trials.after([0]).blocks())).astype(bool)
    for name in ("a", "kind"):
        variances = [targets[name][row].var(axis=0, ddof=1).sum() for row in kept]
        ratios = np.sqrt(variances / targets[name].var(axis=0, ddof=1).sum())
        assert found[f"narrowing_of_{name}"] == pytest.approx(1 - ratios.mean(), abs=1e-5)
    assert found["narrowing_of_flat"] == 0


@pytest.mark.parametrize("name", ["space_reduction", "narrowing"])
def test_the_standard_error_is_the_scatter_between_samples(name):
    found = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((400, 2))
        trials = Trials.of(exactly_known(x.sum(axis=1)[None], 0.25, rng))
        criterion = Narrowing(trials, {"a": x[:, :1]}) if name == "narrowing" else None
        found.append(figures(criterion or SpaceReduction(trials), [0]))
    scatter = np.std([one[name] for one in found])
    assert np.mean([one[f"{name}_se"] for one in found]) == pytest.approx(scatter, rel=0.2)


def test_exchange_repairs_a_greedy_first_step(monkeypatch):
    monkeypatch.setattr(choice, "EXHAUSTIVE", 1)
    objective = coverage([{2, 3, 4, 5, 9}, {1, 2, 3, 7}, {4, 5, 6, 8}])
    assert set(best_set(objective, Allowance(np.zeros(3), 2))) == {1, 2}


@pytest.mark.parametrize(
    ("sets", "costs", "best"),
    [
        ([{0}, set(range(1, 9))], [1, 10], {1}),  # by gain per cost, the crumb blocks the prize
        ([{0, 1, 2}, {3, 4}, {5, 6}], [10, 5, 5], {1, 2}),  # by gain, one blocks a better two
    ],
)
def test_a_budget_defeats_neither_kind_of_greed(monkeypatch, sets, costs, best):
    monkeypatch.setattr(choice, "EXHAUSTIVE", 1)
    assert set(best_set(coverage(sets), Allowance(np.array(costs), budget=10))) == best


@pytest.mark.parametrize("budget", [None, 5])
def test_the_search_comes_within_0_005_of_trying_every_set(monkeypatch, budget):
    monkeypatch.setattr(choice, "EXHAUSTIVE", 1)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        values = rng.standard_normal((11, 4)) @ rng.random((4, 400))
        criterion = SpaceReduction(Trials.of(exactly_known(values, rng.uniform(0.1, 0.3, 11), rng)))
        scores, costs = Scores(criterion, [[row] for row in range(11)]), rng.integers(1, 4, 11)
        chosen = best_set(scores, Allowance(costs, 3, budget))

        sets = (one for size in (1, 2, 3) for one in combinations(range(11), size))
        allowed = [one for one in sets if costs[list(one)].sum() <= (budget or np.inf)]
        assert tuple(sorted(chosen)) in allowed
        assert value(scores, chosen) > max(value(scores, one) for one in allowed) - 0.005


def test_a_budget_is_not_spent_on_a_useless_measurement():
    rng = np.random.default_rng(2)
    criterion = SpaceReduction(Trials.of(exactly_known(rng.random((3, 2000)), [0.05, 9, 0.1], rng)))
    assert without_waste([Scores(criterion, [[0], [1], [2]])], (0, 2, 1)) == (0, 2)


def test_the_robust_choice_is_no_scenarios_favourite_but_good_in_all():
    rows = [[0.9, 0.2, 0.8], [0.3, 0.7, 0.65]]
    objectives = [table_objective(lambda chosen, row=row: row[min(chosen)]) for row in rows]
    assert robust_set(objectives, Allowance(np.zeros(3), 1)) == ((2,), pytest.approx(0.1))


def test_every_kind_of_measurement_is_tried_at_both_extremes_and_copies_vary_together():
    mixed = [
        s for s in scenarios(3, np.array([0, 1, 0]), True, np.random.default_rng(0)) if not s.name
    ]
    errors = np.array([scenario.errors for scenario in mixed])
    assert errors.min(axis=0) == pytest.approx(1 / 3) and errors.max(axis=0) == pytest.approx(3)
    assert np.array_equal(errors[:, 0], errors[:, 2])
    assert not np.array_equal(errors[:, 0], errors[:, 1])


def test_a_narrow_model_can_be_ruled_out_by_a_wide_one_but_not_the_reverse():
    rng = np.random.default_rng(3)
    wide, narrow = (exactly_known(w * rng.random((1, 4000)), 0.01, rng) for w in (2, 1))
    found = figures(Discrimination(wide, narrow), [0])
    assert found["rules_out_rival"] == pytest.approx((2 - 1.03) / 2, abs=0.03)
    assert found["rules_out_this"] < 0.002


def test_gaps_in_the_sample_do_not_tell_two_copies_of_a_model_apart():
    rng = np.random.default_rng(4)
    copies = (exactly_known(rng.random((3, 2000)), 1e-9, rng) for _ in range(2))
    criterion = Discrimination(*copies)
    assert figures(criterion, [0])["discrimination"] < 0.01
    assert figures(criterion, [0, 1, 2])["discrimination"] < 0.02


def test_a_real_gap_between_two_pieces_of_a_region_does_tell_models_apart():
    rng = np.random.default_rng(5)
    pieces = rng.random((1, 2000)) + 2 * rng.integers(2, size=2000)
    between = exactly_known(1 + rng.random((1, 2000)), 1e-9, rng)
    found = figures(Discrimination(between, exactly_known(pieces, 1e-9, rng)), [0])
    assert found["rules_out_rival"] > 0.95

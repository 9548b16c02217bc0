"""Adding replicates: none is lost, none is stored twice, and the work is linear."""

import numpy as np
import pandas as pd
import pytest

from nroy import Study
from nroy.study.importing import recognition


@pytest.fixture
def study():
    return Study.create(None, inputs={"a": (0, 1)}, outputs=["y"], quiet=True)


def stored_after(study, *tables):
    for table in tables:
        study.add(table)
    return len(study.runs())


def test_a_row_is_compared_with_few_of_the_replicates_at_its_point(study, monkeypatch):
    compared, same = [], recognition.same_number
    monkeypatch.setattr(recognition, "same_number", lambda *two: compared.append(1) or same(*two))
    rng = np.random.default_rng(0)
    first, second = (pd.DataFrame({"a": 0.5, "y": rng.normal(1000, 1, 500)}) for _ in range(2))
    assert stored_after(study, first, second, first.round(6)[::-1]) == 1000
    assert len(compared) < 1000


def test_a_rounded_row_that_could_be_either_of_two_replicates_is_the_nearer(study):
    stored = pd.DataFrame({"a": 0.5, "y": [7.123031, 7.1230001]})
    assert stored_after(study, stored, stored.round(6)[::-1]) == 2


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("points", [np.full(200, 0.5), np.linspace(0, 1, 200)])
def test_new_counts_that_equal_stored_ones_by_chance_are_all_kept(study, points, seed):
    rng = np.random.default_rng(seed)
    first, second, third = (pd.DataFrame({"a": points, "y": rng.poisson(2, 200)}) for _ in range(3))
    assert stored_after(study, first, second) == 400
    assert stored_after(study, first.sample(frac=1, random_state=0), second[:50]) == 400
    assert stored_after(study, pd.concat([second, third])) == 600
    assert stored_after(study, first.assign(y=first.y.mask(first.index == 3, 77))) == 601


@pytest.mark.parametrize("seed", range(5))
def test_a_long_file_of_new_counts_is_not_taken_to_hold_a_short_stored_one(study, seed):
    rng = np.random.default_rng(seed)
    short, long, more = (pd.DataFrame({"a": 0.5, "y": rng.poisson(2, n)}) for n in (30, 400, 100))
    assert stored_after(study, short, long) == 430
    assert stored_after(study, pd.concat([more, long, short])) == 530


@pytest.mark.parametrize(("points", "mean"), [(40, 2), (1, 1e6)])
def test_a_sorted_file_of_all_the_counts_so_far_adds_only_the_new_ones(study, points, mean):
    rng, a = np.random.default_rng(0), np.linspace(0, 1, points).repeat(5)
    old, new = (pd.DataFrame({"a": a, "y": rng.poisson(mean, len(a))}) for _ in range(2))
    assert stored_after(study, old, pd.concat([old, new]).sort_values("y")) == 2 * len(a)


def test_rows_without_ids_settle_pending_replicates(study):
    designed = study.design(2, replicates=30)[["a"]].round(5)
    study.add(designed.assign(y=np.where(np.arange(60) % 7, np.arange(60) % 3, np.nan)))
    assert (len(study.runs()), study.status().pending, study.status().failed) == (60, 0, 9)

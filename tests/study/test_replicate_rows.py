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


@pytest.mark.parametrize("points", [np.full(200, 0.5), np.linspace(0, 1, 200)])
def test_new_counts_that_equal_stored_ones_by_chance_are_all_kept(study, points):
    rng = np.random.default_rng(0)
    first, second, third = (pd.DataFrame({"a": points, "y": rng.poisson(2, 200)}) for _ in range(3))
    assert stored_after(study, first, second) == 400
    assert stored_after(study, first.sample(frac=1, random_state=0), second[:50]) == 400
    assert stored_after(study, pd.concat([second, third])) == 600
    assert stored_after(study, first.assign(y=first.y.mask(first.index == 3, 77))) == 601


def test_rows_without_ids_settle_pending_replicates(study):
    designed = study.design(2, replicates=30)[["a"]].round(5)
    study.add(designed.assign(y=np.where(np.arange(60) % 7, np.arange(60) % 3, np.nan)))
    assert (len(study.runs()), study.status().pending, study.status().failed) == (60, 0, 9)

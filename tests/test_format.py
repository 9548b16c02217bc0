"""A study stored in format 1 opens whole. Never remake it: it stands for users' own."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nroy import Study

STORED = Path(__file__).parent / "format_1"


@pytest.fixture
def study(tmp_path):
    return Study.open(shutil.copytree(STORED / "study", tmp_path / "study"), jobs=1, quiet=True)


def test_it_has_the_same_runs_and_waves(study):
    status = study.status()
    assert (status.verdict, status.stale, len(status.waves)) == ("converged", [], 2)
    assert status.runs == {"low": 26, "high": 8}
    assert (status.failed, status.pending, status.withdrawn, status.cost) == (1, 2, 1, 11)


def test_it_has_the_same_region_and_predictions(study):
    then = pd.read_csv(STORED / "answers.csv")
    now = study.predict(study.check(then[["x0", "x1", "kind"]]))
    assert 0 < then.ruled_out.sum() < len(then)
    assert study.region.contains(then).tolist() == (~then.ruled_out).tolist()
    figures = ["implausibility", "y0_mean", "y0_sd", "y1_mean", "y1_sd"]
    np.testing.assert_allclose(now[figures], then[figures], rtol=1e-3, atol=1e-5)


def test_it_can_be_carried_on(study):
    assert study.region.contains(study.design(3)).all()
    assert study.wave().number == 3

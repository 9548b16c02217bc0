"""Finer cuts must resolve the match, though the runs cannot resolve the whole box."""

import numpy as np
import pytest

from nroy.matching.selection import closest
from tests.support.cube import create, hypercube, runs_of

CENTRE = np.array([[0.4, 0.55]])


def easy_and_wiggly(x):
    return np.c_[x / 3, np.sin(25 * x @ [1.0, -0.6] - 1.75) + np.sin(31 * x[:, 1] - 17.05)]


def gathered(path, seed):
    study = create(path, 2, easy_and_wiggly(CENTRE)[0], 0.01)
    near = CENTRE + 0.24 * (hypercube(50, 2, seed) - 0.5)
    study.add(runs_of(easy_and_wiggly, np.vstack([hypercube(25, 2, seed), near])))
    return study


@pytest.mark.parametrize("seed", range(3))
def test_an_unresolved_output_still_cuts_where_runs_have_gathered(tmp_path, seed):
    (study := gathered(tmp_path, seed)).wave()
    x = np.random.default_rng(0).random((400_000, 2))
    misses = np.abs(easy_and_wiggly(x) - easy_and_wiggly(CENTRE)).max(axis=1) / 0.01
    assert study.region.contains(x[misses < 2]).mean() > 0.98
    assert study.region.volume < 3 * np.mean(misses < 3)


def test_the_closest_runs_leave_out_the_isolated_ones(tmp_path):
    with gathered(tmp_path, 0).workspace() as workspace:
        history = workspace.history
        probes = CENTRE + 0.2 * (hypercube(200, 2) - 0.5)
        kept = closest(history.completed, probes, history.problem.space)
    assert len(kept) == 50
    assert np.abs(kept.unit - CENTRE).max() < 0.13

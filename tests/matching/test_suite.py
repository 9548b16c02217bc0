"""Whole matches of the suite's problems that have a front or a jump."""

import pytest

from benchmarks.suite.problems import PROBLEMS
from benchmarks.suite.scores import exact_posterior, score, study_of

pytestmark = pytest.mark.slow


def test_a_moving_front_does_not_rule_out_the_true_input():
    problem = PROBLEMS["spill"]
    study = study_of(problem, seed=3)
    assert study.match(problem.budget).verdict != "empty"
    assert study.region.contains([problem.truth])[0]
    assert study.region.volume < 1e-3


def test_a_tipping_point_loses_under_three_per_cent_of_the_posterior():
    found = score("tipping", 1, exact_posterior("tipping"))
    assert found["loss"] < 0.03
    assert found["purity"] > 0.01  # the whole box has 0.002

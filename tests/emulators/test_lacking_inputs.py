"""Inputs that only some levels have."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.lacking import CASES, scores
from nroy import InputError, Study
from tests.support import kinds

ONLY = {"min": 0, "max": 1, "levels": ["high"]}
INPUTS, LEVELS = {"a": (0, 1), "b": ONLY, "c": ONLY | {"default": 0.2}}, {"low": 1, "high": 10}


@pytest.mark.parametrize(
    ("name", "share"), [("smooth in all", 1.0), ("the shared input is hard", 0.5)]
)
def test_cheap_runs_help_most_where_the_shared_input_is_hard(name, share):
    (alone, _), (helped, covered) = (
        np.mean([scores(*CASES[name], seed, cheap) for seed in (1, 2, 3)], axis=0)
        for cheap in (0, 25)
    )
    assert helped < share * alone
    assert covered > 0.97


def test_a_level_owes_nothing_to_an_input_that_it_lacks():
    study, x = kinds.lacking(None), kinds.points(5, 3)
    study.undo()  # so that one emulator answers everywhere
    for level, lacked in (("low", {"b": 3.0}), ("high", {"c": 4.0})):
        one, other = (study.predict(points, level) for points in (x, x.assign(**lacked)))
        np.testing.assert_array_equal(one[["y_mean", "y_sd"]], other[["y_mean", "y_sd"]])


def test_a_match_varies_only_what_each_level_has_and_loses_nothing():
    low, high = CASES["the shared input is hard"]

    def simulate(x, level):
        return {"y": low(x["a"]) if level == "low" else high(**x)}

    study = Study.create(
        None, INPUTS, ["y"], {"y": (1.2, 0.03)}, LEVELS, 1, True, simulator=simulate
    )
    study.match(250, waves=3)
    runs = study.runs()
    assert runs.query("level == 'low'")[["b", "c"]].drop_duplicates().values.tolist() == [
        [0.5, 0.2]
    ]
    x = pd.DataFrame(np.random.default_rng(0).random((20_000, 3)), columns=[*INPUTS])
    matching = np.abs(high(x.a, x.b, x.c) - 1.2) < 0.09
    assert study.region.contains(x[matching]).mean() > 0.995
    assert study.region.volume < 1.5 * matching.mean()


def test_a_table_needs_no_value_for_what_a_row_s_level_lacks():
    study = Study.create(None, INPUTS, ["y"], levels=LEVELS, quiet=True)
    study.add(pd.DataFrame({"level": "low", "a": [0.1, 0.2], "y": 1.0}))
    mixed = pd.DataFrame({"level": ["low", "high"], "a": 0.3, "b": [None, 0.9], "c": 0.4, "y": 2.0})
    study.add(mixed)
    assert study.runs().b.tolist() == [0.5, 0.5, 0.5, 0.9]
    with pytest.raises(InputError, match="b is"):
        study.add(mixed.assign(a=0.6, b=[0.9, None]))
    with pytest.raises(InputError, match=r'inputs\.b\.levels: "top" is not declared'):
        Study.create(None, INPUTS | {"b": ONLY | {"levels": ["top"]}}, levels=LEVELS)

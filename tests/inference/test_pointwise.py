"""The compiled likelihood, against the usual path."""

from dataclasses import replace

import numpy as np
import pandas as pd

import nroy
from nroy.inference.beliefs import Beliefs
from nroy.inference.pointwise import Pointwise
from tests.support import kinds


def simulate(x):
    y = kinds.smooth(x := pd.DataFrame(x))
    return {"y": y + np.abs(x.c), "z": np.exp(y + np.abs(x.a - 0.5)), "w": np.hypot(x.a, x.c)}


def test_limits_uneven_errors_a_second_maximum_and_a_finer_cut_are_all_followed():
    seen = {
        "y": {"value": 3, "err_lo": 0.02, "err_hi": 0.1},
        "z": {"max": 20},
        "w": {"value": 1, "err_lo": 0.05, "err_hi": 0.05},
    }
    stated = {
        "matching": {"rules": ["maximum", "second"]},
        "discrepancy": [{"name": "bias", "kind": "independent", "sd": 0.02, "mean": 0.03}],
    }
    simulator = {"python": simulate, "vectorised": True}
    study = nroy.match(simulator, kinds.INPUTS, seen, 50, waves=2, quiet=True, jobs=1, **stated)
    with study.workspace() as workspace:
        first, last = workspace.history.waves
        region = replace(last.region, cuts=(first.region.cuts[0], last.region.cuts[-1]))
        both = replace(last, load=lambda: (region, last.found))
        beliefs = Beliefs(replace(workspace.history, waves=(both,)))
        density = beliefs.density(beliefs.prior({}))
        compiled = Pointwise.of(beliefs, density)
        points = np.vstack([np.random.default_rng(0).random((500, 3)), first.found.points[:500]])
        expected = density.log_likelihood(points)
        np.testing.assert_allclose(compiled.log_likelihood(points), expected, rtol=1e-4, atol=1e-5)
        for slack in (0, 1):
            kept = region.relaxed(slack).contains(points)
            assert 0 < kept.sum() < 500
            assert compiled.passes(points, slack).tolist() == kept.tolist()

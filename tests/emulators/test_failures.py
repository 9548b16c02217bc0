"""What is said of the part of the box in which runs fail."""

import re

import numpy as np
import pandas as pd

from nroy import Study
from tests.support.cube import hypercube

X = hypercube(60, 2)


def limit_named(spec, values, failed):
    study = Study.create(
        None, {"t": spec, "b": (0, 1)}, observations={"y": (0.5, 0.03)}, quiet=True, jobs=1
    )
    study.add(pd.DataFrame({"t": values, "b": X[:, 1], "y": np.where(failed, np.nan, X[:, 1])}))
    side, limit = re.search(r"where t is (\w+) (\S+)\. ", " ".join(study.wave().notes)).groups()
    return side, float(limit)


def test_the_limit_has_the_digits_that_a_narrow_range_needs():
    kelvin = 271 + 4 * X[:, 0]
    side, limit = limit_named((271, 275), kelvin, kelvin > 273.15)
    assert side == "above"
    assert abs(limit - 273.15) < 0.2


def test_an_integer_at_which_runs_fail_lies_within_the_limit():
    spec, steps = {"min": 1, "max": 6, "integer": True}, 1 + np.floor(6 * X[:, 0])
    assert limit_named(spec, steps, steps <= 2) == ("below", 3)
    assert limit_named(spec, steps, steps >= 5) == ("above", 4)

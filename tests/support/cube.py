"""Small studies of functions on the unit cube."""

import numpy as np
import pandas as pd
from scipy.stats import qmc

from nroy import Study


def hypercube(count, width, seed=0):
    return qmc.LatinHypercube(width, rng=seed).random(count)


def named(letter, values):
    values = np.reshape(values, (len(values), -1))
    return pd.DataFrame(values, columns=[f"{letter}{i}" for i in range(values.shape[1])])


def runs_of(function, x, **columns):
    """A table with the inputs x0, x1, ... and the outputs y0, y1, ..."""
    return pd.concat([named("x", x), named("y", function(x))], axis=1).assign(**columns)


def create(path, width, values=None, sd=0.01, **options):
    """`values` are the observations of y0, y1, ..."""
    settings = {"inputs": {f"x{i}": (0, 1) for i in range(width)}, "outputs": ["y0"]}
    if values is not None:
        names = [f"y{i}" for i in range(len(values))]
        settings["observations"] = pd.DataFrame({"output": names, "value": values, "sd": sd})
    return Study.create(path / "study", jobs=1, quiet=True, **settings | options)


def matched(path, function, width, count, values, sd=0.01, **options):
    """After one wave on a Latin hypercube."""
    study = create(path, width, values, sd, **options)
    study.add(runs_of(function, hypercube(count, width)))
    study.wave()
    return study


def settle(study, function, design):
    x = design.filter(regex=r"^x\d").to_numpy(float)
    study.add(runs_of(function, x, run=design.run.to_numpy(), level=design.level.to_numpy()))


def region_of(study):
    with study.workspace() as workspace:
        return workspace.history.region


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def narrow_ridge(x):
    """Of three inputs. It is within 0.1 of 1 in 2.3% of the cube."""
    return np.exp(-(((x[:, 0] + x[:, 1] * x[:, 2] - 0.7) / 0.03) ** 2)) + 0.1 * x[:, 2]

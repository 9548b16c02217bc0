"""Studies stated from small tables, and waves over simulators that are emulated exactly."""

from io import StringIO
from textwrap import dedent

import numpy as np
import pandas as pd
import tomlkit

from nroy import Study
from nroy.matching.target import Target


def stated(path, tables, inputs=("a",), **sections):
    """A study whose `tables` are CSV text, by the name of their file without its suffix."""
    path.mkdir(exist_ok=True)
    for name, text in tables.items():
        (path / f"{name}.csv").write_text(dedent(text).lstrip())
    if not isinstance(inputs, dict):
        inputs = {name: {"min": 0, "max": 1} for name in inputs}
    document = {"format": 1, "inputs": inputs, **sections}
    if "observations" in tables:
        files = {key: f"{key}.csv" for key in ("covariance", "incidence") if key in tables}
        document["observations"] = {"file": "observations.csv", **files}
    (path / "study.toml").write_text(tomlkit.dumps(document))
    return Study.open(path, jobs=1, quiet=True)


def problem_of(study):
    with study.workspace() as workspace:
        return workspace.problem


def target_of(study, level=None, simulated=None):
    problem = problem_of(study)
    components = problem.discrepancy(problem.settings.level_index(level), simulated or {})
    return Target.of(problem.observations, components, list(problem.outputs))


def add_runs(study, formulas, count=30, level=None, seed=0):
    """Each output is a polynomial, written for `DataFrame.eval`, which emulators learn exactly."""
    names = problem_of(study).space.names
    runs = pd.DataFrame(np.random.default_rng(seed).random((count, len(names))), columns=names)
    runs = runs.assign(**{name: runs.eval(formula) for name, formula in formulas.items()})
    study.add(runs.assign(level=level) if level else runs)
    return study


def observed(values, sd):
    return pd.DataFrame({"output": list(values), "value": values.values(), "sd": sd}).to_csv(
        index=False
    )


def frame(text):
    return pd.read_csv(StringIO(text))

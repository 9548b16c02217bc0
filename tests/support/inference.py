"""Studies whose posteriors are known, and the closed form for a linear simulator."""

import numpy as np
import pandas as pd
from scipy import stats

import nroy
from nroy.problem.input_spec import Input
from nroy.problem.inputs import Space


def study_of(path, inputs, simulate, count, observations=None, **sections):
    """With `count` runs spread over the box, and no wave."""
    space = Space({name: Input(**spec) for name, spec in inputs.items()})
    runs = space.frame(stats.qmc.Halton(len(inputs), rng=1).random(count))
    outputs = simulate(runs)
    if observations is not None:
        observations = pd.DataFrame(observations)
    study = nroy.Study.create(
        path, inputs, list(outputs), observations, jobs=1, quiet=True, **sections
    )
    study.add(runs.assign(**outputs))
    return study


def edit(study, old, new):
    file = study.path / "study.toml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


class Linear:
    """f = A x + dose b, for two parameters and a forcing. y3 is not observed."""

    inputs = ("a", "b", "forcing")
    outputs = ("y0", "y1", "y2", "y3")
    mean, sd = np.array([1.0, -2.0, 0.5]), np.array([1.0, 0.7, 0.4])
    slopes = np.array([[1, 0.5, 1], [-0.5, 1, 0.3], [0.8, -1, -1], [1, 1, 2.5]])
    dose = np.array([0.0, 0.5, 1.0, 2.0])
    incidence = np.array([[0.5, 0.5, 0, 0], [0, 1, -1, 0], [1, 0, 0, 0]])
    error = np.array([[0.09, 0.03, 0], [0.03, 0.16, -0.04], [0, -0.04, 0.25]])
    shift = np.full(4, 0.2)
    discrepancy = 0.3**2 * np.ones((4, 4)) + np.diag([0.2, 0.1, 0.3, 0.4]) ** 2
    values = np.array([0.6, -5.0, 1.9])
    observed_dose = 1.0

    @classmethod
    def study(cls, path):
        names = ["mean", "gap", "first"]
        path.mkdir()
        pd.DataFrame(cls.error, names, names).to_csv(path / "errors.csv", index_label="output")
        table = pd.DataFrame(cls.incidence, names, list(cls.outputs))
        table.to_csv(path / "incidence.csv", index_label="output")
        pd.DataFrame({"output": names, "value": cls.values}).to_csv(path / "z.csv", index=False)
        lines = [
            f"{name} = {{ min = {m - 5 * s}, max = {m + 5 * s}, role = '{role}', "
            f"prior = {{ normal = {{ mean = {m}, sd = {s} }} }} }}"
            for name, m, s, role in zip(
                cls.inputs, cls.mean, cls.sd, ["parameter", "parameter", "uncertain"], strict=True
            )
        ]
        (path / "study.toml").write_text(_LINEAR.replace("INPUTS", "\n".join(lines)))
        unit = stats.qmc.Halton(4, rng=1).random(40)
        x, dose = cls.mean + cls.sd * (10 * unit[:, :3] - 5), 3 * unit[:, 3:]
        runs = np.hstack([x, dose, x @ cls.slopes.T + dose * cls.dose])
        study = nroy.Study.open(path, jobs=1, quiet=True)
        study.add(pd.DataFrame(runs, columns=[*cls.inputs, "dose", *cls.outputs]))
        return study

    @classmethod
    def joint(cls, dose=1.0, observed=True, perfect=False):
        """The mean and covariance of (x, y at `dose`), and the log evidence."""
        shift, discrepancy = (0 * a if perfect else a for a in (cls.shift, cls.discrepancy))
        causes = np.block([[np.diag(cls.sd**2), np.zeros((3, 4))], [np.zeros((4, 3)), discrepancy]])
        effects = np.block([[np.eye(3), np.zeros((3, 4))], [cls.slopes, np.eye(4)]])
        mean = np.append(cls.mean, cls.slopes @ cls.mean + shift + dose * cls.dose)
        covariance = effects @ causes @ effects.T
        if not observed:
            return mean, covariance, 0.0
        expected = cls.incidence @ (mean[3:] + (cls.observed_dose - dose) * cls.dose)
        cross = covariance[:, 3:] @ cls.incidence.T
        variance = cls.incidence @ cross[3:] + cls.error
        gain = cross @ np.linalg.inv(variance)
        evidence = stats.multivariate_normal(expected, variance).logpdf(cls.values)
        return mean + gain @ (cls.values - expected), covariance - gain @ cross.T, evidence


def left_by(covariance, known):
    """Each variable's variance once the `known` ones are."""
    cross = covariance[:, known]
    return np.diag(covariance - cross @ np.linalg.solve(cross[known], cross.T))


def assert_moments(mean, sd, exact_mean, covariance):
    """Means within 0.1 sd, and sds within 10%."""
    exact_sd = np.sqrt(covariance.diagonal())
    assert np.abs((np.asarray(mean) - exact_mean) / exact_sd).max() < 0.1
    assert np.abs(np.asarray(sd) / exact_sd - 1).max() < 0.1


_LINEAR = """format = 1

[inputs]
INPUTS
dose = { min = 0, max = 3, role = "control", observed_at = 1 }

[outputs]
y0 = {}
y1 = {}
y2 = {}
y3 = {}

[observations]
file = "z.csv"
covariance = "errors.csv"
incidence = "incidence.csv"

[[discrepancy]]
kind = "vertical"
sd = 0.3
mean = 0.2

[[discrepancy]]
kind = "independent"
sd = { y0 = 0.2, y1 = 0.1, y2 = 0.3, y3 = 0.4 }
"""

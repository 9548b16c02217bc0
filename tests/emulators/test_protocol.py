"""A kind of emulator that nroy has never seen does all that its own do."""

from dataclasses import dataclass

import numpy as np
import pytest

import nroy
from nroy import GroupEmulator, InputError, Prediction, Study

SD = 1e-3


def basis(points):
    return np.column_stack([np.ones(len(points)), points])


@dataclass(frozen=True, eq=False)
class Plane(GroupEmulator):
    """Bayesian linear regression, with a known residual sd."""

    kind = "plane"
    slopes: dict
    variance: np.ndarray

    @classmethod
    def fit(cls, ensemble):
        x, runs = basis(ensemble.runs.unit), ensemble.runs
        inverse = np.linalg.inv(x.T @ x)
        slopes = {name: inverse @ x.T @ runs.column(name) for name in ensemble.outputs}
        return cls(slopes, SD**2 * inverse)

    def to_record(self):
        return {"slopes": self.slopes, "variance": self.variance}

    @classmethod
    def from_record(cls, record, problem):
        return cls(**record)

    @property
    def outputs(self):
        return list(self.slopes)

    def predict(self, output, points, level):
        x, ones = basis(points), np.ones(len(points))
        adjusted = np.einsum("ij,jk,ik->i", x, self.variance, x)
        return Prediction(x @ self.slopes[output], adjusted, SD**2 * ones, 0 * ones)

    def covariance(self, output, points, levels, other=None):
        return basis(points) @ self.variance @ basis(other[0] if other else points).T


@pytest.fixture(scope="module")
def study():
    return nroy.match(
        lambda x: {"sum": x["a"] + x["b"], "gap": x["a"] - x["b"]},
        inputs={"a": (0, 1), "b": (0, 1)},
        observations={"sum": (1.0, 0.05), "gap": (0.2, 0.05)},
        budget=10,
        emulator=Plane,
        quiet=True,
    )


def test_it_gives_a_wave_and_a_design(study):
    assert isinstance(study.workspace().history.region.cuts[0].emulator, Plane)
    assert study.region.volume == pytest.approx(0.3**2 / 2, rel=0.05)
    design = study.design(5)
    assert len(design.drop_duplicates(["a", "b"])) == 5 and study.region.contains(design).all()


def test_it_gives_a_posterior_and_what_follows_from_one(study, tmp_path):
    draws = study.calibrate()
    np.testing.assert_allclose(draws.mean(), [0.6, 0.4], atol=0.004)
    np.testing.assert_allclose(draws.std(), 0.05 / 2**0.5, rtol=0.07)
    np.testing.assert_allclose(study.forecast()["mean"], [1.0, 0.2], atol=0.005)
    np.testing.assert_allclose(study.sensitivity().main, 0.5, atol=0.02)
    assert study.validate().valid.all()
    assert study.report(tmp_path / "report.html").stat().st_size


def test_its_gradient_comes_free(study):
    emulator = study.workspace().history.region.cuts[0].emulator
    np.testing.assert_allclose(emulator.gradient("gap", np.full((1, 2), 0.3), 0), [[1, -1]])


def test_it_is_stored_and_asked_for_by_its_kind(study, tmp_path):
    folder = study.save(tmp_path / "study")
    assert Study.open(folder, emulator=Plane).sample(3).equals(study.sample(3))
    with pytest.raises(InputError, match='kind "plane"'):
        Study.open(folder).sample(3)


def test_an_output_with_no_levels_reaches_none():
    class Unlinked(Plane):
        def levels(self, output):
            return range(0)

    assert Plane({"y": 0}, 0).reaches("y", 0)
    assert not Unlinked({"y": 0}, 0).reaches("y", 0)

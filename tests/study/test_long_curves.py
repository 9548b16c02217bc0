"""A curve with so many points that most have only the joint emulator."""

import numpy as np
import pandas as pd
import pytest

import nroy
from nroy.emulators.curves import CurveEmulators
from nroy.inference.pointwise import Pointwise
from tests.support.cube import region_of

TIMES = np.linspace(0, 1, 60)


def simulate(inputs, level=None, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.02, len(TIMES))
    return {"h": inputs["a"] * np.exp(-TIMES) + inputs["b"] * np.sin(3 * TIMES) + noise}


@pytest.fixture(scope="module")
def study():
    seen = {"x": TIMES[::7], "value": simulate({"a": 0.4, "b": 0.6})["h"][::7], "sd": 0.02}
    stated = {"observations": {"h": seen}, "curves": {"h": {"x": TIMES}}, "simulator": simulate}
    study = nroy.Study.create(None, {"a": (0, 1), "b": (0, 1)}, quiet=True, jobs=1, **stated)
    study.design(20), study.run(), study.wave()
    cut = region_of(study).cuts[0]
    assert {one.output for one in cut.quantities} - cut.emulator.separate.fits.keys()
    return study


def test_its_exported_likelihood_is_the_same_point_by_point(study, tmp_path, monkeypatch):
    path, points = study.export(tmp_path / "model.npz"), study.sample(3).to_numpy()
    quick = list(map(nroy.load(path).log_likelihood, points))
    monkeypatch.setattr(Pointwise, "of", lambda *_: None)
    np.testing.assert_allclose(quick, nroy.load(path).log_likelihood(points), atol=1e-4)


def test_sharing_the_components_changes_no_sensitivity(study, monkeypatch):
    outputs = list(region_of(study).cuts[0].emulator.outputs[20:23])
    shared = study.sensitivity(outputs=outputs)
    monkeypatch.setattr(CurveEmulators, "repeating", lambda self: self)
    pd.testing.assert_frame_equal(shared, study.sensitivity(outputs=outputs), check_exact=True)

"""An exported model gives the study's own answers, with no study."""

import io
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nroy
from nroy import InputError, StateError
from nroy.inference.beliefs import Beliefs
from tests.support import kinds, studies
from tests.support.spaces import CASES

FIXTURE = Path(__file__).parents[1] / "model_format_1"
X = kinds.points(12, seed=9)


def exported(study, folder, **given):
    return nroy.load(study.export(folder / "model.npz"), **given)


@pytest.fixture(scope="module", params=kinds.KINDS, ids=lambda kind: kind.__name__)
def pair(request, tmp_path_factory):
    study = request.param(tmp_path_factory.mktemp("study"))
    folder = tmp_path_factory.mktemp("model")
    return study, exported(study, folder, functions=kinds.functions(request.param))


def test_it_has_the_studys_predictions_likelihood_and_region(pair):
    study, model = pair
    x = pd.concat([X, study.sample(12)])
    for level in model.levels or [None]:
        own, (mean, sd) = study.predict(x, level), model.predict(x, True, level)
        np.testing.assert_allclose(mean, own[[f"{k}_mean" for k in model.outputs]], rtol=1e-9)
        np.testing.assert_allclose(sd, own[[f"{k}_sd" for k in model.outputs]], rtol=1e-9)
    with study.workspace() as workspace:
        beliefs = Beliefs(workspace.history)
        unit = np.column_stack([s.to_unit(x[k]) for k, s in workspace.space.inputs.items()])
        expected = beliefs.density(beliefs.prior({})).log_likelihood(unit)
    np.testing.assert_allclose(model.log_likelihood(x), expected, rtol=1e-6, atol=1e-5)
    one_by_one = [model.log_likelihood(row) for row in x.to_numpy()]
    np.testing.assert_allclose(one_by_one, expected, rtol=1e-5, atol=1e-5)
    assert model.contains(x).tolist() == study.region.contains(x).tolist()
    covariance = model.covariance(x)
    np.testing.assert_allclose(covariance.diagonal(axis1=1, axis2=2), sd**2, rtol=1e-7)
    assert np.linalg.eigvalsh(covariance / sd[:, None] / sd[:, :, None]).min() > -1e-9


def test_its_gradient_is_that_of_finite_differences(pair):
    model = pair[1]
    for level in model.levels or [None]:
        assert kinds.gradient_error(model, X, level=level) < 1e-5


def test_one_point_takes_the_compiled_path_wherever_that_serves(pair, request):
    """That path is declined if it differs from the usual one, so a fault would show only here."""
    usual = {kinds.regimes, kinds.modes, kinds.counts, kinds.grid, kinds.judgements}
    assert (pair[1]._pointwise is None) == (request.node.callspec.params["pair"] in usual)


def test_two_modes_make_the_outputs_vary_together(tmp_path):
    covariance = exported(kinds.modes(None), tmp_path).covariance([0.5, 10, 1])
    np.testing.assert_allclose(covariance, np.outer([6, -5], [6, -5]) / 4, rtol=0.05)


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """With a mixture, a log scale, an integer, choices and a control."""
    inputs = dict.fromkeys("pqr", (0, 1)) | {
        "k": {"min": 1, "max": 100, "scale": "log"},
        "n": {"min": 1, "max": 20, "integer": True},
        "solver": {"choices": ["fast", "exact"], "prior": "weights(1, 3)"},
        "dose": {"min": 0, "max": 2, "role": "control", "observed_at": 1},
    }
    study = nroy.Study.create(
        None,
        inputs,
        observations={"y": (3.0, 0.2)},
        constraints=[{"terms": dict.fromkeys("pqr", 1), "equals": 1}],
        priors=[{"inputs": [*"pqr"], "dirichlet": [2, 3, 4]}],
        simulator=lambda x: x["p"] + np.log(x["k"]) / 2 + x["n"] / 10 + x["dose"] * x["q"],
        quiet=True,
    )
    study.design(40)
    study.run()
    study.wave()
    return exported(study, tmp_path_factory.mktemp("rich"))


POINT = {"p": 0.2, "q": 0.3, "r": 0.5, "k": 10.0, "n": 7, "solver": "exact"}


def test_the_prior_is_a_density_in_the_users_units(rich):
    expected = stats.dirichlet([2, 3, 4]).pdf([0.2, 0.3, 0.5]) / (10 * np.log(100)) / 20 * 0.75
    assert rich.log_prior(POINT) == pytest.approx(np.log(expected), abs=0.01)
    for change in ({"r": 0.4}, {"k": 101}, {"k": -1}, {"n": 21}, {"p": -0.1, "r": 0.8}):
        assert rich.log_prior(POINT | change) == rich.log_posterior(POINT | change) == -np.inf
        assert rich.contains(POINT | change) is False
    start = rich.sample(5)
    assert rich.contains(start).all()
    np.testing.assert_allclose(
        rich.log_posterior(start), rich.log_prior(start) + rich.log_likelihood(start)
    )


def test_points_may_leave_out_controls_and_remainders(rich):
    assert rich.parameters == ["p", "q", "k", "n", "solver"]
    whole = rich.predict(POINT | {"dose": 1})
    assert whole == pytest.approx([0.2 + np.log(10) / 2 + 0.7 + 0.3], abs=0.01)
    for x in (POINT, [*POINT.values()], [0.2, 0.3, 10, 7.2, "exact"], pd.Series(POINT)):
        assert rich.predict(x) == pytest.approx(whole)
    assert rich.predict([POINT, POINT | {"dose": 2}])[:, 0] == pytest.approx(
        whole + np.array([0, 0.3]), abs=0.01
    )
    assert rich.complete([0.2, 0.3, 10, 7, "exact"]).iloc[0].to_dict() == pytest.approx(
        POINT | {"dose": 1}
    )
    assert rich.gradient(POINT)[0, 3:] == pytest.approx([0.05, 0, 0, 0.3], abs=0.01)
    assert rich.predict(pd.DataFrame(columns=rich.inputs)).shape == (0, 1)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((3, 2)), r"shape \(3, 2\)"),
        ({"p": 0.2}, "no q, k, n, solver"),
        (POINT | {"solver": "slow"}, "not one of its choices"),
        (POINT | {"k": [1, "ten"]}, 'Point 2: k is "ten"'),
        (POINT | {"k": [1, 2], "n": [1, 2, 3]}, "differ in length"),
    ],
)
def test_bad_points_are_refused(rich, x, message):
    with pytest.raises(InputError, match=message):
        rich.predict(x)


def test_a_constraint_in_python_is_asked_for_and_checked(tmp_path):
    case = CASES["a < b"]
    study = nroy.Study.create(
        None, dict.fromkeys("abc", (0, 1)), ["y"], constraints=[ordered], quiet=True
    )
    study.add(case.exact(15).assign(y=case.y))
    model, x = exported(study, tmp_path), [[0.2, 0.6, 0.5], [0.6, 0.2, 0.5]]
    assert model.predict(x)[0] == pytest.approx(0.71, abs=0.01)
    assert model.covariance(x).shape == (2, 1, 1)
    with pytest.raises(StateError, match="needs the study's function ordered"):
        model.contains(x)
    with pytest.raises(StateError, match="no observations"):
        model.log_likelihood(x)
    with pytest.raises(InputError, match="is not the study's"):
        exported(study, tmp_path, functions={"ordered": lambda x: x["a"] < x["b"] + 0.2})
    model = pickle.loads(pickle.dumps(exported(study, tmp_path, functions={"ordered": ordered})))
    assert model.log_prior(x) == pytest.approx([np.log(2), -np.inf], abs=0.01)


def ordered(x):
    return x["a"] < x["b"]


def test_the_likelihood_keeps_away_from_where_runs_fail(tmp_path):
    x = kinds.points(60)
    study = kinds.study_of(x.assign(y=(2 + x.c / 100).where(x.a < 0.6)))
    working, failing = exported(study, tmp_path).log_likelihood([[0.2, 10, 0], [0.95, 10, 0]])
    assert working == pytest.approx(stats.norm.logpdf(0, 0, 0.1), abs=0.05)
    assert failing < working - 2


def test_a_file_serves_another_process_once_the_study_is_gone(tmp_path):
    study = studies.create(tmp_path / "study")
    study.add(studies.runs(15))
    study.wave()
    file = tmp_path / "model.npz"
    assert studies.nroy("export", study, "-o", file).code == 0
    expected = study.predict([[0.3, 0.8]]).y_mean[0], nroy.load(file).log_likelihood([0.3, 0.8])
    shutil.rmtree(study.path)
    with np.load(file, allow_pickle=False) as arrays:
        assert b"model.py" not in b"".join(arrays[name].tobytes() for name in arrays)
    code = (
        "import pickle, sys; m = pickle.load(sys.stdin.buffer); x = [0.3, 0.8]; "
        "print(m.predict(x)[0], m.log_likelihood(x))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps(nroy.load(file))
    )
    assert [float(word) for word in printed.split()] == pytest.approx(expected, rel=1e-12)


def test_only_an_earlier_model_is_replaced_and_a_stale_study_is_not_exported(tmp_path):
    study = studies.create(tmp_path / "study")
    assert "nothing to export" in studies.refusal(study, "export", "-o", tmp_path / "m.npz", code=1)
    study.add(studies.runs(15))
    study.wave()
    np.savez(tmp_path / "data.npz", results=np.arange(3))
    assert "would be lost" in studies.refusal(study, "export", "-o", tmp_path / "data.npz")
    assert "part of a study" in studies.refusal(study, "export", "-o", study.path / "model.py")
    for _ in range(2):
        assert studies.nroy("export", study, "-o", tmp_path / "m.npz").code == 0
    studies.edit(study, "0.02", "0.03", "observations.csv")
    assert "stale" in studies.refusal(study, "export", "-o", tmp_path / "m.npz", code=1)


def _rewritten(content, **changes):
    file = io.BytesIO()
    np.savez(file, **dict(np.load(io.BytesIO(content))) | changes)
    return file.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: b"a,b\n1,2\n", "not a model"),
        (lambda content: content[:-200], "is damaged"),
        (lambda content: content[:900] + b"????" + content[904:], "is damaged"),
        (lambda content: _rewritten(content, float64=np.zeros(3)), "is damaged"),
        (lambda content: _rewritten(content, float64=np.array([{}])), "is damaged"),
        (lambda content: _rewritten(content, nroy_model_format=2), "Upgrade nroy"),
    ],
)
def test_a_file_that_cannot_serve_is_refused(change, message, tmp_path):
    (tmp_path / "m.npz").write_bytes(change((FIXTURE / "study.npz").read_bytes()))
    with pytest.raises(InputError, match=message):
        nroy.load(tmp_path / "m.npz")


@pytest.mark.parametrize("name", ["study", "emulator"])
def test_a_file_of_format_1_gives_the_answers_that_it_gave(name):
    """Never remake these files: they stand for those that users have handed on."""
    model, then = nroy.load(FIXTURE / f"{name}.npz"), np.load(FIXTURE / f"{name}_answers.npz")
    assert len(then) >= 4
    for method in (key for key in then if key != "x"):
        now = getattr(model, method)(then["x"])
        np.testing.assert_allclose(now, then[method], rtol=1e-6, atol=1e-9, err_msg=method)


def test_a_saved_emulator_gives_its_own_predictions_and_gradients(tmp_path):
    x, level = kinds.points(45).assign(kind=np.arange(45) % 3), ["low"] * 35 + ["high"] * 10
    y = np.exp(kinds.smooth(x) / 3 + 0.05 * kinds.noise(x))
    y = pd.DataFrame({"u": y + (x.kind == 1), "v": 2 * y})
    emulator = nroy.Emulator(output_transform="log", categorical=[3]).fit(x, y, level)
    model = pickle.loads(pickle.dumps(nroy.load(emulator.save(tmp_path / "e.npz"))))
    assert (model.inputs, model.outputs, model.levels) == ([*x], ["u", "v"], ["low", "high"])
    new = X.assign(kind=1)
    for level in model.levels:
        np.testing.assert_array_equal(
            model.predict(new.iloc[:, ::-1], True, level), emulator.predict(new, True, level)
        )
    assert model.covariance(new)[:, 0, 1].min() > 0
    with pytest.raises(StateError, match="no observations"):
        model.log_likelihood(new)
    plain = nroy.Emulator(output_transform="log").fit(x[[*X]].to_numpy(), y.v.to_numpy())
    model = nroy.load(plain.save(tmp_path / "e.npz"))
    assert kinds.gradient_error(model, X.set_axis(model.inputs, axis=1)) < 1e-5
    assert model.predict(X).shape == (12, 1)

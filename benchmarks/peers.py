"""The emulators that nroy is compared with. Each gives the test means and sds of one output."""

import contextlib
import io
import warnings

import numpy as np


def plain_sklearn(x, y):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    kernel = ConstantKernel() * RBF(np.ones(x.shape[1])) + WhiteKernel(1e-4, (1e-10, 1))
    with warnings.catch_warnings(action="ignore"):
        return GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)


def sklearn(split, y):
    top = split.level == split.level.max()
    return plain_sklearn(split.x[top], y[top]).predict(split.x_test, return_std=True)


def smt(split, y):
    from smt.applications import MFK
    from smt.surrogate_models import KRG

    top = split.level == split.level.max()
    model = (KRG if top.all() else MFK)(theta0=[1.0] * split.x.shape[1], print_global=False)
    if not top.all():
        model.set_training_values(split.x[~top], y[~top], name=0)
    model.set_training_values(split.x[top], y[top])
    model.train()
    variance = np.maximum(model.predict_variances(split.x_test), 0)
    return model.predict_values(split.x_test).ravel(), np.sqrt(variance).ravel()


def emukit(split, y):
    import GPy
    from emukit.multi_fidelity.kernels import LinearMultiFidelityKernel
    from emukit.multi_fidelity.models import GPyLinearMultiFidelityModel

    count, centre, scale = split.level.max() + 1, y.mean(), y.std()
    kernels = [GPy.kern.RBF(split.x.shape[1], ARD=True) for _ in range(count)]
    model = GPyLinearMultiFidelityModel(
        np.column_stack([split.x, split.level]),
        (y[:, None] - centre) / scale,
        LinearMultiFidelityKernel(kernels),
        n_fidelities=count,
    )
    np.random.seed(0)  # noqa: NPY002  (GPy draws its restarts from the global generator)
    model.optimize_restarts(3, robust=True, verbose=False)
    top = np.full((len(split.x_test), 1), count - 1)
    mean, variance = model.predict(np.hstack([split.x_test, top]), Y_metadata={"output_index": top})
    return centre + scale * mean.ravel(), scale * np.sqrt(np.maximum(variance, 0)).ravel()


def predict(peer, split):
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        means, sds = zip(*(peer(split, y) for y in split.y.T), strict=True)
    return np.column_stack(means), np.column_stack(sds)

"""The report's CPU time, against the match that it describes and against a plain fit.

    python -m benchmarks.report [curve] [galaxies]

The plain fit is scikit-learn's, of the 15 outputs of `curve` on 80 runs.
"""

import sys
import time
import warnings

import numpy as np
from scipy.stats import qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from benchmarks.common import scratch, table
from benchmarks.suite.scores import PROBLEMS, study_of
from nroy.examples import galaxies as example
from nroy.examples import growth
from nroy.numerics.threads import single_threaded_blas


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def plain_fit():
    x = qmc.LatinHypercube(8, rng=0).random(80)
    kernel = ConstantKernel() * RBF(np.ones(8)) + WhiteKernel(1e-4, (1e-10, 1))
    with warnings.catch_warnings(), single_threaded_blas():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for y in PROBLEMS["curve"].simulate(x).T:
            GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)


def curve(path):
    study = study_of(PROBLEMS["curve"], seed=1)
    return study, seconds(lambda: study.match(PROBLEMS["curve"].budget))


def galaxies(path):
    study = example.create(path / "galaxies", quiet=True, jobs=1)
    return study, seconds(lambda: example.play(study))


def row(name, path):
    """The median of three, each beside a plain fit, since a machine's speed drifts."""
    (study, match), file = globals()[name](path), path / "report.html"
    pairs = np.array([[seconds(lambda: study.report(file)), seconds(plain_fit)] for _ in range(3)])
    report, units = np.median(pairs[:, 0]), np.median(pairs[:, 0] / pairs[:, 1])
    size = file.stat().st_size / 1e6
    return [name, f"{match:.0f}", f"{report:.1f}", f"{units:.1f}", f"{size:.1f}"]


def main(*names) -> str:
    with scratch() as path:
        warm = growth.create(path / "growth", quiet=True)  # imports and compiles
        growth.play(warm)
        warm.report()
        rows = [row(name, path) for name in names or ("curve", "galaxies")]
    return table(["study", "match (CPU s)", "report (CPU s)", "in plain fits", "MB"], rows)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))

"""PyVBMC on a problem of the suite, with the exact log likelihood and the same number of runs."""

import logging
import time

import numpy as np

from benchmarks.suite.scores import PROBLEMS, c2st, misfit


def score(name, seed, exact):
    from pyvbmc import VBMC

    problem, start = PROBLEMS[name], time.process_time()
    ends = [np.full((1, len(problem.truth)), end) for end in (0.0, 1.0, 0.1, 0.9)]
    first = np.random.default_rng(seed).uniform(*ends[2:])
    options = {"max_fun_evals": problem.budget, "display": "off"}
    logging.disable(logging.WARNING)
    np.random.seed(seed)  # noqa: NPY002  (PyVBMC draws from the global generator)
    fitted = VBMC(lambda x: -misfit(problem, np.atleast_2d(x))[0], first, *ends, options=options)
    draws = fitted.optimize()[0].sample(2000)[0]
    return {"problem": name, "cpu": time.process_time() - start, "c2st": c2st(draws, exact)}

"""Every problem of a set, over ten seeds and three plans."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import table
from benchmarks.suite import vbmc
from benchmarks.suite.scores import PROBLEMS, exact_posterior, score

PLANS = {
    "default": {"posterior": True},
    "three waves": {"waves": 3},
    "half the budget": {"budget_times": 0.5},
}
_MOST_FOR_VBMC = 10  # inputs


def _scored(task):
    name, seed, plan = task
    function = vbmc.score if plan == "PyVBMC" else partial(score, **PLANS[plan])
    with threadpool_limits(1):
        row = function(name, seed, exact_posterior(name)) | {"plan": plan}
    print(row, file=sys.stderr, flush=True)
    return row


def _row(name, rows):
    own, peer = (rows[rows.plan == plan] for plan in ("default", "PyVBMC"))
    losses = (rows.loss[rows.plan == plan] for plan in PLANS)
    return [
        name,
        PROBLEMS[name].budget,
        f"{own.purity.median():.0%} / {own.purity.min():.0%}",
        *(f"{loss.mean():.2%} / {loss.max():.1%}" for loss in losses),
        f"{own.c2st.median():.2f} / {own.c2st.max():.2f}",
        f"{own.cpu.median():.0f}",
        *([f"{peer.c2st.median():.2f}", f"{peer.cpu.median():.0f}"] if len(peer) else ["", ""]),
    ]


def summary(rows):
    header = ["problem", "budget", "purity", "loss", "with `--waves 3`", "with half the budget"]
    lines = [_row(name, own) for name, own in rows.groupby("problem", sort=False)]
    empty = (rows.verdict == "empty").sum()
    return (
        table([*header, "C2ST", "CPU s", "PyVBMC: C2ST", "CPU s"], lines)
        + f"\n\n{empty} of {rows.verdict.count()} verdicts are `empty`."
    )


def scores_of(problems, seeds=range(1, 11), peer_seeds=range(1, 4)):
    """PyVBMC has no levels, and is not meant for many inputs."""
    peers = [k for k, one in problems.items() if not one.cheap and len(one.truth) <= _MOST_FOR_VBMC]
    tasks = [*product(problems, seeds, PLANS), *product(peers, peer_seeds, ["PyVBMC"])]
    with ProcessPoolExecutor() as pool:
        return summary(pd.DataFrame(pool.map(_scored, tasks)))

"""Matches within constraints, against exact uniform samples. The worst of five seeds."""

import time

import numpy as np
from scipy.stats import ks_2samp

from benchmarks.common import table
from tests.support.spaces import CASES

SEEDS, BUDGET = range(1, 6), 50


def scores(case, seed):
    start = time.process_time()
    study = case.study(seed=seed)
    study.match(BUDGET)
    seconds, exact = time.process_time() - start, case.exact(400_000)
    inside, sample = study.region.contains(exact), study.sample(10_000)
    points = study.runs(), sample, study.calibrate(), study.forecast(prior=True, draws=2000)
    return (
        sum(int((~case.meets(one)).sum()) for one in points),
        abs(study.region.volume / case.matching(exact).mean() - 1),
        1 - inside[case.matching(exact)].mean(),
        ks_2samp(sample, exact[inside]).statistic.max(),
        seconds,
    )


def main():
    rows = []
    for name, case in CASES.items():
        broken, *shares, gap, seconds = np.max([scores(case, seed) for seed in SEEDS], axis=0)
        rows.append(
            [name, int(broken), *(f"{s:.1%}" for s in shares), f"{gap:.3f}", f"{seconds:.1f}"]
        )
    header = ["constraint", "points that break it", "volume's error", "matches lost"]
    return table([*header, "distance from uniform", "CPU seconds"], rows)

"""nroy beside scikit-learn, SMT and Emukit, on real ensembles and standard test functions."""

import sys

import numpy as np

import nroy
from benchmarks import peers
from benchmarks.common import table
from benchmarks.data import ensemble, scores
from benchmarks.functions import FUNCTIONS, two_level

PEERS = {"scikit-learn, top level only": peers.sklearn, "SMT": peers.smt, "Emukit": peers.emukit}
MOST_PEER_RUNS = 600
"""Beyond this, SMT and Emukit take many minutes for an output, and are left out."""


def ours(split):
    emulator = nroy.Emulator(categorical=split.categorical)
    return emulator.fit(split.x, split.y, level=split.level).predict(split.x_test, return_std=True)


def cell(splits, peer):
    if peer not in (None, peers.sklearn) and len(splits[0].x) > MOST_PEER_RUNS:
        return ""
    found = [scores(s.y_test, *(peers.predict(peer, s) if peer else ours(s))) for s in splits]
    error, cover, sharpness = np.median(found, axis=0)
    return f"{error:.3g} / {cover:.1%} / {sharpness:.2g}"


def main(names=("power_spectrum", "wind_farm", "greenland", *FUNCTIONS)):
    rows = []
    for name in names:
        splits = [two_level(name, s) for s in range(10)] if name in FUNCTIONS else [ensemble(name)]
        rows.append([name, *(cell(splits, peer) for peer in (None, *PEERS.values()))])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    return table(["error / cover / sharpness", "nroy", *PEERS], rows)


if __name__ == "__main__":
    print(main(*filter(None, [sys.argv[1:]])))

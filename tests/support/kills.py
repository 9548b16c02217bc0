"""`python -m tests.support.kills FOLDER KILLS` kills `match` at random moments.

It prints each study that it made, with its number of kills. Each match is a fork of this process,
which has loaded the libraries already, so that the kills fall in the work and not in start-up.
"""

import json
import multiprocessing
import random
import signal
import sys
import time
from pathlib import Path

from tests.support.studies import BUDGET, demanding


def killed_match(study, seconds):
    """Whether the match was still at work after `seconds`."""
    before = study.runs()
    match = multiprocessing.get_context("fork").Process(target=study.match, args=[BUDGET])
    match.start()
    match.join(seconds)
    match.kill()
    match.join()
    assert match.exitcode in (0, -signal.SIGKILL)
    after = study.runs()
    assert after.a.tolist()[: len(before)] == before.a.tolist()
    assert after.y[before.y.dropna().index].tolist() == before.y.dropna().tolist()
    assert not study.status().stale
    return match.exitcode != 0


def main(folder, most):
    for name in ("warm", "timed"):
        started = time.monotonic()
        demanding(folder / name).match(BUDGET)
    whole, moments, kills = time.monotonic() - started, random.Random(1), {}
    while sum(kills.values()) < most:
        study, count = demanding(folder / str(len(kills))), 0
        left = most - sum(kills.values())
        while count < left and killed_match(study, moments.uniform(0, 0.5 * whole)):
            count += 1
        study.match(BUDGET)
        kills[str(study.path)] = count
    print(json.dumps(kills))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))

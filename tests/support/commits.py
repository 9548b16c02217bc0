"""`python -m tests.support.commits FOLDER NODE COUNT` commits as one node of a cluster would.

Its locks hold nobody else back, and it remembers for a while that a file was absent.
"""

import sys
import time
from contextlib import nullcontext, suppress
from dataclasses import fields

import pandas as pd

from nroy import Study
from nroy.matching.wave import Summary
from nroy.study.storage.ledger import event
from nroy.study.storage.stores import FolderStore, OvertakenError
from nroy.study.storage.waves import replace_waves, standing

MEMORY = 0.03  # seconds


def isolate():
    absent, read = {}, FolderStore.read

    def stale(store, name):
        if time.monotonic() < absent.get(name, 0):
            return None
        if (content := read(store, name)) is None:
            absent[name] = time.monotonic() + MEMORY
        return content

    FolderStore.read = stale
    FolderStore.locked = lambda store: nullcontext()


def commit_events(study, node, count):
    """Straight to the ledger, so that the commits crowd one another."""
    ledger = study.workspace().ledger
    for k in range(count):
        values = {"a": node / 4, "b": k / count, "y": 1000.0 * node + k}
        ledger.commit(
            lambda v=values: event("import", [{"run": ledger.new_id(), "level": "", "values": v}])
        )


def commit_waves(study, node, count):
    store = study.workspace().store
    blank = Summary(**dict.fromkeys(field.name for field in fields(Summary)) | {"number": 1})
    for k in range(count):
        while True:
            with suppress(OvertakenError):
                names = standing(store)
                replace_waves(store, names, len(names), [(blank, {"by": b"%d %d" % (node, k)})])
                break


def main(folder, node, count):
    isolate()
    study = Study(folder, quiet=True)
    print("ready", flush=True)
    sys.stdin.readline()
    for k in range(10):
        study.add(pd.DataFrame({"a": [node / 4], "b": 1 - k / 1e3, "y": -100.0 * node - k - 1}))
    commit_events(study, node, count - 10)
    commit_waves(study, node, 5)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))

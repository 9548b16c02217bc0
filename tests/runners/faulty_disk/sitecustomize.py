"""On PYTHONPATH, this makes each process a host of its own, on the worst of shared disks.

Locks lock nothing. A record that another host has just made seems absent, as if its absence had
been cached. Orders are spared, since no host looks for one before it exists.
"""

import errno
import fcntl
import os
import platform
import time
from pathlib import Path

STALE_SECONDS = 1.0
RECORDS = ("claim-", "result.json", "submission.json")
known = set()
look = os.stat


def hiding(method):
    def hidden(path, *arguments, **options):
        shared = path.parent.name == ".nroy" and path.name.startswith(RECORDS)
        if shared and str(path) not in known:
            if time.time() - look(path).st_mtime < STALE_SECONDS:
                raise FileNotFoundError(errno.ENOENT, "cached as absent", str(path))
            known.add(str(path))
        return method(path, *arguments, **options)

    return hidden


def remembering(function):
    def remembered(source, target, **options):
        function(source, target, **options)
        known.add(str(target))

    return remembered


def exists(path):
    try:
        return bool(path.stat())
    except FileNotFoundError:
        return False


fcntl.flock = lambda *_: None
platform.node = lambda: f"host{os.getpid()}"
os.link, os.replace = remembering(os.link), remembering(os.replace)
Path.stat, Path.open, Path.exists = hiding(Path.stat), hiding(Path.open), exists

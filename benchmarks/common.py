"""What the benchmarks share: scratch studies, CPU time, memory and Markdown tables."""

import resource
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "study"


def cpu():
    """Of this process, and of those that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds(work, *arguments):
    start = cpu()
    work(*arguments)
    return cpu() - start


def gigabytes():
    """The most that this process has held."""
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f}"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)

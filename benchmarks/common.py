"""What the benchmarks share: scratch studies and Markdown tables."""

import tempfile
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "study"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)

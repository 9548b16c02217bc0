"""The manual's pages: the code that they hold, and the places that benchmarks fill.

A benchmark's output stands between `<!-- benchmarks.NAME -->` and `<!-- end -->`. If NAME is
marked several times on a page, each place takes one table in turn, with the sentences after it.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.data import DATA

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PLACE = re.compile(r"^<!-- benchmarks\.(\w+) -->\n(.*?)^<!-- end -->", re.DOTALL | re.MULTILINE)


def write_tables(name, text, docs=DOCS):
    """Put a benchmark's output in its places, on whichever page has them."""
    for page in sorted(docs.glob("*.md")):
        content = page.read_text()
        places = [place for place in PLACE.finditer(content) if place[1] == name]
        if not places:
            continue
        parts = [text] if len(places) == 1 else re.split(r"\n\n(?=\|)", text)
        if len(parts) != len(places):
            raise ValueError(
                f"{page} has {len(places)} places for benchmarks.{name}, which gave "
                f"{len(parts)} tables. Mark one place for each table, or one for them all."
            )
        for place, part in reversed(list(zip(places, parts, strict=True))):
            content = f"{content[: place.start(2)]}{part}\n{content[place.end(2) :]}"
        page.write_text(content)


def run_blocks(text, folder):
    """Run a page's `sh` and `python` blocks in order, in one process, and return how it ended."""
    steps = [
        code
        if language == "python"
        else f"_run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        for language, code in BLOCK.findall(text)
    ]
    script = "\n".join(["from subprocess import run as _run", *steps])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path, "DATA": str(DATA)},
        capture_output=True,
        text=True,
    )

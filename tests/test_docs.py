"""The manual's commands and code run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.data import DATA

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SLOW = {"camels", "galaxies", "greenland", "experiments", "stochastic", "fields", "jets"}


def marked(page):
    return pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.stem in SLOW))


@pytest.mark.parametrize("page", [marked(p) for p in PAGES if BLOCK.search(p.read_text())])
def test_a_page_runs_from_top_to_bottom(page, tmp_path):
    blocks = BLOCK.findall(page.read_text())
    if any("DATA" in code for _, code in blocks) and not DATA.is_dir():
        pytest.skip("the public ensembles are not in NROY_DATA")
    steps = [
        code
        if language == "python"
        else f"_run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        for language, code in blocks
    ]
    script = "\n".join(["from subprocess import run as _run", *steps])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "DATA": str(DATA)}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"

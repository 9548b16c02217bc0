"""The manual's commands and code run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from benchmarks.__main__ import NAMES
from benchmarks.data import DATA
from benchmarks.manual import BLOCK, PLACE, run_blocks, write_tables

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW = {"camels", "galaxies", "greenland", "experiments", "stochastic", "fields", "jets"}


def marked(page):
    mark = pytest.mark.slow if page.stem in SLOW else pytest.mark.manual
    return pytest.param(page, id=page.stem, marks=mark)


@pytest.mark.parametrize("page", [marked(p) for p in PAGES if BLOCK.search(p.read_text())])
def test_a_page_runs_from_top_to_bottom(page, tmp_path):
    blocks = BLOCK.findall(page.read_text())
    if any("DATA" in code for _, code in blocks) and not DATA.is_dir():
        pytest.skip("the public ensembles are not in NROY_DATA")
    done = run_blocks(page.read_text(), tmp_path)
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


def test_each_benchmark_that_a_page_marks_exists_and_is_on_that_page_alone():
    marked_on = {page: {name for name, _ in PLACE.findall(page.read_text())} for page in PAGES}
    names = [name for found in marked_on.values() for name in found]
    assert sorted(names) == sorted(set(names) & set(NAMES))


def place(name, text):
    return f"<!-- benchmarks.{name} -->\n{text}\n<!-- end -->\n"


def test_a_benchmark_fills_its_one_place_or_a_place_for_each_table(tmp_path):
    first, second = "| a |\n| --- |\n| 1 |\n\nA remark.", "| b |\n| --- |\n| \\1 |"
    (tmp_path / "one.md").write_text(place("whole", "old"))
    layout = "Before.\n{}Between.\n{}{}After.\n".format
    other = place("split_too", "kept")
    (tmp_path / "two.md").write_text(layout(place("split", "old"), other, place("split", "old")))
    for name in ("whole", "split", "unmarked"):
        write_tables(name, f"{first}\n\n{second}", tmp_path)
    assert (tmp_path / "one.md").read_text() == place("whole", f"{first}\n\n{second}")
    expected = layout(place("split", first), other, place("split", second))
    assert (tmp_path / "two.md").read_text() == expected

    with pytest.raises(ValueError, match="2 places"):
        write_tables("split", first, tmp_path)
    assert (tmp_path / "two.md").read_text() == expected

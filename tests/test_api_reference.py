"""`make docs` checks the site's links, but not that the reference is complete."""

import re
from pathlib import Path

import nroy


def test_the_reference_has_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    assert sorted(re.findall(r"^::: nroy\.(\w+)", page, re.MULTILINE)) == sorted(nroy.__all__)

"""For MkDocs: the files at the top of the repository are pages of the site too.

Links are written to work in the repository, and are pointed at those pages here.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "LICENSE": "licence.md"}


def on_files(files, config):
    for source, page in PAGES.items():
        files.append(File.generated(config, page, abs_src_path=str(ROOT / source)))
    return files


def on_page_markdown(markdown, **_):
    return re.sub(
        r"\]\((?:docs/|\.\./)?([^)#\s]+)", lambda m: f"]({PAGES.get(m[1], m[1])}", markdown
    )

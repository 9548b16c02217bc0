"""Keeps absolute paths, which hold their user's name, out of errors that others may read."""

import os
import re
from pathlib import Path

_START = r"(?:/|[A-Za-z]:\\)"
_QUOTED_FOLDERS = re.compile(rf"""(?<=['"]){_START}[^'"\n]*[/\\]""")
_BARE_FOLDERS = re.compile(rf"""(?<![\w.~/)\]]){_START}[^\s'"]*[/\\]""")


def place_of(file: Path, study: str) -> str:
    """A file of a run's folder, named from the study if that is where the folder lies."""
    within = Path("runs", file.parent.name, file.name)
    return str(within if (study / within).resolve() == file.resolve() else file)


def relative_to(study: str, text: str) -> str:
    """`text`, with the paths that lie within `study` given from there."""
    return re.sub(rf"(?<![\w./]){re.escape(study)}/", "", text)


def without_paths(error: str, run: str) -> str:
    """A run's error, with its own files named from the study, and others by their names alone."""
    error = re.sub(rf"See /.*/(?={re.escape(run)}/[^/]+$)", "See runs/", error)
    if (home := Path(os.path.expanduser("~"))).name:  # noqa: PTH111 (Path.home may raise)
        error = re.sub(rf"{re.escape(str(home))}(?!\w)", "~", error)
    return _BARE_FOLDERS.sub(".../", _QUOTED_FOLDERS.sub(".../", error))

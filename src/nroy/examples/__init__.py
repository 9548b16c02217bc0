"""The built-in simulators and their studies.

Each example is a module with `create(path, seed, **options) -> Study` and `play(study)`. Worker
processes import the simulators, so these modules import nroy's heavier parts only when used.
"""

from importlib import import_module
from pathlib import Path
from textwrap import fill

from nroy.errors import InputError, suggestion

EXAMPLES = ("galaxies", "growth", "curve", "curve2", "epidemic", "outbreak")
_WRITTEN = ("report.html", "reference.csv", "candidates.csv")  # beside a new study's own files


def demonstrate(name: str, path: Path, jobs: int | None = None) -> None:
    if name not in EXAMPLES:
        raise InputError(f'There is no example "{name}". {suggestion(name, EXAMPLES)}')
    is_study = (path / "study.toml").exists()  # which `create` refuses in its own words
    for file in (path / one for one in _WRITTEN):
        if file.exists() and not is_study:
            raise InputError(f"{file} exists, and a demo would replace it. Name another folder.")
    example = import_module(f"nroy.examples.{name}")
    study = example.create(path, jobs=jobs, if_exists="refuse")
    example.play(study)
    report = study.report()
    for question, answer in study.findings().items():
        print(f"\n{question}")
        print(fill(answer, 80, initial_indent="  ", subsequent_indent="  "))
    print(f"\nOpen {report} in a browser to see it all.")

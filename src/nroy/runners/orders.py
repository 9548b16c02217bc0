"""Everything that a worker must know to make one run."""

from dataclasses import dataclass
from typing import Any

LOAD_SECONDS = 600.0  # allowed for importing a function that has no time-out


@dataclass(frozen=True)
class Order:
    """Plain values only, so that it passes as JSON to a process that imports little."""

    batch: str
    run: str
    level: str
    inputs: dict[str, float | int | str]
    seed: int
    study: str
    outputs: list[str] | dict[str, Any]  # as a dict, with the form of each curve and field
    function: str | None
    search_path: list[str]
    command: list[str]
    files: dict[str, str]  # filled templates, by file name
    timeout: float | None
    retries: int
    provenance: dict[str, str]
    pickled: str | None = None  # the function itself, if no file holds it
    load_timeout: float = LOAD_SECONDS

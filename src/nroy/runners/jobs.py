"""A run to be made, and what came of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nroy.runners.folders import RunFolder

if TYPE_CHECKING:
    from nroy.problem.simulator import Resources


@dataclass(frozen=True)
class Job:
    """One pending run. `command` and `resources` are its level's own, if it has any."""

    run: str
    level: str
    inputs: dict[str, float | int | str]
    seed: int
    folder: Path
    command: tuple[str, ...] | None = None
    resources: "Resources | None" = None


@dataclass(frozen=True)
class Result:
    """All the numbers that the simulator returned, or else why the run failed."""

    run: str
    outputs: dict[str, Any]  # a field is nested lists
    error: str | None
    provenance: dict[str, str | int | float]


def has_result(folder: Path) -> bool:
    """Whether the run has finished, be it collected or not."""
    return RunFolder(folder).result.exists()


def is_running(folder: Path) -> bool:
    """Whether a live process holds the run, or it was submitted and has no result yet."""
    run = RunFolder(folder)
    return not run.result.exists() and (run.submission.exists() or run.is_claimed())

"""Opening and creating a study."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

from nroy.errors import InputError
from nroy.tables import TableSource
from nroy.workflows.console import Console
from nroy.workflows.workspace import Workspace


class StudyFolder:
    def __init__(self, path: str | PathLike[str], jobs: int | None = None, quiet: bool = False):
        """`jobs` limits the threads and local runs at a time. `quiet` hides all messages."""
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs is {jobs}. Give 1 or more.")
        self.path = Path(path).expanduser().absolute()
        self._jobs, self._console = jobs, Console(quiet)
        self._loaded: dict[str, Any] = {}

    def workspace(self) -> Workspace:
        """The view that the workflows take. It is not part of the public interface."""
        return Workspace(self.path, self._console, self._jobs, self._loaded)

    @classmethod
    def open(cls, path: str | PathLike[str], jobs: int | None = None, quiet: bool = False) -> Self:
        """An existing study. Its study.toml is checked now."""
        study = cls(path, jobs, quiet)
        study.workspace().require_study()
        return study

    @classmethod
    def create(
        cls,
        path: str | PathLike[str],
        inputs: TableSource | Mapping[str, Any],
        outputs: TableSource | Mapping[str, Any] | Sequence[str] | None = None,
        observations: TableSource | None = None,
        levels: str | Mapping[str, float | None] | Sequence[Any] | None = None,
        jobs: int | None = None,
        quiet: bool = False,
        **sections: Any,
    ) -> Self:
        """A new study, from tables or from dicts shaped like study.toml.

        An input may be just `(min, max)`, the outputs a list of names, and the levels a dict of
        costs. Any other key of study.toml, such as `seed` or `discrepancy`, is a keyword.
        """
        from nroy.workflows.create import create

        study = cls(path, jobs, quiet)
        create(study.path, study._console, inputs, outputs, observations, levels, **sections)
        return study

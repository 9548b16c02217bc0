"""Creating, opening and saving a study."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from nroy.errors import InputError
from nroy.study.console import Console
from nroy.study.functions import Function, named_constraints, require_stated
from nroy.study.storage.stores import FolderStore, MemoryStore
from nroy.study.storage.trust import record_trust
from nroy.study.workspace import Handle, Workspace
from nroy.tables import TableSource

if TYPE_CHECKING:
    from nroy.emulators.protocol import GroupEmulator

GivenSimulator: TypeAlias = Callable[..., Any] | str | Mapping[str, Any]


class StudyBase:
    def __init__(
        self,
        path: str | PathLike[str] | None,
        jobs: int | None = None,
        quiet: bool = False,
        simulator: GivenSimulator | None = None,
        emulator: "type[GroupEmulator] | None" = None,
        functions: Mapping[str, Function] | None = None,
    ) -> None:
        """Nothing is read or written yet. `open` describes the arguments."""
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs is {jobs}. Give 1 or more.")
        self.path = None if path is None else Path(path).expanduser().absolute()
        """Its folder, or None if it is in memory."""
        store = MemoryStore() if self.path is None else FolderStore(self.path)
        self._handle = Handle(
            store, Console(quiet), jobs, _as_section(simulator), emulator, functions or {}
        )

    def workspace(self, changing: bool = False) -> Workspace:
        """The view that the verbs take. It is not part of the public interface.

        A verb that is `changing` the study may run the study's own code.
        """
        workspace = Workspace(self._handle)
        return workspace.trusting() if changing else workspace

    @classmethod
    def open(
        cls,
        path: str | PathLike[str],
        jobs: int | None = None,
        quiet: bool = False,
        *,
        simulator: GivenSimulator | None = None,
        emulator: "type[GroupEmulator] | None" = None,
        constraints: Function | Sequence[Any] | None = None,
    ) -> Self:
        """Open the study in a folder, and check its study.toml.

        Parameters
        ----------
        path : path
            The folder.
        jobs : int, optional
            Threads, and local runs at a time. By default, every core that is allowed.
        quiet : bool
            Whether to hide messages and progress.
        simulator : callable or dict, optional
            Takes the place of the one in study.toml, for as long as this object lasts.
        emulator : subclass of GroupEmulator, optional
            A kind of emulator to fit in place of nroy's own.
        constraints : callable or list, optional
            The functions that `create` was given as constraints, since no file holds them.
        """
        given = named_constraints(constraints)[1]
        study = cls(path, jobs, quiet, simulator, emulator, given)
        require_stated(given, study.workspace().settings)
        return study

    @classmethod
    def create(
        cls,
        path: str | PathLike[str] | None,
        inputs: TableSource | Mapping[str, Any],
        outputs: TableSource | Mapping[str, Any] | Sequence[str] | None = None,
        observations: TableSource | Mapping[str, Any] | None = None,
        levels: str | Mapping[str, float | None] | Sequence[Any] | None = None,
        jobs: int | None = None,
        quiet: bool = False,
        *,
        simulator: GivenSimulator | None = None,
        emulator: "type[GroupEmulator] | None" = None,
        if_exists: Literal["reuse", "update", "refuse"] = "reuse",
        **sections: Any,
    ) -> Self:
        """State a new study.

        Parameters
        ----------
        path : path or None
            Its folder. With None it stays in memory, and writes nothing until `save`.
        inputs : dict or table
            For each name `(min, max)`, or a dict of the input's keys in study.toml.
        outputs : list, dict or table, optional
            Names, or a dict of each one's keys. Any that is observed counts as an output too.
        observations : dict or table, optional
            For each output `(value, sd)`, or a dict of a table's columns. A dict with the key
            `file` is the section [observations], and may hold tables in place of paths.
        levels : dict or list, optional
            Cheapest first: the cost by name, or a list of names or of dicts.
        jobs, quiet, emulator
            As for `open`.
        simulator : callable or dict, optional
            A function of as many of `(inputs, level, seed)` as it takes, which returns a dict of
            outputs. A dict is the section [simulator], whose `python` may be such a function.
        if_exists : {"reuse", "update", "refuse"}
            If the folder holds a study already. "reuse" carries it on if it states the same, and
            otherwise refuses. "update" keeps its runs under this statement.
        **sections
            Any other key of study.toml, such as `seed` or `discrepancy`. Among `constraints`,
            `python` may be any function that takes a dict of arrays and gives booleans.
        """
        from nroy.study.creating.create import create

        stated = _as_section(simulator)
        function = stated.pop("python") if callable(stated.get("python")) else None
        sections["constraints"], given = named_constraints(sections.get("constraints"))
        study = cls(path, jobs, quiet, function, emulator, given)
        sections |= {"simulator": stated or None}
        create(study._handle, inputs, outputs, observations, levels, if_exists, sections)
        return study

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the study to a folder, and return that folder's path.

        A study in memory stays there, and saving it again adds what is new. A simulator or a
        constraint that was given as a function is not stored, so give it to `open` again.

        Parameters
        ----------
        path : path
            A new folder, or one that holds an earlier state of this study.
        """
        from nroy.study.saving import save

        with self.workspace() as workspace:
            save(workspace, folder := Path(path).expanduser().absolute())
        return folder

    def trust(self) -> None:
        """Allow commands that only read this study to run its Python files.

        Changing a study does the same. It holds for this user and this folder, and not for a copy.
        """
        with self.workspace() as workspace:
            workspace.require_study()
            if self.path is not None:
                record_trust(self.path)
            workspace.console.say(f"{workspace.store.place()} may now run its own code.")


def handle_of(study: StudyBase | str | PathLike[str]) -> Handle:
    """Of a study, or of the one in a folder."""
    return (study if isinstance(study, StudyBase) else StudyBase(study))._handle


def _as_section(simulator: GivenSimulator | None) -> dict[str, Any]:
    if simulator is None or isinstance(simulator, Mapping):
        return dict(simulator or {})
    return {"python": simulator}

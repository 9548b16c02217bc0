"""The simulator as it is now, and the runs that another version of it made."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from nroy.errors import InputError, StateError, counted, listing
from nroy.interface import command
from nroy.problem.simulator import Simulator
from nroy.problem.validation_errors import validated
from nroy.runners.functions import file_hash
from nroy.runners.jobs import has_result, is_running
from nroy.study.storage.ledger import Run, Version, event
from nroy.study.storage.staleness import digest
from nroy.study.versions.callables import function_parts
from nroy.study.versions.files import command_files, content_digest, module_file, with_neighbours
from nroy.study.workspace import Workspace


def stated_simulator(workspace: Workspace) -> tuple[Simulator, Callable[..., Any] | None]:
    """[simulator] with what `Study.open` was given laid over it, and the function if it was one."""
    settings, given = workspace.settings, dict(workspace.handle.simulator)
    if not workspace.has_simulator:
        raise InputError(
            'study.toml has no [simulator]. Add one, as python = "model.py:simulate" or '
            'command = ["{study}/model"]; or give a function to Study.open, as simulator; or '
            f"make the runs yourself and store them with {command('add')}."
        )
    stated = settings.simulator.model_dump(exclude_defaults=True) if settings.simulator else {}
    if given.keys() & {"python", "command"}:
        stated |= {"python": None, "command": None}
    function = given.pop("python") if callable(given.get("python")) else None
    return validated(Simulator, stated | given, "The simulator"), function


class CurrentSimulator:
    """Each file and variable is looked at once, when it is first wanted."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self._home = workspace, workspace.store.home.absolute()
        self._simulator, self._function = stated_simulator(workspace)
        self.version, self._hashes = cache(self._version), cache(self._raw_hashes)

    @cached_property
    def function_parts(self) -> dict[str, str]:
        return function_parts(self._function) if self._function else {}

    @cached_property
    def _varying(self) -> set[str]:
        """The parts that the simulator has been seen to alter itself, such as a count of calls."""
        versions = {id(run.version): run.version for run in self.workspace.ledger.runs.values()}
        return {part for one in versions.values() for part in one if one[part] is None}

    def _command(self, level: int) -> Sequence[str] | None:
        return self.workspace.settings.all_levels[level].command or self._simulator.command

    def _files(self, level: int) -> list[Path]:
        simulator, home = self._simulator, self._home
        files = [home / simulator.template] if simulator.template else []
        if words := self._command(level):
            files += command_files(words, home)
        elif (where := (simulator.python or "").rpartition(":")[0]).endswith(".py"):
            files.append(home / where)
        elif where:
            files += module_file(where, [home, *map(Path, sys.path)])
        return with_neighbours(files)

    def _version(self, level: int) -> Version:
        simulator, words = self._simulator, self._command(level)
        stated = [words or simulator.python, simulator.template, simulator.parameter_file]
        parts = {"the choice of simulator": digest(stated)} | ({} if words else self.function_parts)
        for file in self._files(level):
            inside = file.is_relative_to(self._home)
            name = file.relative_to(self._home) if inside else Path(*file.parts[-2:])
            if content := content_digest(file):
                parts[name.as_posix()] = content
        return {part: None if part in self._varying else found for part, found in parts.items()}

    def _raw_hashes(self, level: int) -> set[str]:
        program = shutil.which(
            (self._command(level) or [""])[0].replace("{python}", sys.executable)
        )
        return set(map(file_hash, [*self._files(level), *([Path(program)] if program else [])]))

    def _changes(self, run: Run) -> list[str]:
        """A part that cannot be seen from here, as on a cluster's nodes only, is not judged."""
        level = self.workspace.level_of(run)
        if run.version:
            now = self.version(level)
            return [k for k, then in run.version.items() if then and now.get(k) not in (None, then)]
        # A run in format 1 has only the hashes of the whole files.
        names = {"simulator": run.provenance.get("simulator"), "template": "the template"}
        then = {name: run.provenance.get(f"{key}_sha256") for key, name in names.items()}
        hashes = self._hashes(level) if any(then.values()) else set()
        return [str(name) for name, old in then.items() if old and hashes and old not in hashes]

    def _counts(self, run: Run) -> bool:
        """Whether the simulator gave it a result that stands, or is about to."""
        if run.pending:
            folder = self.workspace.store.run_folder(run.id)
            return is_running(folder) or has_result(folder)
        return run.simulated and self.workspace.state(run) == "done"

    def outdated(self) -> dict[str, list[str]]:
        """For each run that another version made, or is making, what has changed since."""
        started = (r for r in self.workspace.ledger.runs.values() if r.version or r.simulated)
        changed = ((run, self._changes(run)) for run in started if not run.withdrawn)
        return {run.id: parts for run, parts in changed if parts and self._counts(run)}

    def require_unchanged(self) -> None:
        if outdated := self.outdated():
            parts = dict.fromkeys(part for changed in outdated.values() for part in changed)
            raise StateError(
                f"The simulator has changed since {counted(len(outdated), 'run')} "
                f"({listing(outdated, most=3)}). The change is in {listing(parts)}. If their "
                f"results still hold, keep them with {command('run', keep_outdated=True)}. If not, "
                f"set them aside with {command('withdraw', outdated=True)}. Or undo the edit."
            )

    def stamp(self, runs: Sequence[Run], varying: Sequence[str] = ()) -> None:
        """Record that this version makes, or would have made, these runs."""
        by_level = defaultdict(list)
        for run in runs:
            by_level[self.workspace.level_of(run)].append(run)
        for level, group in by_level.items():
            version = {k: None if k in varying else v for k, v in self.version(level).items()}
            entries = [{"run": run.id} for run in group if run.version != version]
            if new := event("simulator", entries, version=version):
                self.workspace.ledger.commit(new.copy)

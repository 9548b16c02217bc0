"""`save`: a study copied into a folder, without losing anything that the folder holds."""

import shutil
from pathlib import Path
from typing import Any

from nroy.errors import InputError, counted, listing
from nroy.problem.settings import Settings
from nroy.study.functions import references
from nroy.study.storage.format_1 import mark_as_format_2
from nroy.study.storage.series import Series
from nroy.study.storage.statement import differences, statement_files
from nroy.study.storage.stores import SETTINGS, FolderStore, MemoryStore, Store
from nroy.study.storage.waves import set_standing, store_wave
from nroy.study.workspace import Workspace


def save(workspace: Workspace, path: Path) -> None:
    source, target = workspace.store, FolderStore(path)
    if path.is_file():
        raise InputError(f"{path} is a file. Name a folder.")
    if isinstance(source, MemoryStore):
        _save_memory(workspace, source, target)
    elif not source.is_same(target):
        _copy_folder(source, path)
    if source.trusted:
        target.trust()
    workspace.console.say(f"Saved {counted(len(workspace.ledger.runs), 'run')} in {path}.")


def _copy_folder(source: Store, path: Path) -> None:
    if any(path.glob("*")) or path.resolve().is_relative_to(source.home.resolve()):
        raise InputError(f"{path} is not empty, or lies within the study. Name a new folder.")
    with source.locked():
        ignored = shutil.ignore_patterns(".lock", ".draft-*")
        shutil.copytree(source.home, path, symlinks=True, ignore=ignored, dirs_exist_ok=True)


def _save_memory(workspace: Workspace, source: MemoryStore, target: FolderStore) -> None:
    """Saving again adds what is new. study.toml comes last: it makes the folder a study."""
    settings, exists = workspace.settings, target.read(SETTINGS) is not None
    inside = (
        k for k in programs_of(settings) if not Path(k).is_absolute() and ".." not in Path(k).parts
    )
    programs = {name: source.home / name for name in inside}
    programs = {name: file for name, file in programs.items() if file.is_file()}
    tables = {name: source.files[name] for name in statement_files(settings)}
    stated = tables | {name: file.read_bytes() for name, file in programs.items()}
    changed = differences(target, source) if exists else []
    changed += [name for name in stated if target.read(name) not in (None, stated[name])]
    if changed:
        raise InputError(
            f"{target.path} holds another study, or other files, which differ in "
            f"{listing(dict.fromkeys(changed))}. Name another folder."
        )
    target.path.mkdir(parents=True, exist_ok=True)
    with target.locked():
        events = _new_events(source, target)
        for name in (name for name in stated if target.read(name) is None):
            target.write(name, stated[name])
            if name in programs:
                shutil.copymode(programs[name], target.path / name)
        for name in (f"fields/{name}" for name in source.names("fields")):
            if target.read(name) is None:
                target.write(name, source.files[name])
        for name in events:
            target.write(name, source.files[name])
        for name, content in source.files.items():
            if name.startswith("results/") or name == "budget.json":
                target.write(name, content)
        if exists:
            mark_as_format_2(target)
    set_standing(target, [_save_wave(source, target, name) for name in workspace.wave_names])
    if not exists:
        target.write(SETTINGS, source.files[SETTINGS])


def programs_of(settings: Settings) -> list[str]:
    """The files of code that study.toml names."""
    simulator = settings.simulator
    functions = [*references(settings), simulator.python if simulator else None]
    names = [one.rpartition(":")[0] for one in functions if isinstance(one, str)]
    commands = [level.command for level in settings.levels] + [simulator and simulator.command]
    words = [word for command in commands for word in command or ()]
    names += [word.removeprefix("{study}/") for word in words if word.startswith("{study}/")]
    names += [simulator.template] if simulator and simulator.template else []
    return names


def _new_events(source: Store, target: Store) -> list[str]:
    """Those that the folder lacks. It must have no others, whenever and wherever they happened."""

    def content(store: Store, name: str) -> Any:
        return (store.read_json(name) or {}) | {"provenance": None}

    events = Series(target, "events")
    theirs = [events.name(number) for number in events.numbers()]
    if any(content(target, name) != content(source, name) for name in theirs):
        raise InputError(
            f"{target.place()} holds runs that this study lacks, which saving would lose. Name "
            "another folder, or carry that study on with Study.open."
        )
    return [f"events/{name}" for name in source.names("events")[len(theirs) :]]


def _save_wave(source: MemoryStore, target: Store, name: str) -> str:
    """Its name in the folder, where another wave may have its own."""
    prefix = f"waves/{name}/"
    files = {k.removeprefix(prefix): v for k, v in source.files.items() if k.startswith(prefix)}
    stored = target.read(f"{prefix}summary.json")
    if stored != files["summary.json"]:
        if stored is not None:
            return store_wave(target, int(name.partition("-")[0]), files)
        target.write(f"waves/{name}", files)
    return name

"""`init`: a study's files from tables, or from the same things given in Python."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from nroy.errors import InputError, counted, listing, suggestion
from nroy.interface import option
from nroy.problem.inputs import Space
from nroy.problem.relations import Relations
from nroy.problem.settings import FORMAT, Settings, check_names, parse_settings
from nroy.study.creating import declarations as declared
from nroy.study.creating.named_tables import NamedTables, Observed
from nroy.study.creating.toml_text import as_toml, toml_values
from nroy.study.functions import UserFunctions
from nroy.study.storage.fields import FieldStore
from nroy.study.storage.statement import differences, read_problem, statement_files
from nroy.study.storage.stores import SETTINGS, FolderStore, MemoryStore, Store
from nroy.study.workspace import Handle

IfExists = Literal["reuse", "update", "refuse"]


def create(
    handle: Handle,
    inputs: declared.Inputs,
    outputs: declared.Outputs,
    observations: Observed | None,
    levels: declared.Levels | None,
    if_exists: IfExists,
    sections: Mapping[str, Any],
) -> None:
    """`sections` are further keys of study.toml. Nothing is written unless all of it is valid."""
    store, notes = handle.store, list[str]()
    if if_exists not in get_args(IfExists):
        raise InputError(f'if_exists is "{if_exists}". {suggestion(if_exists, get_args(IfExists))}')
    if isinstance(store, FolderStore) and store.path.is_file():
        raise InputError(f"{store.path} is a file. Name another folder.")
    if (exists := store.read(SETTINGS) is not None) and if_exists == "refuse":
        raise InputError(f"{store.place()} already holds a study. Name another folder.")
    tables = NamedTables(store, notes)
    document = toml_values(
        {
            "format": FORMAT,
            "seed": 1,
            "inputs": declared.declare_inputs(inputs, notes),
            "levels": declared.declare_levels(levels) if levels else None,
            "outputs": declared.declare_outputs(outputs, notes),
            "observations": None if observations is None else tables.observations(observations),
            **tables.in_fields(tables.in_discrepancy(sections)),
        }
    )
    for name in tables.totals:
        document["outputs"].setdefault(name, {})
    settings = parse_settings(document, "The new study")
    check_names(settings.inputs, settings.outputs, "The new study")
    _require_feasible(settings, handle)
    draft = MemoryStore()
    draft.files |= tables.contents(settings) | {SETTINGS: as_toml(document).encode()}
    named = set(settings.outputs) | set(tables.observed)
    if draft.files.keys() >= set(statement_files(settings)):  # or else they are yet to be written
        stated = read_problem(draft, UserFunctions(store.home)).outputs
        named = {k if k in settings.outputs else spec.group or k for k, spec in stated.items()}
        for field in settings.fields:
            FieldStore(draft, settings, {}).observed(field)
    if exists:
        _restate(handle, draft, if_exists)
        return
    tables.require_no_clash()
    _write(store, {name: data for name, data in draft.files.items() if store.read(name) is None})
    sizes = f"{counted(len(settings.inputs), 'input')} and {counted(len(named), 'output')}"
    made = (
        f"Wrote {store.place(SETTINGS)}"
        if isinstance(store, FolderStore)
        else "Made a study in memory"
    )
    handle.console.say("\n  ".join([f"{made}, with {sizes}.", *notes]))


def _require_feasible(settings: Settings, handle: Handle) -> None:
    """Refuse constraints that nothing meets. Those in files may be yet to be written."""
    known = (one for one in settings.constraints if one.terms or one.python in handle.functions)
    functions = UserFunctions(handle.store.home, given=handle.functions)
    relations = Relations(tuple(known), (), functions, handle.token * bool(handle.functions))
    Space(settings.inputs, relations).free.domain.volume  # noqa: B018 (it raises)


def _write(store: Store, files: Mapping[str, bytes]) -> None:
    """study.toml comes last: it makes the folder a study."""
    for name in sorted(files, key=lambda name: name == SETTINGS):
        store.write(name, files[name])


def _restate(handle: Handle, draft: MemoryStore, if_exists: IfExists) -> None:
    """The same call again carries on. One that states something else must say that it means to."""
    store = handle.store
    if not (changed := differences(store, draft)):
        handle.console.say(f"{store.place()} holds this study already, so it is carried on.")
        return
    if if_exists != "update":
        raise InputError(
            f"{store.place()} already holds a study, which differs in {listing(changed)}. To keep "
            f"its runs under the new statement, give {option('if_exists', 'update')}. To use it as "
            "it is, call Study.open. Otherwise name another folder."
        )
    with store.locked():
        archive = f"statements/{len(store.names('statements')) + 1:03d}"
        before = {name.replace("/", "_"): old for name in draft.files if (old := store.read(name))}
        store.write(archive, before)
        _write(store, draft.files)
    store.trust()
    handle.console.say(f"Changed {listing(changed)}. The old files are in {store.place(archive)}.")

"""Keeping what was read of a study, for as long as none of its files changes.

Reading a study takes many times longer than predicting one point, and longer with every run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from nroy.study.functions import references
from nroy.study.storage.statement import read_settings, read_text, statement_files
from nroy.study.storage.stores import Store
from nroy.study.workspace import Handle, Workspace

_KEPT = (
    *("stated", "problem", "ledger", "wave_names", "summaries", "stale"),
    *("history", "history_without_stale_waves"),
)


@dataclass
class _Memory:
    state: object = None
    values: dict[str, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy in another process starts afresh."""
        return _Memory, ()


@contextmanager
def remembering(handle: Handle) -> Iterator[Workspace]:
    """A view for a verb that changes nothing. It starts with all that the last such view read."""
    with Workspace(handle) as workspace:
        memory = handle.loaded.pop("memory", _Memory())  # so that no two threads share it
        state = _state(handle.store)
        if state is not None and state == memory.state:
            vars(workspace).update(memory.values)
            workspace.context  # noqa: B018  (it holds BLAS to one thread)
        yield workspace
        values = {name: value for name, value in vars(workspace).items() if name in _KEPT}
        handle.loaded["memory"] = _Memory(state, values)


def _state(store: Store) -> object:
    """What any change to the study would change. It is None if that cannot be known.

    It is taken before anything else is read, so a change meanwhile is seen by the next call.
    """
    text, settings = read_text(store), read_settings(store)
    if references(settings) or settings.executor.analysis:  # code may depend on any file
        return None
    observed = [spec.observed for spec in settings.fields.values() if spec.observed]
    try:
        tables = [store.read(name) for name in statement_files(settings) if name not in observed]
        stored = map(store.stamps, (*observed, "events", "waves"))
        return text, tables, list(stored)
    except OSError:  # which reading the study will explain
        return None

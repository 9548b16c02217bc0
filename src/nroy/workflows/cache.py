"""Fits that belong to no wave. They are kept in cache/, which may be deleted."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from nroy.errors import InputError, StateError
from nroy.matching.building import Fits
from nroy.problem.run_table import RunTable
from nroy.storage.archive import pack, unpack
from nroy.workflows.staleness import digest, fingerprints
from nroy.workflows.workspace import Workspace


def cached_fits(
    workspace: Workspace,
    outputs: Sequence[str],
    runs: RunTable,
    fit: Callable[[list[str]], Fits],
    *basis: object,
) -> Fits:
    """`fit` makes those that are missing. Besides the runs and settings, they rest on `basis`."""
    folder, loaded = workspace.folder, workspace.loaded
    places = {output: _place(workspace, output, runs, basis) for output in outputs}
    for place in places.values():
        if place not in loaded:
            with suppress(InputError):  # it is absent, or damaged
                loaded[place] = unpack(folder.path / place)
    if missing := [output for output, place in places.items() if place not in loaded]:
        for output, result in fit(missing).items():
            loaded[places[output]] = result
            with suppress(StateError):  # a read-only study, or another command stored the same fit
                folder.write(places[output], pack(result))
    return {output: loaded[place] for output, place in places.items()}


def _place(workspace: Workspace, output: str, runs: RunTable, basis: Sequence[object]) -> str:
    column = runs.outputs.index(output)
    values = np.column_stack([runs.unit, runs.level, runs.y[:, column], runs.sd[:, column]])
    stated = fingerprints(workspace.problem, workspace.ledger, {output}, ())
    return f"cache/{digest([stated, values.tobytes().hex(), *basis, workspace.settings.seed])}"

"""Noticing a column of the runs that acts as an input, but is not declared as one."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError
from nroy.study.importing.rounding import place_keys
from nroy.study.storage.ledger import IMPORTED_ID, Run
from nroy.study.workspace import Workspace


def require_no_hidden_input(
    workspace: Workspace, runs: Sequence[Run], added: set[str], source: str
) -> None:
    """Refuse if an undeclared column is all that tells apart equal inputs with unequal outputs."""
    columns = dict.fromkeys(chain.from_iterable(run.values for run in runs))
    outputs = workspace.problem.results(columns)
    exempt = {*workspace.settings.inputs, *workspace.settings.runs.ignore, IMPORTED_ID}
    exempt |= {name + ending for name in outputs for ending in ("", "_sd")}
    if columns.keys() <= exempt:
        return
    done, groups = [run for run in runs if workspace.state(run) == "done"], defaultdict(list)
    for run, key in zip(done, place_keys(workspace, done), strict=True):
        if run.values.keys() - exempt:
            groups[key].append(run)
    telling = set()
    for group in groups.values():
        if len(group) > 1 and any(run.id in added for run in group):
            names = {name for run in group for name in run.values} - exempt
            varying = {name for name in names if len(set(_cells(group, name))) > 1}
            # Until outputs are declared, any second column that varies may be one.
            if _differ(group, outputs) if outputs else len(varying) > 1:
                telling |= varying
    cells = {name: _cells(done, name) for name in telling}
    for name in sorted(telling, key=lambda name: (len(set(cells[name])), name)):
        # A column with hardly any repeats is an id, a seed or an undeclared output.
        if len(set(cells[name])) < min(len(cells[name]), max(20, 0.6 * len(cells[name]))):
            raise InputError(
                f'{source}: runs with equal inputs have different outputs, and the column "{name}" '
                "tells them apart. Declare it under [inputs] in study.toml or, if they are "
                f'replicates, list it as ignore = ["{name}"] under [runs].'
            )


def _cells(runs: Sequence[Run], name: str) -> list[Any]:
    return [run.values[name] for run in runs if name in run.values]


def _differ(runs: Sequence[Run], outputs: Sequence[str]) -> bool:
    y: Array = np.array([[run.number(name) for name in outputs] for run in runs])
    return bool((np.fmax.reduce(y) > np.fmin.reduce(y)).any())

"""What a study has fitted, loaded for the core. Fits that belong to no wave are kept in cache/."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from importlib.metadata import version

import numpy as np

from nroy.emulators.curves import CurveEmulators
from nroy.emulators.modes import ModeEmulators
from nroy.emulators.protocol import Ensemble, GroupEmulator
from nroy.emulators.regimes import RegimeEmulators
from nroy.emulators.separate import SeparateEmulators
from nroy.matching.history import History
from nroy.matching.region import Region
from nroy.matching.wave import Wave
from nroy.problem.run_table import RunTable
from nroy.sampling.splitting import POPULATION, RegionSample
from nroy.study.storage.fits import cached_fit, load_wave
from nroy.study.storage.format_2 import emulator_record, read_emulator
from nroy.study.storage.staleness import digest, fingerprints
from nroy.study.workspace import Workspace

KINDS: tuple[type[GroupEmulator], ...] = (
    ModeEmulators,
    CurveEmulators,
    RegimeEmulators,
    SeparateEmulators,
)
"""nroy's own kinds of emulator. The first is the default."""


def history_of(workspace: Workspace, waves: int) -> History:
    """With so many of the waves that stand. They are not checked for staleness."""
    completed = workspace.completed()
    stored = (
        Wave(summary, partial(_wave, workspace, summary.number, completed))
        for summary in workspace.summaries[:waves]
    )
    return History(
        workspace.problem,
        completed,
        tuple(stored),
        workspace.context,
        _kinds(workspace)[0],
        frozenset(run.id for run in workspace.unused()),
        partial(_cached, workspace),
    )


def _kinds(workspace: Workspace) -> tuple[type[GroupEmulator], ...]:
    own = workspace.handle.emulator
    return KINDS if own is None else (own, *KINDS)


def _wave(workspace: Workspace, number: int, runs: RunTable) -> tuple[Region, RegionSample]:
    """A stored wave never changes, so it is read once, for as long as the statement is the same."""
    names, loaded = workspace.wave_names[:number], workspace.handle.loaded
    summary, stated = workspace.summaries[number - 1], workspace.settings.model_dump_json()
    key = digest([names, summary.event, summary.volume, stated])
    if key not in loaded:
        region, found = load_wave(workspace.store, names, workspace.problem, _kinds(workspace))
        points = np.unique(runs.unit[:, workspace.space.free_columns], axis=0)
        landmarks = np.vstack([points, found.points[:POPULATION], found.closest[:POPULATION]])
        loaded[key] = region.sieved(landmarks), found
    region, found = loaded[key]
    return region, found


def _cached(
    workspace: Workspace, ensemble: Ensemble, fit: Callable[[Ensemble], GroupEmulator]
) -> GroupEmulator:
    read = partial(read_emulator, problem=ensemble.problem, kinds=_kinds(workspace))
    store, loaded, key = workspace.store, workspace.handle.loaded, _key(workspace, ensemble)
    return cached_fit(store, loaded, key, partial(fit, ensemble), emulator_record, read)


def _key(workspace: Workspace, ensemble: Ensemble) -> str:
    runs, outputs = ensemble.runs, list(ensemble.outputs)
    columns = [runs.outputs.index(output) for output in outputs]
    parts = runs.unit, runs.level, runs.y[:, columns], runs.sd[:, columns], ensemble.distance
    values = sha256(np.column_stack(parts).tobytes()).hexdigest()
    stated = fingerprints(ensemble.problem, workspace.ledger, outputs, ())
    kind, seed = _kinds(workspace)[0].kind, workspace.settings.seed
    return digest([stated, outputs, values, kind, seed, version("nroy")])

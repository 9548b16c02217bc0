"""The stored posterior, for ArviZ."""

import warnings
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, StateError
from nroy.interface import command
from nroy.study.overwriting import require_writable
from nroy.study.verbs.calibrate import fresh_posterior
from nroy.study.workspace import Workspace
from nroy.tables.writing import writing_answer

_NETCDF = ("h5netcdf", "h5py")


def import_arviz() -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # its notice of its next version
            import arviz
        for writer in _NETCDF:  # ArviZ 1 does not bring them, and would fail after the sampling.
            import_module(writer)
    except ImportError:
        raise InputError("The export needs ArviZ. Run: pip install 'nroy[arviz]'") from None
    return arviz


def to_arviz(workspace: Workspace, path: Path | None) -> Any:
    """The two independent runs are the chains. With a `path`, it is also written as NetCDF."""
    if path is not None:
        require_writable(path, workspace)
    arviz = import_arviz()
    if (kept := fresh_posterior(workspace)) is None:
        raise StateError(f"No posterior is stored. Run {command('calibrate')} first.")
    draws = kept.tables["draws"]
    numbers = {key: value for key, value in kept.details.items() if key != "held"}
    groups = {
        "posterior": _chains(draws, 2 if len(draws) >= 4 else 1),
        "prior": _chains(kept.tables["prior"], 1),
    }
    data = arviz.from_dict(**groups) if arviz.__version__[:2] == "0." else arviz.from_dict(groups)
    data["posterior"].attrs.update(inference_library="nroy", **numbers)
    if path is not None:
        with TemporaryDirectory() as folder, writing_answer(path) as file:
            data.to_netcdf(str(draft := Path(folder, "posterior.nc")))
            file.write(draft.read_bytes())
    return data


def _chains(draws: pd.DataFrame, chains: int) -> dict[str, Array]:
    length = len(draws) // chains
    return {
        _variable(str(name)): np.array(column.tolist()[: chains * length]).reshape(length, chains).T
        for name, column in draws.items()
    }


def _variable(name: str) -> str:
    """NetCDF takes a slash for a path, and ArviZ keeps two names for its dimensions."""
    return f"{name}_" if name in ("chain", "draw") else name.replace("/", "\N{DIVISION SLASH}")

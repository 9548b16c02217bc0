"""nroy ("not ruled out yet"): Bayes linear emulation and history matching for slow simulators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nroy.emulators.estimator import Emulator
    from nroy.emulators.prediction import Prediction
    from nroy.emulators.protocol import GroupEmulator
    from nroy.errors import InputError, NroyError, StateError
    from nroy.study import Study, match
    from nroy.study.amalgamate import amalgamate
    from nroy.study.exported.loading import load
    from nroy.study.exported.model import Model

__all__ = [
    "Emulator",
    "GroupEmulator",
    "InputError",
    "Model",
    "NroyError",
    "Prediction",
    "StateError",
    "Study",
    "amalgamate",
    "load",
    "match",
]

_HOMES = {
    "Emulator": "emulators.estimator",
    "GroupEmulator": "emulators.protocol",
    "Model": "study.exported.model",
    "Prediction": "emulators.prediction",
    "Study": "study",
    "amalgamate": "study.amalgamate",
    "load": "study.exported.loading",
    "match": "study",
}


def __getattr__(name: str) -> Any:
    """Load each public name on first use, so that the command starts quickly."""
    if name == "__version__":
        return import_module("importlib.metadata").version("nroy")
    if name not in __all__:
        raise AttributeError(f"module 'nroy' has no attribute {name!r}")
    return getattr(import_module(f"nroy.{_HOMES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return __all__

"""Reading and writing what has been fitted: a wave's region, or an emulator in the cache."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from nroy.errors import InputError, NroyError, StateError
from nroy.interface import command
from nroy.matching.region import Region
from nroy.matching.wave import Wave
from nroy.problem.statement import Problem
from nroy.records import pack, unpack
from nroy.sampling.splitting import RegionSample
from nroy.study.storage import format_1
from nroy.study.storage.format_2 import (
    Kinds,
    read_region,
    region_record,
)
from nroy.study.storage.stores import Store
from nroy.study.storage.waves import read_summary

_Fit = TypeVar("_Fit")
_RECORD, _ARRAYS = "record.json", "arrays.npz"


def wave_files(wave: Wave) -> dict[str, bytes]:
    return _files(region_record(wave.region, wave.found))


def _files(record: Any) -> dict[str, bytes]:
    return dict(zip((_RECORD, _ARRAYS), pack(record), strict=True))


def load_wave(
    store: Store, names: Sequence[str], problem: Problem, kinds: Kinds
) -> tuple[Region, RegionSample]:
    """The last of the waves with these names."""
    with _reporting_damage(store, place := f"waves/{names[-1]}"):
        if store.read(f"{place}/{format_1.STRUCTURE}") is None:
            return read_region(_record(store, place), problem, kinds)
        waves = [_record(store, f"waves/{name}", format_1.STRUCTURE) for name in names]
        set_aside = [read_summary(store, name).set_aside for name in names]
        return read_region(format_1.as_format_2(waves, set_aside), problem, kinds)


def cached_fit(
    store: Store,
    loaded: dict[str, Any],
    key: str,
    fit: Callable[[], _Fit],
    to_record: Callable[[_Fit], Any],
    from_record: Callable[[Any], _Fit],
) -> _Fit:
    """From those already `loaded`, or else from cache/, or else fitted now and kept in both."""
    if (place := f"cache/{key}") not in loaded:
        with suppress(InputError), _reporting_damage(store, place):  # absent, or damaged
            loaded[place] = from_record(_record(store, place))
    if place not in loaded:
        loaded[place] = fit()
        with suppress(StateError):  # a read-only study, or another command stored the same fit
            _keep(store, place, _files(to_record(loaded[place])))
    found: _Fit = loaded[place]
    return found


def _keep(store: Store, place: str, files: dict[str, bytes]) -> None:
    """A damaged entry is mended file by file, since no folder is ever replaced."""
    if not store.names(place):
        store.write(place, files)
        return
    for name, content in files.items():
        store.write(f"{place}/{name}", content)


def _record(store: Store, place: str, structure: str = _RECORD) -> Any:
    # The readers of zip and .npy files answer a changed byte with errors of almost any kind.
    with _reporting_damage(store, f"{place}/{_ARRAYS}, or {structure} beside it,", (Exception,)):
        return unpack(*(store.read(f"{place}/{name}") or b"" for name in (structure, _ARRAYS)))


@contextmanager
def _reporting_damage(
    store: Store,
    place: str,
    signs: tuple[type[Exception], ...] = (ValueError, LookupError, TypeError),
) -> Iterator[None]:
    try:
        yield
    except NroyError:
        raise
    except signs as error:
        raise InputError(
            f"{store.place(place)} is damaged ({error!s:.200}). Restore it from a backup, "
            f"or drop that wave with {command('undo')}. The runs are not affected."
        ) from None

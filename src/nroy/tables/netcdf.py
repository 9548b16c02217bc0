"""NetCDF files, through xarray, which the extra `fields` installs."""

import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from nroy.errors import InputError
from nroy.tables.writing import writing_answer

SUFFIXES = (".nc", ".nc4", ".netcdf", ".cdf", ".h5", ".hdf5")
_SIGNATURES = (b"CDF", b"\x89HDF")
_MOST_BYTES = 8 * 2**30


def import_xarray() -> Any:
    try:
        with warnings.catch_warnings():  # netCDF4 may be built against another NumPy
            warnings.filterwarnings("ignore", "numpy.ndarray size changed")
            import netCDF4  # noqa: F401
            import xarray
    except ImportError:
        raise InputError(
            "Fields and NetCDF files need xarray and netCDF4. Install nroy with the extra `fields`."
        ) from None
    return xarray


def is_dataset(source: object) -> bool:
    """Whether it is one of xarray's objects, or is named as a NetCDF file."""
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in SUFFIXES
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(source, xarray.Dataset | xarray.DataArray)


def read_dataset(source: Any, place: str) -> Any:
    """From a path, the bytes of a file, or one of xarray's objects. Fill values become NaN."""
    xarray = import_xarray()
    if isinstance(source, xarray.DataArray):
        return source.to_dataset(name=source.name or "values")
    if isinstance(source, xarray.Dataset):
        return source
    try:
        if isinstance(source, bytes):
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "field.nc")).write_bytes(source)
                return _opened(xarray, path, place)
        return _opened(xarray, Path(source).expanduser().absolute(), place)
    except InputError:
        raise
    except Exception as error:  # A damaged file brings errors of almost any kind.
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{place} cannot be read: {cause!s:.200}. Check the file.") from None


def _opened(xarray: Any, path: Path, place: str) -> Any:
    with path.open("rb") as file:
        if not file.read(4).startswith(_SIGNATURES):
            raise InputError(f"{place} is not a NetCDF file. Write it with xarray's to_netcdf.")
    options = {"engine": "netcdf4", "decode_times": False, "decode_timedelta": False}
    with xarray.open_dataset(path, **options) as dataset:
        if dataset.nbytes > _MOST_BYTES:
            raise InputError(
                f"{place} holds more than {_MOST_BYTES >> 30} GB. Keep only the variables that "
                "the study uses, or split it by runs."
            )
        return dataset.load()


def as_netcdf(dataset: Any) -> bytes:
    import_xarray()
    with tempfile.TemporaryDirectory() as folder:
        dataset.to_netcdf(path := Path(folder, "field.nc"), engine="netcdf4")
        return path.read_bytes()


def write_dataset(dataset: Any, path: Path) -> None:
    """The file is replaced whole or not at all."""
    with writing_answer(path) as file:
        try:
            file.write(as_netcdf(dataset))
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path}: NetCDF cannot hold this: {error}. Correct it.") from None

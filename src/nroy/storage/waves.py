"""The waves' folders, and the one file that says which of them stand.

A wave's folder never changes. Undoing or redoing waves replaces that one file, so it is atomic,
and the folders that it no longer lists are the archive.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from nroy.errors import InputError
from nroy.storage.folder import Folder, OvertakenError, as_json

_STANDING = "waves/standing.json"


@dataclass(frozen=True)
class Summary:
    """What a wave found, and what it rests on. `status` reads nothing else of it."""

    number: int
    volume: float
    volume_se: float
    verdict: str
    level: str
    cutoffs: dict[str, float]
    runs: dict[str, int]  # that it learned from, by level
    cost: float | None  # of the study at the time
    refocused: bool  # whether it had no runs that the wave before it lacked
    observations: list[str]
    set_aside: dict[str, str]  # by output, the reason
    notes: list[str]
    cuts: dict[str, float]  # by observation, the share of the wave's domain that it ruled out
    budget: dict[str, dict[str, float]]  # by observation, the variance from each source
    removable: dict[str, float]  # by observation, what runs could remove over the rest
    conflict: dict[str, Any] | None  # why the region is empty
    simulated: dict[str, float]  # each output's mean over the wave's domain
    options: dict[str, list[str] | None]  # the rules and outputs that it was told to use
    ranges: dict[str, list[float]]  # of the continuous inputs, as first declared for its runs
    event: int  # the last that it saw
    run_ids: list[str]
    emulated: list[str]
    fingerprints: dict[str, str]
    versions: dict[str, str]


def standing(folder: Folder) -> list[str]:
    """The folders of the waves that stand, in order."""
    return list(folder.read_json(_STANDING) or [])


def read_summary(folder: Folder, name: str) -> Summary:
    summary = folder.read_json(f"waves/{name}/summary.json")
    if summary is None:
        raise InputError(
            f"{folder.path / 'waves' / name} is missing. Restore it, or undo that wave."
        )
    try:
        return Summary(**summary)
    except TypeError as error:
        raise folder.damaged(f"waves/{name}/summary.json", error) from None


def replace_waves(
    folder: Folder,
    expected: Sequence[str],
    kept: int,
    new: Sequence[tuple[Summary, Mapping[str, bytes]]] = (),
) -> None:
    """Keep the first `kept` waves and add `new`, if those that stand are still `expected`."""
    with folder.locked():
        if standing(folder) != list(expected):
            raise OvertakenError(
                f"{folder.path}: another command changed the waves meanwhile, so this one stored "
                "nothing. See `nroy status`, and repeat it if it is still wanted."
            )
        names = list(expected[:kept])
        for summary, files in new:
            attempt = 1
            while (folder.path / "waves" / f"{summary.number:03d}-{attempt}").exists():
                attempt += 1
            names.append(f"{summary.number:03d}-{attempt}")
            folder.write(f"waves/{names[-1]}", {**files, "summary.json": as_json(asdict(summary))})
        folder.write(_STANDING, as_json(names))

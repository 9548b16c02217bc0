"""Which studies' code this user has agreed to run.

The record lies in the user's own state folder. It knows a study by its path and by the very file
that holds its first event, so it fits neither a copy nor another study that takes the same place.
"""

import os
from hashlib import sha256
from pathlib import Path


def _record(study: Path) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser())
    return state / "nroy" / "trusted" / sha256(os.fsencode(study.resolve())).hexdigest()[:32]


def _identity(study: Path) -> bytes:
    first = study / "events" / "000001.json"
    status = (first if first.exists() else study).lstat()
    return b"%s\n%d %d\n" % (os.fsencode(study.resolve()), status.st_ino, status.st_mtime_ns)


def is_trusted(study: Path) -> bool:
    try:
        return _record(study).read_bytes() == _identity(study)
    except (OSError, RuntimeError):  # the second is for a user with no home folder
        return False


def record_trust(study: Path) -> None:
    if not is_trusted(study):
        _record(study).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _record(study).write_bytes(_identity(study))

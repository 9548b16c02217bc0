"""The process in which a Python simulator runs. It answers each line of JSON with another."""

import faulthandler
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from nroy.errors import InputError
from nroy.runners.arguments import adapted
from nroy.runners.folders import RunFolder
from nroy.runners.functions import file_hash, load_with_module, unpickled
from nroy.runners.outputs import as_plain
from nroy.runners.processes import without_forks


def main() -> None:
    """Keep the pipes for ourselves, out of reach of whatever the simulator reads or prints."""
    with os.fdopen(os.dup(0)) as requests, os.fdopen(os.dup(1), "w") as replies:
        with Path(os.devnull).open("r+b") as nowhere:
            os.dup2(nowhere.fileno(), 0)
            os.dup2(nowhere.fileno(), 1)
        sys.stdout = sys.stderr  # It is line-buffered, so a crash loses nothing from the log.
        faulthandler.enable()
        for reply in _answers(map(json.loads, requests)):
            print(json.dumps(reply), file=replies, flush=True)


def _answers(requests: Iterator[Any]) -> Iterator[dict[str, object]]:
    reference, search_path, pickled = next(requests)
    sys.path += [entry for entry in search_path if entry not in sys.path]
    try:
        function, module = (
            (unpickled(pickled), None) if pickled else load_with_module(reference, Path.cwd())
        )
        function = adapted(function)
    except InputError as error:
        yield {"error": str(error)}
        return
    yield {"hash": file_hash(Path(getattr(module, "__file__", None) or os.devnull))}
    for folder, arrays, *arguments in requests:
        yield {"folder": folder, **_call(function, RunFolder(Path(folder)), arguments, arrays)}


def _call(
    function: Callable[..., Any], folder: RunFolder, arguments: list[Any], arrays: list[str]
) -> dict[str, object]:
    os.chdir(folder.path)
    with folder.log.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    try:
        with without_forks():
            return {"returned": as_plain(function(*arguments), arrays)}
    except (Exception, SystemExit) as error:
        with suppress(OSError):
            traceback.print_exc()
        return {"error": f"raised {type(error).__name__}: {str(error)[:500]}"}
    finally:
        with suppress(OSError):
            sys.stderr.flush()


if __name__ == "__main__":
    main()

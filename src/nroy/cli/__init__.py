"""The nroy command: it parses, calls Study, and prints."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from nroy.cli.app import app
from nroy.errors import NroyError
from nroy.interface import shell

_BRIEF = {"add", "check", "predict", "runs", "status"}  # which leave little garbage
_INTERRUPTED = 130  # Typer's exit status after Ctrl-C

# Each registers its commands, in the order in which --help lists them.
_MODULES = (
    "starting",
    "surveys",
    "runs",
    "waves",
    "points",
    "inference",
    "experiments",
    "reporting",
)
for _module in _MODULES:
    import_module(f"nroy.cli.{_module}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit. By default it is the one on the command line."""
    if arguments is None:
        _spare_the_collector()
    try:
        with shell():
            app(arguments, prog_name="nroy")
    except NroyError as error:
        _exit(str(error), error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _exit(f"{place}{error.strerror or error}. Put that right, and try again.", 1)
    except MemoryError:
        _exit("There is not enough memory. Ask for less at once, or use fewer --jobs.", 1)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            _exit("Stopped. What had finished is kept; repeat the command to go on.", _INTERRUPTED)
        raise


def _spare_the_collector() -> None:
    """Searching imported modules for garbage, also at exit, takes a fifth of a short command."""
    atexit.register(gc.freeze)
    if _BRIEF.intersection(sys.argv[1:2]):
        gc.disable()


def _exit(message: str, code: int) -> NoReturn:
    print(f"nroy: {message}", file=sys.stderr)
    sys.exit(code)

"""The nroy command: it parses, calls Study, and prints."""

import sys
from importlib import import_module

from nroy.cli.app import app
from nroy.errors import NroyError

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


def main() -> None:
    try:
        app(prog_name="nroy")
    except NroyError as error:
        print(f"nroy: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(
            f"nroy: {place}{error.strerror or error}. Put that right, and try again.",
            file=sys.stderr,
        )
        sys.exit(1)

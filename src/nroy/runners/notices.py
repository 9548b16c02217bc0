"""What the user should know of a batch that goes on all the same."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nroy.runners.jobs import Result

_listener: ContextVar[Callable[[str], None]] = ContextVar(
    "listener", default=logging.getLogger("nroy").warning
)


def notify(message: str) -> None:
    _listener.get()(message)


@contextmanager
def notices_to(say: Callable[[str], None]) -> Iterator[None]:
    """Within this, notices go to `say`. Otherwise they are logged as warnings."""
    token = _listener.set(say)
    try:
        yield
    finally:
        _listener.reset(token)


class UnusableOutputs:
    """Tells of a batch's first run that had an unusable output. Provenance holds them all."""

    def __init__(self) -> None:
        self._told = False

    def noted(self, result: Result) -> Result:
        if (unusable := result.provenance.get("unusable")) and not self._told:
            self._told = True
            notify(
                f"Run {result.run}: the simulator gave {unusable}. That is stored as missing, and "
                "the other outputs are kept. Have it give one number for each output."
            )
        return result

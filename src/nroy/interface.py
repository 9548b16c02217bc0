"""Commands and arguments, spelled as the interface in use spells them: Python's, or the shell's."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_in_shell = ContextVar("in_shell", default=False)
_SHORT = {"n": "-n", "path": "-o"}
_CALLS = {"init": "Study.create", "amalgamate": "nroy.amalgamate"}


@contextmanager
def shell() -> Iterator[None]:
    """Within this, messages name commands and flags."""
    token = _in_shell.set(True)
    try:
        yield
    finally:
        _in_shell.reset(token)


def option(name: str, value: object = None) -> str:
    """`--budget 3`, or `budget=3`. A switch has the value True."""
    if not _in_shell.get():
        return name if value is None else f"{name}={value!r}".replace("'", '"')
    flag = _SHORT.get(name, f"--{name.replace('_', '-')}")
    return flag if value is None or value is True else f"{flag} {value}"


def command(name: str, **options: object) -> str:
    """`nroy undo --to 1`, or `study.undo(to=1)`, in backticks."""
    given = [option(key, value) for key, value in options.items()]
    if _in_shell.get():
        return f"`{' '.join(['nroy', name, *given])}`"
    return f"`{_CALLS.get(name, f'study.{name}')}({', '.join(given)})`"

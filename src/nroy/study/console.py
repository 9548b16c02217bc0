"""Messages and progress, on standard error."""

import sys
import time
from typing import Any


class Console:
    """A progress bar on a terminal or in a notebook, and a plain line now and then in a log."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self._bar: Any = None
        self._task = ""
        self._shown = time.monotonic()

    def say(self, message: str) -> None:
        if not self.quiet:
            self.close()
            print(message, file=sys.stderr, flush=True)

    def progress(self, task: str, done: int, total: int) -> None:
        if self.quiet:
            return
        if done >= total or task != self._task:
            self.close()
        if task != self._task:
            self._task, self._shown = task, time.monotonic()
        if done >= total:
            return
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            self._draw(task, done, total)
        elif time.monotonic() - self._shown > 5:
            self._shown = time.monotonic()
            print(f"{task}: {done / total:.0%}", file=sys.stderr, flush=True)

    def _draw(self, task: str, done: int, total: int) -> None:
        from rich import console, progress

        if self._bar is None:
            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(task)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, total=total)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

"""Polls that slow down, so that weeks of waiting cost a shared machine next to nothing."""

import time


class Backoff:
    """The pause between polls is a fifth of the time waited so far, within the given seconds."""

    def __init__(self, shortest: float, longest: float) -> None:
        self._shortest, self._longest = shortest, longest
        self._began = self._next = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def pause(self, at_least: float = 0) -> None:
        """Call it after each poll."""
        now = time.monotonic()
        seconds = max((now - self._began) / 5, self._shortest, at_least)
        self._next = now + min(seconds, self._longest)

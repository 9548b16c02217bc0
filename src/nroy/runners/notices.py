"""What the user should know of a batch that goes on all the same."""

import logging

from nroy.runners.jobs import Result

notify = logging.getLogger("nroy").warning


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

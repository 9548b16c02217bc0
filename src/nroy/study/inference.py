"""The verbs that give posteriors, forecasts and sensitivities.

`set` maps an input to the value at which it is held. A control may have a list of values.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from nroy.study.folder import StudyFolder


class InferenceVerbs(StudyFolder):
    def tune(
        self, set: Mapping[str, Any] | None = None, outputs: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The least-squares input and its prediction, above any stored posterior's quantiles."""
        from nroy.workflows.tune import tune

        with self.workspace() as workspace:
            return tune(workspace, set, outputs)

    def calibrate(
        self,
        n: int = 2000,
        set: Mapping[str, Any] | None = None,
        perfect: bool = False,
        effort: float = 1.0,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Store and return `n` posterior draws. `attrs` has the evidence and the diagnostics."""
        from nroy.workflows.calibrate import calibrate

        with self.workspace() as workspace:
            return calibrate(workspace, n, set, perfect, effort, seed)

    def to_arviz(self, path: str | PathLike[str] | None = None) -> Any:
        """The stored posterior as ArviZ's InferenceData, also written to any NetCDF `path`."""
        from nroy.workflows.exporting import to_arviz

        with self.workspace() as workspace:
            return to_arviz(workspace, None if path is None else Path(path))

    def forecast(
        self,
        set: Mapping[str, Any] | None = None,
        outputs: str | Sequence[str] | None = None,
        prior: bool = False,
        perfect: bool = False,
        draws: int | None = None,
    ) -> pd.DataFrame:
        """The real system: a summary by output, or so many joint `draws`.

        `prior` leaves out the observations, and `perfect` the discrepancy.
        """
        from nroy.workflows.forecast import forecast

        with self.workspace() as workspace:
            return forecast(workspace, set, outputs, prior, perfect, draws)

    def sensitivity(
        self,
        table: str = "indices",
        set: Mapping[str, Any] | None = None,
        outputs: str | Sequence[str] | None = None,
        vary_controls: bool = False,
    ) -> pd.DataFrame:
        """Sobol' "indices", main "effects", "interactions", or the observations' "constraints"."""
        from nroy.workflows.sensitivity import sensitivity

        with self.workspace() as workspace:
            return sensitivity(workspace, table, set, outputs, vary_controls)

"""The verbs that give posteriors, forecasts and sensitivities."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from nroy.arrays import Array
from nroy.study.api.opening import StudyBase
from nroy.study.arguments import optional_path
from nroy.tables import TableSource


class InferenceVerbs(StudyBase):
    def tune(
        self, set: Mapping[str, Any] | None = None, outputs: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The least-squares input and its prediction, above any stored posterior's quantiles.

        Parameters
        ----------
        set : dict, optional
            By input, the value at which it is held. A control may have a list of values.
        outputs : str or list of str, optional
            Names or patterns. By default all.
        """
        from nroy.study.verbs.analyses import tune

        with self.workspace() as workspace:
            return tune(workspace, set, outputs)

    def calibrate(
        self,
        n: int = 2000,
        set: Mapping[str, Any] | None = None,
        perfect: bool = False,
        effort: float = 1.0,
        seed: int | None = None,
        discrepancy: bool = False,
    ) -> pd.DataFrame:
        """Store and return posterior draws. `attrs` has the evidence and the diagnostics.

        Parameters
        ----------
        n : int
            How many draws.
        set : dict, optional
            By input, the value at which it is taken as known.
        perfect : bool
            Whether to ignore the discrepancy. Such a posterior is not stored.
        effort : float
            A factor on the sampler's work, for a posterior that does not converge.
        seed : int, optional
            For another draw.
        discrepancy : bool
            Whether to add a column for each vertical or horizontal shift, under its name.
        """
        from nroy.study.verbs.calibrate import calibrate

        with self.workspace() as workspace:
            return calibrate(workspace, n, set, perfect, effort, seed, discrepancy)

    def to_arviz(self, path: str | PathLike[str] | None = None) -> Any:
        """The stored posterior, as ArviZ's InferenceData.

        Parameters
        ----------
        path : path, optional
            A NetCDF file to write it to as well.
        """
        from nroy.study.verbs.to_arviz import to_arviz

        with self.workspace() as workspace:
            return to_arviz(workspace, optional_path(path))

    def export(self, path: str | PathLike[str]) -> Path:
        """Write the emulators, likelihood, prior and region as one file, for `nroy.load`.

        Parameters
        ----------
        path : path
            The file, such as "model.npz". Only an earlier model is replaced.
        """
        from nroy.study.verbs.export import export

        with self.workspace() as workspace:
            return export(workspace, Path(path).expanduser())

    def forecast(
        self,
        set: Mapping[str, Any] | None = None,
        outputs: str | Sequence[str] | None = None,
        prior: bool = False,
        perfect: bool = False,
        draws: int | None = None,
        x: Mapping[str, Any] | Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """The real system, as a summary for each output or as joint draws.

        Parameters
        ----------
        set : dict, optional
            By input, the value at which it is held. A control may have a list of values.
        outputs : str or list of str, optional
            Names or patterns. By default all.
        prior : bool
            Whether to leave out the observations.
        perfect : bool
            Whether to leave out the discrepancy.
        draws : int, optional
            So many joint draws, in place of the summary.
        x : list or dict, optional
            In place of `outputs`: where to forecast every curve, or such a list by curve.
        """
        from nroy.study.verbs.forecast import forecast

        with self.workspace() as workspace:
            return forecast(workspace, set, outputs, prior, perfect, draws, x)

    def predict_fields(self, points: TableSource | Array, level: str | None = None) -> Any:
        """An xarray Dataset of each field's mean, and of the sd of one new run.

        They are `<field>_mean` and `<field>_sd`, with the points as the first dimension.

        Parameters
        ----------
        points : table, dict or array
            As for `predict`.
        level : str, optional
            By default the matched one.
        """
        from nroy.study.verbs.fields import predict_fields

        with self.workspace() as workspace:
            return predict_fields(workspace, points, level)

    def forecast_fields(
        self, set: Mapping[str, Any] | None = None, prior: bool = False, perfect: bool = False
    ) -> Any:
        """An xarray Dataset of the real system's fields, as `<field>_mean` and `<field>_sd`.

        Parameters
        ----------
        set : dict, optional
            By input, the value at which it is held.
        prior, perfect : bool
            As for `forecast`.
        """
        from nroy.study.verbs.fields import forecast_fields

        with self.workspace() as workspace:
            return forecast_fields(workspace, set, prior, perfect)

    def sensitivity(
        self,
        table: str = "indices",
        set: Mapping[str, Any] | None = None,
        outputs: str | Sequence[str] | None = None,
        vary_controls: bool = False,
        groups: Mapping[str, str | Sequence[str]] | None = None,
    ) -> pd.DataFrame:
        """Each input's share of each output's variance, under the priors.

        Parameters
        ----------
        table : {"indices", "effects", "interactions", "constraints"}
            Sobol' indices, main effects, pairs of inputs, or what the observations constrained.
        set : dict, optional
            By input, the value at which it is held.
        outputs : str or list of str, optional
            Names or patterns. By default all.
        vary_controls : bool
            Whether the controls vary too. By default they are as observed.
        groups : dict, optional
            By a name for the group, its inputs' names or patterns. Each gets indices of its own.
        """
        from nroy.study.verbs.analyses import sensitivity

        with self.workspace() as workspace:
            return sensitivity(workspace, table, set, outputs, vary_controls, groups)

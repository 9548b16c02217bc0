"""The verb that chooses the next measurement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from nroy.study.api.opening import StudyBase, handle_of
from nroy.study.arguments import as_names
from nroy.study.workspace import Workspace
from nroy.tables import TableSource


class ExperimentVerbs(StudyBase):
    def experiments(
        self,
        candidates: TableSource,
        choose: int | None = None,
        *,
        budget: float | None = None,
        against: StudyBase | str | PathLike[str] | None = None,
        narrow: str | Sequence[str] = (),
        utility: Callable[[pd.DataFrame], float] | None = None,
        outputs: str | Sequence[str] = (),
        set: Mapping[str, Any] | None = None,
        robust: bool = False,
        vary: float = 2.0,
        quantile: float = 0.1,
        points: int = 4000,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Rank the measurements that could be made next, or choose the best set of them.

        They are judged by the share of the region that they would rule out, unless `against`,
        `narrow` or `utility` is given.

        Parameters
        ----------
        candidates : table or path
            A row for each measurement, with its `output` and `sd`.
        choose : int, optional
            The size of the set to choose.
        budget : float, optional
            The most that the set may cost.
        against : Study or path, optional
            A rival model, to tell apart from this one.
        narrow : str or list of str
            Inputs or outputs whose sd should fall.
        utility : callable, optional
            A function of the table of surviving points, which is to be maximised.
        outputs : str or list of str
            The outputs that the utility's table has, beside the inputs.
        set : dict, optional
            The controls at which those outputs are wanted.
        robust : bool
            Whether to try other sds and other samples too.
        vary : float
            The factor by which those sds are larger and smaller.
        quantile : float
            The chance at which the pessimistic figures are given.
        points : int
            The size of the sample of the region.
        seed : int, optional
            For another sample.
        """
        from nroy.design.experiments.question import Question
        from nroy.study.verbs.experiments import experiments

        question = Question(
            choose=choose,
            budget=budget,
            narrow=as_names(narrow),
            utility=utility,
            outputs=as_names(outputs),
            controls=set or {},
            robust=robust,
            vary=vary,
            quantile=quantile,
            points=points,
            seed=seed,
        )
        with self.workspace() as workspace:
            rival = None
            if against is not None:
                handle = replace(
                    handle_of(against), console=workspace.console, jobs=self._handle.jobs
                )
                rival = workspace.enter_context(Workspace(handle))
            return experiments(workspace, candidates, question, rival)

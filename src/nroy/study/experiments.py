"""The verb that chooses the next measurement."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from nroy.study.folder import StudyFolder
from nroy.tables import TableSource


class ExperimentVerbs(StudyFolder):
    def experiments(
        self,
        candidates: TableSource,
        choose: int | None = None,
        *,
        budget: float | None = None,
        against: StudyFolder | str | PathLike[str] | None = None,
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
        """Rank measurements that could be made, or give the best set of `choose` or in a `budget`.

        They are judged by the share of the region that they would rule out, unless one of these
        is given: `against`, a rival study to tell apart from this one; `narrow`, inputs or outputs
        whose sd should fall; or `utility`, a function of the table of surviving points, which has
        a column for each input and each of `outputs`. `set` gives those outputs' controls.

        `robust` also tries sds that are `vary` times larger and smaller, and other samples.
        """
        from nroy.workflows.experiments.question import Question
        from nroy.workflows.experiments.verb import experiments

        question = Question(
            choose=choose,
            budget=budget,
            narrow=[narrow] if isinstance(narrow, str) else list(narrow),
            utility=utility,
            outputs=[outputs] if isinstance(outputs, str) else list(outputs),
            controls=set or {},
            robust=robust,
            vary=vary,
            quantile=quantile,
            points=points,
            seed=seed,
        )
        rival = against.path if isinstance(against, StudyFolder) else against
        with self.workspace() as workspace:
            return experiments(
                workspace, candidates, question, None if rival is None else Path(rival)
            )

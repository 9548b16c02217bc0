"""A study: what is stated, the runs and the waves, kept in a folder or in memory."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from nroy.errors import NroyError
from nroy.study.api.experiments import ExperimentVerbs
from nroy.study.api.inference import InferenceVerbs
from nroy.study.api.matching import MatchingVerbs
from nroy.study.api.opening import GivenSimulator
from nroy.study.api.reporting import ReportingVerbs
from nroy.tables import TableSource


class Study(MatchingVerbs, InferenceVerbs, ExperimentVerbs, ReportingVerbs):
    """A history match, with a method for each command. Make one with `create` or `open`.

    Every call on a study in a folder looks at that folder afresh, so edits take effect at once.
    """


def match(
    simulator: GivenSimulator,
    inputs: TableSource | Mapping[str, Any],
    observations: TableSource | Mapping[str, Any],
    budget: float,
    *,
    waves: int | None = None,
    path: str | PathLike[str] | None = None,
    **keys: Any,
) -> Study:
    """Find every input at which a simulator could match the observations.

    Ctrl-C returns the study as far as it got. An error of nroy's has the study as its `study`.

    Parameters
    ----------
    simulator, inputs, observations
        As for `Study.create`.
    budget : float
        The most to spend. With one level, it is a number of runs.
    waves : int, optional
        The most waves to make.
    path : path, optional
        A folder in which each run is kept as it finishes. The same call then carries on from where
        it stopped. By default nothing is written.
    **keys
        Any other keyword of `Study.create`.
    """
    study = Study.create(path, inputs, observations=observations, simulator=simulator, **keys)
    try:
        if study.status().stale:
            study.redo()
        study.match(budget, waves=waves)
    except KeyboardInterrupt:
        study.workspace().console.say("Stopped. The runs are kept, and `study.match()` carries on.")
    except NroyError as error:
        error.study = study
        raise
    return study

"""The verbs that make runs, cut the region and ask about it."""

from collections.abc import Sequence

import pandas as pd

from nroy.arrays import Array
from nroy.study.folder import StudyFolder
from nroy.tables import TableSource
from nroy.workflows.display import Status, WaveResult


class MatchingVerbs(StudyFolder):
    def design(
        self,
        n: int | None = None,
        level: str | None = None,
        budget: float | None = None,
        acceptable: bool = False,
        screening: bool = False,
    ) -> pd.DataFrame:
        """Propose runs in the region and record them as pending: `n` at a level, or a `budget`."""
        from nroy.workflows.design import design

        with self.workspace() as workspace:
            return design(workspace, n, level, budget, acceptable, screening)

    def run(self, detach: bool = False) -> int:
        """Run the simulator on what is pending. Returns how many runs are still pending."""
        from nroy.workflows.run import run

        with self.workspace() as workspace:
            return run(workspace, detach)

    def add(self, runs: TableSource, *more: TableSource) -> list[str]:
        """Store runs made elsewhere. Returns the id of each row's run."""
        from nroy.workflows.add import add

        with self.workspace() as workspace:
            return add(workspace, [runs, *more])

    def withdraw(self, runs: str | Sequence[str], restore: bool = False) -> None:
        """Set aside faulty runs or cancel pending ones, or `restore` them."""
        from nroy.workflows.runs import withdraw

        with self.workspace() as workspace:
            withdraw(workspace, [runs] if isinstance(runs, str) else list(runs), restore)

    def runs(self, details: bool = False) -> pd.DataFrame:
        """The stored runs. `details` adds seeds, errors, provenance and undeclared columns."""
        from nroy.workflows.runs import list_runs

        with self.workspace() as workspace:
            return list_runs(workspace, details)

    def wave(
        self, outputs: Sequence[str] | None = None, rules: Sequence[str] | None = None
    ) -> WaveResult:
        """Fit, check and cut: with all outputs and the rules of [matching], unless given."""
        from nroy.workflows.wave import wave

        with self.workspace() as workspace:
            return WaveResult.of(
                wave(workspace, outputs, [rules] if isinstance(rules, str) else rules)
            )

    def match(self, budget: float, detach: bool = False) -> Status:
        """Design, run and wave until a verdict. `budget` caps the study's total cost."""
        from nroy.workflows.match import match

        with self.workspace() as workspace:
            match(workspace, budget, detach)
        return self.status()

    def undo(self, to: int | None = None) -> None:
        """Withdraw the last wave, or all after wave `to`. The runs stay."""
        from nroy.workflows.wave import undo

        with self.workspace() as workspace:
            undo(workspace, to)

    def redo(self) -> list[WaveResult]:
        """Refit from the first stale wave, with the stored runs and today's settings."""
        from nroy.workflows.wave import redo

        with self.workspace() as workspace:
            return [WaveResult.of(summary) for summary in redo(workspace)]

    def status(self) -> Status:
        """Where the study stands: a dict like `nroy status --json`, which prints as a table."""
        from nroy.workflows.status import status

        with self.workspace() as workspace:
            return Status(status(workspace))

    def predict(self, points: TableSource | Array, level: str | None = None) -> pd.DataFrame:
        """The points, with each output's mean and the sd of one new run at `level`."""
        from nroy.workflows.points import predict

        with self.workspace() as workspace:
            return predict(workspace, points, level)

    def check(
        self,
        points: TableSource | Array,
        level: str | None = None,
        each: bool = False,
        emulator_variance: bool = True,
    ) -> pd.DataFrame:
        """The points, with their implausibility and verdict. `each` adds every observation's."""
        from nroy.workflows.points import check

        with self.workspace() as workspace:
            return check(workspace, points, level, each, emulator_variance)

    def sample(self, n: int, seed: int | None = None) -> pd.DataFrame:
        """`n` distinct points, uniform over the region. Another `seed` gives other points."""
        from nroy.workflows.points import sample

        with self.workspace() as workspace:
            return sample(workspace, n, seed)

    def validate(self, runs: TableSource | None = None, suggest: bool = True) -> pd.DataFrame:
        """Diagnostics by output and level, by cross-validation or on held-out `runs`."""
        from nroy.workflows.validate import validate

        with self.workspace() as workspace:
            return validate(workspace, runs, suggest)

    @property
    def region(self) -> "StudyRegion":
        return StudyRegion(self)

    def __repr__(self) -> str:
        return f"Study {self.path}\n{self.status()!r}"

    def _repr_html_(self) -> str:
        return self.status()._repr_html_()


class StudyRegion:
    """The inputs that no wave has ruled out."""

    def __init__(self, study: MatchingVerbs) -> None:
        self._study = study
        self.sample = study.sample

    def contains(self, points: TableSource | Array) -> Array:
        """For a table, or an array of the inputs that are not controls, in declared order."""
        from nroy.workflows.points import contains

        with self._study.workspace() as workspace:
            return contains(workspace, points)

    @property
    def volume(self) -> float:
        """As a share of the input box, on its declared scales."""
        return self._measured("volume")

    @property
    def volume_se(self) -> float:
        return self._measured("volume_se")

    def _measured(self, key: str) -> float:
        self._study.workspace().require_fresh()
        return float(self._study.status()[key])

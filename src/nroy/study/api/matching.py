"""The verbs that make runs, cut the region and ask about it."""

from collections.abc import Sequence
from os import PathLike

import pandas as pd

from nroy.arrays import Array
from nroy.study.api.opening import StudyBase, handle_of
from nroy.study.arguments import as_names, optional_path
from nroy.study.display import Status, WaveResult
from nroy.study.remembering import remembering
from nroy.tables import TableSource


class MatchingVerbs(StudyBase):
    def design(
        self,
        n: int | None = None,
        level: str | None = None,
        budget: float | None = None,
        acceptable: bool = False,
        screening: bool = False,
        *,
        replicates: int = 1,
        write: str | PathLike[str] | None = None,
    ) -> pd.DataFrame:
        """Propose runs in the region, record them as pending, and return them.

        Give one of `n`, `budget` and `screening`.

        Parameters
        ----------
        n : int, optional
            How many runs.
        level : str, optional
            Their level. By default the cheapest.
        budget : float, optional
            Further spending, which nroy shares among the levels.
        acceptable : bool
            Whether to draw the `n` runs uniformly from the region, by default at the matched level.
        screening : bool
            A little over two runs per input, across the whole box, to see which inputs matter.
        replicates : int
            How many times each point is run, each with a seed of its own. `n` then counts points,
            and `budget` covers all the runs.
        write : path, optional
            A folder in which to fill in the template for each run. Given alone, it proposes
            nothing, and writes the files of the runs that are pending.
        """
        from nroy.study.verbs.design import design

        with self.workspace(changing=True) as workspace:
            folder = optional_path(write)
            return design(workspace, n, level, budget, acceptable, screening, folder, replicates)

    def run(self, detach: bool = False, keep_outdated: bool = False) -> int:
        """Run the simulator on what is pending, and return how many runs still are.

        Parameters
        ----------
        detach : bool
            Whether to submit the runs to Slurm, and return at once.
        keep_outdated : bool
            Whether the runs made before the simulator was changed still hold. Without it, such
            runs make this call refuse.
        """
        from nroy.study.verbs.run import run

        with self.workspace() as workspace:
            return run(workspace, detach, keep_outdated)

    def add(self, runs: TableSource, *more: TableSource) -> list[str]:
        """Store runs that were made elsewhere, and return the id of each row's run.

        Parameters
        ----------
        runs, *more : table or path
            A row for each run, with its inputs and outputs. A folder stands for the tables in it.
            If any table is refused, none is stored.
        """
        from nroy.study.importing.add import add

        with self.workspace() as workspace:
            return add(workspace, [runs, *more])

    def withdraw(
        self, runs: str | Sequence[str] = (), restore: bool = False, outdated: bool = False
    ) -> None:
        """Set aside faulty runs, or cancel pending ones.

        Parameters
        ----------
        runs : str or list of str
            Their ids.
        restore : bool
            Whether to take them back instead.
        outdated : bool
            Whether to set aside every run that was made before the simulator was changed.
        """
        from nroy.study.verbs.runs import withdraw

        with self.workspace() as workspace:
            withdraw(workspace, as_names(runs), restore, outdated)

    def runs(self, details: bool = False) -> pd.DataFrame:
        """The stored runs, with their level, state, inputs and outputs.

        Parameters
        ----------
        details : bool
            Whether to add seeds, errors, provenance and undeclared columns.
        """
        from nroy.study.verbs.runs import list_runs

        with self.workspace() as workspace:
            return list_runs(workspace, details)

    def wave(
        self, outputs: str | Sequence[str] | None = None, rules: str | Sequence[str] | None = None
    ) -> WaveResult:
        """Fit emulators, check them, and cut the region. Returns the wave as `status` gives it.

        Parameters
        ----------
        outputs : str or list of str, optional
            Names or patterns of the outputs to use. By default all.
        rules : str or list of str, optional
            In place of those under [matching], for this wave.
        """
        from nroy.study.verbs.wave import wave

        with self.workspace(changing=True) as workspace:
            return WaveResult.of(wave(workspace, as_names(outputs), as_names(rules)))

    def match(self, budget: float, detach: bool = False, waves: int | None = None) -> Status:
        """Repeat design, run and wave until there is a verdict, and return the status.

        Parameters
        ----------
        budget : float
            The cap on the study's total cost, with pending, failed and withdrawn runs.
        detach : bool
            Whether to submit the runs to Slurm, and return at once.
        waves : int, optional
            The most further waves to make. By default there are about ten, each a small batch.
        """
        from nroy.study.verbs.match import match

        with self.workspace() as workspace:
            match(workspace, budget, waves, detach)
        return self.status()

    def undo(self, to: int | None = None) -> None:
        """Withdraw the last wave. The runs stay.

        Parameters
        ----------
        to : int, optional
            Withdraw all the waves after this one instead.
        """
        from nroy.study.verbs.wave import undo

        with self.workspace() as workspace:
            undo(workspace, to)

    def redo(self) -> list[WaveResult]:
        """Refit from the first stale wave, with the stored runs and today's settings."""
        from nroy.study.verbs.wave import redo

        with self.workspace(changing=True) as workspace:
            return [WaveResult.of(summary) for summary in redo(workspace)]

    def status(self) -> Status:
        """Where the study stands: a dict like `nroy status --json`, which prints as a table."""
        from nroy.study.verbs.status import status

        with self.workspace() as workspace:
            return Status(status(workspace))

    def predict(self, points: TableSource | Array, level: str | None = None) -> pd.DataFrame:
        """The points, with each output's mean and the sd of one new run.

        Parameters
        ----------
        points : table, dict or array
            A table, a dict of columns or of one point, a list of dicts, or an array of the inputs
            that are not controls, in their declared order.
        level : str, optional
            By default the matched one.
        """
        from nroy.study.verbs.points import predict

        with remembering(self._handle) as workspace:
            return predict(workspace, points, level)

    def check(
        self,
        points: TableSource | Array,
        level: str | None = None,
        each: bool = False,
        emulator_variance: bool = True,
    ) -> pd.DataFrame:
        """The points, with their implausibility, and whether and why they are ruled out.

        Parameters
        ----------
        points : table, dict or array
            A table, a dict of columns or of one point, a list of dicts, or an array of the inputs
            that are not controls, in their declared order.
        level : str, optional
            Judge as if this level were matched.
        each : bool
            Whether to add every observation's own implausibility.
        emulator_variance : bool
            If false, judge as if the emulators' means were exact.
        """
        from nroy.study.verbs.points import check

        with remembering(self._handle) as workspace:
            return check(workspace, points, level, each, emulator_variance)

    def sample(self, n: int, seed: int | None = None) -> pd.DataFrame:
        """Distinct points, uniform over the region.

        Parameters
        ----------
        n : int
            How many.
        seed : int, optional
            For another draw. The same call otherwise gives the same points.
        """
        from nroy.study.verbs.points import sample

        with remembering(self._handle) as workspace:
            return sample(workspace, n, seed)

    def validate(self, runs: TableSource | None = None, suggest: bool = True) -> pd.DataFrame:
        """The emulators' diagnostics, with a row for each output and level.

        Parameters
        ----------
        runs : table or path, optional
            Held-out runs to score. By default the study's own are cross-validated.
        suggest : bool
            Whether to try the other transforms too.
        """
        from nroy.study.verbs.analyses import validate

        with self.workspace() as workspace:
            return validate(workspace, runs, suggest)

    @property
    def region(self) -> "StudyRegion":
        """The inputs that are not ruled out."""
        return StudyRegion(self)

    def __repr__(self) -> str:
        return f"Study {self.path or 'in memory'}\n{self.status()!r}"

    def _repr_html_(self) -> str:
        return self.status()._repr_html_()


class StudyRegion:
    """The inputs that no wave has ruled out."""

    def __init__(self, study: MatchingVerbs) -> None:
        self._study = study
        self.sample = study.sample

    def contains(self, points: TableSource | Array) -> Array:
        """Whether each point is in the region: false outside the declared ranges.

        Parameters
        ----------
        points : table, dict or array
            A table, a dict of columns or of one point, a list of dicts, or an array of the inputs
            that are not controls, in their declared order.
        """
        from nroy.study.verbs.points import contains

        with remembering(handle_of(self._study)) as workspace:
            return contains(workspace, points)

    @property
    def volume(self) -> float:
        """As a share of the space that the ranges and any constraints allow, on its scales."""
        return self._measured("volume")

    @property
    def volume_se(self) -> float:
        """The standard error of `volume`."""
        return self._measured("volume_se")

    def _measured(self, key: str) -> float:
        self._study.workspace().require_fresh()
        return float(self._study.status()[key])

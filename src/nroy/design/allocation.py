"""Choosing the levels, points and replicates that most reduce the emulators' variance.

The aim is the sum over observed outputs of log(rest + emulator variance), averaged over reference
points at the matched level. Half of it is the log volume that those observations leave, so runs go
to the observations whose emulators still hold the cut back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from nroy.arrays import Array
from nroy.design.lookahead import Lookahead
from nroy.design.spread import whitening
from nroy.emulators.protocol import GroupEmulator

REFERENCES = 128  # points that stand for the region


@dataclass(frozen=True, eq=False)
class Aim:
    """An output whose variance matters."""

    emulator: GroupEmulator
    output: str
    rest: float  # the variance that no run can remove, on its emulated scale
    fitted: bool = True  # or else it stands in for an output, and has seen no run


@dataclass(frozen=True, eq=False)
class Shortlist:
    """Rows of `unit`: the references first, then whatever may be run, and then what has been."""

    unit: Array
    candidates: Mapping[int, Array]  # by level
    success: Array  # the chance that a run succeeds, at each reference and candidate
    unseen: Mapping[int, Array]  # runs that the fitted emulators have not seen, as pending ones
    made: Mapping[int, Array]  # those and the others, for an aim that is not fitted


class Allocation:
    """A batch, built one run at a time."""

    def __init__(
        self, aims: Sequence[Aim], shortlist: Shortlist, matched: int, replicates: bool
    ) -> None:
        """With `replicates`, the same run may be chosen more than once."""
        rows = shortlist.candidates
        self._levels = np.repeat(list(rows), [len(found) for found in rows.values()])
        self._rows = np.concatenate(list(rows.values()))
        white = shortlist.unit @ whitening(shortlist.unit[self._rows])
        nearness = np.exp(-cdist(white, white, "sqeuclidean") / white.shape[1])
        self._views = []
        for aim in aims:
            made = shortlist.unseen if aim.fitted else shortlist.made
            asked = aim.emulator, aim.output, shortlist.unit, REFERENCES, matched
            self._views.append(Lookahead(*asked, rows, made, nearness))
        self._rests = [aim.rest for aim in aims]
        self._replicates = replicates
        self._worth = shortlist.success[self._rows] ** 2
        self._before = self._left()
        self.chosen: list[tuple[int, int]] = []
        """The level and the shortlist's row of each run."""

    def _left(self) -> Array:
        """For each aim, the mean variance over the references."""
        return np.array([view.remaining.mean() for view in self._views])

    def add(self, costs: Mapping[int, float]) -> int | None:
        """Add the run that gains most per unit cost, among these levels. Its level, if any."""
        price = np.array([costs.get(level, np.inf) for level in range(self._levels.max() + 1)])
        views = zip(self._rests, self._views, strict=True)
        gains = sum(view.gains(1 / (rest + view.remaining)) for rest, view in views)
        # Where nothing is gained, the cheapest and safest run is still chosen.
        scores = (gains + 1e-100) * self._worth / price[self._levels]
        best = int(scores.argmax())
        if not scores[best] > 0:
            return None
        for view in self._views:
            view.choose(best)
        if not self._replicates:
            self._worth[best] = 0.0
        self.chosen.append((int(self._levels[best]), int(self._rows[best])))
        return self.chosen[-1][0]

    @property
    def reduction(self) -> float:
        """The share of the emulators' variance that the batch should remove, on average."""
        return float(1 - np.mean(self._left() / self._before))

    @property
    def removable(self) -> float:
        """The largest variance that would be left, as a multiple of what no run can remove."""
        return float((self._left() / self._rests).max())

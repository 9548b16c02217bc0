"""Telling two models apart: how likely a result under one is to leave nothing of the other."""

from collections.abc import Sequence

import numpy as np

from nroy.arrays import Array
from nroy.design.experiments.criteria import Criterion, Figures
from nroy.design.experiments.measurements import Measurements
from nroy.design.experiments.trials import Survivors, Trials, truth_count

_NEIGHBOURS = 8  # over which the spacing of the sampled values is measured
_TIE_BREAK = 0.01  # the weight of `separation` in the score


class Discrimination(Criterion):
    """The chance that the wrong model is ruled out, with either as likely to be right.

    A sample can be emptied where the region itself is not. How often that befalls the right model
    is subtracted, so that two copies of one model score zero however precise the experiment.
    """

    name = "discrimination"

    def __init__(self, own: Measurements, rival: Measurements) -> None:
        pairs = (own, own), (own, rival), (rival, rival), (rival, own)
        super().__init__(*(_tried(right, judged) for right, judged in pairs))

    def score(self, left: Sequence[Survivors]) -> float:
        """`separation` decides between experiments that have about the same chance."""
        chances = [max(verdicts.mean(), 0.0) for verdicts in _verdicts(left)]
        return float((1 - _TIE_BREAK) * np.mean(chances) + _TIE_BREAK * _separation(left))

    def figures(self, left: Sequence[Survivors], quantile: float) -> Figures:
        verdicts = _verdicts(left)
        rival, own = (max(float(v.mean()), 0.0) for v in verdicts)
        return {
            self.name: (rival + own) / 2,
            f"{self.name}_se": float(np.sqrt(sum(v.var() / len(v) for v in verdicts)) / 2),
            "rules_out_rival": rival,
            "rules_out_this": own,
            "separation": _separation(left),
        }


def _verdicts(left: Sequence[Survivors]) -> list[Array]:
    """For each truth, under this model and then the rival: wrong one emptied, less right one."""
    empty = [(survivors.counts == 0).astype(float) for survivors in left]
    return [empty[1] - empty[0], empty[3] - empty[2]]


def _separation(left: Sequence[Survivors]) -> float:
    """1 - (share left of the wrong model) / (share left of the right one), over both directions."""
    right, wrong = (sum(part.shares.mean() for part in left[start::2]) for start in (0, 1))
    return max(float(1 - wrong / right), 0.0) if right else 0.0


def _tried(right: Measurements, judged: Measurements) -> Trials:
    """Results under one model, against the points of the other or its own."""

    def row(index: int) -> tuple[Array, Array, Array]:
        centre = judged.view.centre[index]
        down, up = np.maximum(judged.reach(index), _spacing(centre))
        return right.measured(index, truth_count(right.points)), centre - down, centre + up

    return Trials(map(row, range(len(right.run))))


def _spacing(values: Array) -> Array:
    """How far each point must reach to stand for the unsampled ones beside it.

    It is taken on the nearer side, so that a real gap between two pieces of the region stays open.
    """
    order = np.argsort(values)
    gaps = values[order[_NEIGHBOURS:]] - values[order[:-_NEIGHBOURS]]
    edge = np.full(_NEIGHBOURS, np.inf)
    spacing = np.empty(len(values))
    spacing[order] = np.minimum(np.append(edge, gaps), np.append(gaps, edge))
    return spacing

"""What `match` does next: how much to spend on a batch, and when to stop."""

from dataclasses import dataclass

from nroy.design.planner import ROUNDING, Batch, Planner, level_costs

_FIRST_SHARE = 0.2  # of the budget, for the first batch
_FEWEST, _MOST = 3, 10  # runs for each input in that batch
_QUICK, _SLOW = 0.22, 0.35  # a batch's cost as a share of all so far, by how the last wave went
_PROGRESS = 0.5  # the share of its region that a wave must rule out for the next to come soon
_NEARLY_ALL = 0.9  # of what is left, which is then spent at once


@dataclass(frozen=True)
class Allowance:
    """What a match has spent of its budget, and what it has left."""

    spent: float
    left: float
    waves: int | None = None  # that may still be made


def next_batch(planner: Planner, allowance: Allowance, confirmed: bool) -> Batch | None:
    """None if the last wave's verdict stands. `confirmed` says that its newest runs were a test."""
    history, costs = planner.history, level_costs(planner.problem)
    verdicts = [wave.summary.verdict for wave in history.waves[-2:]]
    if verdicts and verdicts[-1] != "continue" and planner.answers_every_observation:
        count = min(
            len(planner.space.names) + 2, int(allowance.left / costs[planner.matched] + ROUNDING)
        )
        stands = confirmed and len(set(verdicts)) == 1
        to_half = int((allowance.left - allowance.spent) / 2 / costs[0] + ROUNDING)
        if not stands and (search := planner.searching(to_half)):
            return search
        return None if stands or not count else planner.confirming(count)
    return planner.within(allowance.left, _spending(planner, allowance, costs))


def _spending(planner: Planner, allowance: Allowance, costs: dict[int, float]) -> float:
    """Small batches waste least, since each is aimed with all that the last one taught."""
    width, spent, left = len(planner.space.names), allowance.spent, allowance.left
    if spent:
        volumes = [1.0, 1.0, *(wave.summary.volume for wave in planner.history.waves)]
        quick = volumes[-1] < _PROGRESS * volumes[-2]
        share = max((_QUICK if quick else _SLOW) * spent, (width + 2) * costs[0])
    else:
        # With levels, each point is allowed two cheap runs, and half of one at the next level.
        each = costs[0] if len(costs) == 1 else 2 * costs[0] + costs[1] / 2
        most = (_MOST * width + 2) * each
        share = max(min(_FIRST_SHARE * left, most), (_FEWEST * width + 2) * costs[0])
    if allowance.waves is not None:
        share = max(share, left / allowance.waves)
    if share > _NEARLY_ALL * left:
        return left
    # The last runs count most, and are best aimed from a wave that is nearly the last.
    return min(share, left / 2) if spent else share

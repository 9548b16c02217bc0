"""`check` and `contains` for points that leave their uncertain inputs open."""

import numpy as np

from nroy.arrays import Array
from nroy.errors import listing
from nroy.inference.survival import most_favourable
from nroy.matching.region import Region
from nroy.workflows.fitted import Fitted


def settled(fitted: Fitted, region: Region, points: Array) -> tuple[Array, dict[str, Array]]:
    """The points with each NaN column at its most favourable, and those columns in user units."""
    workspace, columns = fitted.workspace, np.flatnonzero(np.isnan(points).any(axis=0))
    if not len(columns):
        return points, {}
    space, hints = workspace.space.free, fitted.after(len(region.waves))[1].points
    names = [space.names[column] for column in columns]
    workspace.console.say(f"A point passes if it does for any value of {listing(names)}.")
    points = most_favourable(region, points, hints, workspace.rng("uncertain"), fitted.mapper)
    frame = space.frame(points)
    return points, {name: frame[name].to_numpy() for name in names}

"""The order in which a sweep should try its tests, so that most points meet only a few."""

from collections.abc import Iterator

from nroy.arrays import Array

_WORTHWHILE = 0.1  # the share of what is left that a test must rule out


def best_cutters(cuts: Array) -> Iterator[int]:
    """Greedily, each test that rules out a worthwhile share of what those before it leave.

    `cuts` has a row for each test, of whether it rules out each of some points.
    """
    while cuts.size and (shares := cuts.mean(axis=1)).max() > _WORTHWHILE:
        yield int(shares.argmax())
        cuts = cuts[:, ~cuts[shares.argmax()]]

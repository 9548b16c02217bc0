"""What the core needs from whoever calls it: randomness, threads, and somewhere to report."""

from collections.abc import Callable
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from nroy.arrays import Map, Progress, Rng, silent


def _say_nothing(message: str) -> None:
    pass


@dataclass(frozen=True)
class Context:
    seed: int = 1
    mapper: Map = map
    bulk_mapper: Map = map  # for fits and sweeps, which may go to a cluster
    progress: Progress = silent
    say: Callable[[str], None] = _say_nothing

    def rng(self, *purpose: object) -> Rng:
        """The same generator for the same seed and purpose, so that resumed work repeats."""
        return np.random.default_rng([self.seed, *(crc32(str(p).encode()) for p in purpose)])

"""The report of `galaxies`, against the match that it describes.

    python -m benchmarks.report [FOLDER]

With a FOLDER, which must be new, the study and its report are kept there.
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from nroy.examples import galaxies, growth


def timed(work):
    """Seconds on the clock, and of processor time, the simulator's processes included."""
    clock, processor = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - clock, sum(os.times()[:4]) - processor


def main(folder=None) -> str:
    with TemporaryDirectory() as scratch:
        warm = growth.create(Path(scratch) / "growth", quiet=True)  # imports and compiles
        growth.play(warm)
        warm.report()
        study = galaxies.create(Path(folder or Path(scratch) / "galaxies"), quiet=True)
        match, report = timed(lambda: galaxies.play(study)), timed(study.report)
        size = (study.path / "report.html").stat().st_size / 1e6
    return "\n".join(
        [
            "| galaxies | on the clock | processor time | size |",
            "|---|---|---|---|",
            f"| match | {match[0]:.0f} s | {match[1]:.0f} s | |",
            f"| report | {report[0]:.0f} s | {report[1]:.0f} s | {size:.1f} MB |",
            f"| report over match | {report[0] / match[0]:.2f} | {report[1] / match[1]:.2f} | |",
        ]
    )


if __name__ == "__main__":
    print(main(*sys.argv[1:2]))

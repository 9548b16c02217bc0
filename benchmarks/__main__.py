"""Run the named benchmarks, or all of them, and print their tables.

Each also goes into the page of docs/ that marks a place for it, as `manual.py` describes.
"""

import sys
from importlib import import_module

from benchmarks.manual import write_tables

NAMES = (
    *("suite", "unseen", "narrow", "fronts", "matching", "emulators", "links", "published"),
    *("ensembles", "curves", "fields", "speed", "doors", "many_runs", "scale"),
    *("constraints", "lacking", "exported"),
    *("galaxies", "posteriors", "greenland", "experiments", "stochastic", "report"),
)

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        text = import_module(f"benchmarks.{name}").main()
        print(f"\n## {name}\n\n{text}", flush=True)
        write_tables(name, text)

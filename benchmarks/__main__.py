"""Run the named benchmarks, or all of them, and print their tables.

Where docs/benchmarks.md has `<!-- benchmarks.NAME -->`, the table also goes there, up to
`<!-- end -->`.
"""

import sys
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
NAMES = (
    *("suite", "unseen", "matching", "emulators", "links", "published"),
    *("ensembles", "curves", "fields", "speed", "doors", "many_runs", "scale"),
    *("constraints", "lacking", "exported"),
    *("galaxies", "posteriors", "greenland", "experiments", "stochastic", "report"),
)

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        text = import_module(f"benchmarks.{name}").main()
        print(f"\n## {name}\n\n{text}", flush=True)
        before, marker, rest = PAGE.read_text().partition(f"<!-- benchmarks.{name} -->\n")
        if marker:
            PAGE.write_text(f"{before}{marker}{text}\n{rest[rest.index('<!-- end -->') :]}")

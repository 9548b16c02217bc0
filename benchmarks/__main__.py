"""Run the named benchmarks, or all of them, and put their tables into the docs.

A page holds a benchmark's table between `<!-- benchmarks.NAME -->` and `<!-- end -->`.
"""

import re
import sys
from importlib import import_module
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"(<!-- benchmarks\.(\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refreshed(block):
    opening, name, closing = block.groups()
    if sys.argv[1:] and name not in sys.argv[1:]:
        return block[0]
    text = import_module(f"benchmarks.{name}").main()
    print(f"\n{name}\n\n{text}", flush=True)
    return f"{opening}{text}\n{closing}"


if __name__ == "__main__":
    for page in sorted(DOCS.glob("*.md")):
        page.write_text(BLOCK.sub(refreshed, page.read_text()))

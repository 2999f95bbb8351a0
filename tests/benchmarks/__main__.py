"""`python -m tests.benchmarks [NAME...]` prints every figure beside its peer, as Markdown."""

import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

SUPPORT = {"__main__", "figure", "rig", "stock_celery", "turns"}
ONLY_WHEN_NAMED = {"night"}  # it takes about as long as all the others


def number(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(name):
    print(f"\n### {name}\n\n| Figure | Fisherline | Unit | Peer | Its figure | Ratio |")
    print("|---|--:|---|---|--:|--:|")
    for each in import_module(f"tests.benchmarks.{name}").figures():
        ratio = number(each.ours / each.theirs if each.theirs else None)
        cells = (
            each.name,
            number(each.ours),
            each.unit,
            each.peer or "",
            number(each.theirs),
            ratio,
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def main(names):
    known = {each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)])} - SUPPORT
    if unknown := set(names) - known:
        sys.exit(f"No benchmark {', '.join(unknown)}. Choose from {', '.join(sorted(known))}.")
    if len(names) == 1:
        print_table(names[0])
        return
    # A process each, so that none inherits another's memory or warm caches.
    alone = [sys.executable, "-m", "tests.benchmarks"]
    chosen = names or sorted(known - ONLY_WHEN_NAMED)
    sys.exit(max(subprocess.call([*alone, name]) for name in chosen))


if __name__ == "__main__":
    main(sys.argv[1:])

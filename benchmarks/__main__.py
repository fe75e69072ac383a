"""Runs the `main` of each bench_NAME module, one process each, so that none inherits another's state."""

import importlib
import pkgutil
import subprocess
import sys

import benchmarks
from benchmarks.harness import MissingReferenceError

NAMES = [
    module.name.removeprefix("bench_")
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name.startswith("bench_")
]


def main(names: list[str]) -> int:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"No benchmark is named {', '.join(sorted(unknown))}. Choose from {', '.join(NAMES)}.")
    if len(names) != 1:
        return max(subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in names or NAMES)
    print(f"\n## {names[0]}", flush=True)
    try:
        importlib.import_module(f"benchmarks.bench_{names[0]}").main()
    except MissingReferenceError as reason:
        print(f"Skipped: {reason}.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

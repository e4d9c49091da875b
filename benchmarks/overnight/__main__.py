"""python -m benchmarks.overnight. It needs Linux, and fails where a requirement is not met."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.overnight.cluster import cluster
from benchmarks.overnight.memory import memory
from benchmarks.overnight.slots import slots
from benchmarks.overnight.soak import soak
from benchmarks.search.tables import markdown

#: Each with its size: kills for the soak, and trials for the others.
BENCHMARKS = {
    "memory": (memory, 10_000),  # First, while this process has done nothing else.
    "soak": (soak, 200),
    "slots": (slots, 800),
    "cluster": (cluster, 1000),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overnight")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--size", type=int, help="kills or trials, instead of the usual number")
    arguments = parser.parse_args()
    met = True
    for name in arguments.only:
        run, size = BENCHMARKS[name]
        with tempfile.TemporaryDirectory() as folder:
            rows = list(run(Path(folder), arguments.size or size))
        verdicts = {True: "met", False: "NOT MET", None: ""}
        table = [(row.measure, row.value, verdicts[row.met]) for row in rows]
        print(
            markdown((name.capitalize(), "Measured", "Requirement"), table), end="\n\n", flush=True
        )
        met &= all(row.met is not False for row in rows)
    sys.exit(not met)


if __name__ == "__main__":
    main()

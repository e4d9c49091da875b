"""Measures tuning and editing together against the rivals. See docs/benchmark-hybrid.md."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.hybrid import local, methods, results
from benchmarks.hybrid.lab import Lab
from benchmarks.hybrid.tasks import SCORERS

DEVELOPMENT_SEEDS, FINAL_SEEDS = range(2), range(100, 105)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hybrid", description=__doc__)
    parser.add_argument("command", choices=["compare", "variants", "local"])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--tasks", nargs="+", choices=SCORERS, default=list(SCORERS))
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--final", action="store_true", help="new seeds, longer, with ablations")
    arguments = parser.parse_args()
    budgets = [80, 160] if arguments.final else [80]
    labs = [Lab(task, arguments.data.resolve(), max(budgets)) for task in arguments.tasks]
    if arguments.command == "local":
        folder = Path(tempfile.mkdtemp(prefix="hybridsearch-local-"))
        print(local.comparison(labs, arguments.seeds or [0], folder))
        print(f"\nThe studies are in {folder}.")
        return
    seeds = arguments.seeds or (FINAL_SEEDS if arguments.final else DEVELOPMENT_SEEDS)
    ours = methods.OURS | methods.BOUND if arguments.final else dict([*methods.OURS.items()][:1])
    chosen = ours | methods.RIVALS
    if arguments.command == "variants":
        chosen = {f"{r}: {n}": m for r, each in methods.VARIANTS.items() for n, m in each.items()}
    curves = {
        lab.task: {
            name: np.array([methods.curve(lab, method, seed) for seed in seeds])
            for name, method in chosen.items()
        }
        for lab in labs
    }
    # No method knows its budget, so the start of a long study is a short one.
    for budget in budgets:
        cut = {task: {m: rows[:, :budget] for m, rows in c.items()} for task, c in curves.items()}
        print(f"After {budget} evaluations", results.losses(cut), sep="\n\n", end="\n\n")
        if arguments.command == "compare":
            print(results.comparison(cut, ours, list(methods.RIVALS)), end="\n\n")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

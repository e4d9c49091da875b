"""Checks the replay against the paper: the same optimisers must get the same results on it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.search.comparison import mean
from benchmarks.search.methods.optuna_peer import OptunaPeer
from benchmarks.search.replay.task import PAPER_REPLAY
from benchmarks.search.runner import Job, collect
from benchmarks.search.tables import markdown

# Ferreira et al.: the mean best val_bpb over 3 seeds, their later figure over 8 seeds, and the
# share of runs that ran out of memory.
PUBLISHED = {
    OptunaPeer("Random", "random", "penalty"): ("0.9873", "0.9869", "56%"),
    OptunaPeer("TPE", "univariate-tpe", "penalty"): ("0.9768", "0.9755", "11%"),
    OptunaPeer("CMA-ES", "paper-cma", "penalty"): ("0.9785", "0.9776", "16%"),
}


def reproduction(data: Path, seeds: int, workers: int) -> str:
    jobs = [Job(PAPER_REPLAY, peer, seed) for peer in PUBLISHED for seed in range(seeds)]
    curves = collect(jobs, data, workers)[PAPER_REPLAY]
    rng = np.random.default_rng(0)
    rows: list[Sequence[str]] = []
    for peer, (three_seeds, eight_seeds, out_of_memory) in PUBLISHED.items():
        # The paper reports the best value observed, luck included, so this table does too.
        best = [min(v for v in c.observed if v is not None) for c in curves[peer.name]]
        failed = [100 * c.failure_rate for c in curves[peer.name]]
        replayed = mean(best, rng).show(".4f"), mean(failed, rng).show(".0f", "%")
        rows.append((peer.name, three_seeds, eight_seeds, replayed[0], out_of_memory, replayed[1]))
    header = ("Method", "Paper, 3 seeds", "Paper, 8 seeds", f"Replay, {seeds} seeds")
    return markdown((*header, "Out of memory, paper", "Out of memory, replay"), rows)

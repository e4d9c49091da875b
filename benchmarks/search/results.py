"""Turns the curves of one problem into what the tables and the plot show."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.search import catalogue, comparison
from benchmarks.search.comparison import Estimate, Progress
from benchmarks.search.replay.task import PAPER_REPLAY, REPLAY
from benchmarks.search.runner import Job, collect

REPLAY_STEP_HOURS = 0.05


@dataclass(frozen=True)
class Result:
    seeds: int
    progress: Progress
    failure_rate: Estimate


# Problem name, then method name.
Results = dict[str, dict[str, Result]]


def measure(jobs: Sequence[Job], data: Path, workers: int) -> Results:
    shares = {(job.problem, job.method.name): job.share for job in jobs}
    results: Results = {}
    for problem, methods in collect(jobs, data, workers).items():
        step = REPLAY_STEP_HOURS if problem in (REPLAY, PAPER_REPLAY) else 1.0
        for method, curves in methods.items():
            budget = catalogue.load(problem, data).budget * shares[problem, method]
            costs = step * np.arange(1.0, round(budget / step) + 1)
            # Its own stream, so that an interval does not depend on what else was selected.
            rng = np.random.default_rng(zlib.crc32(f"{problem} {method}".encode()))
            results.setdefault(problem, {})[method] = Result(
                seeds=len(curves),
                progress=comparison.progress(curves, costs, rng),
                failure_rate=comparison.mean([100 * c.failure_rate for c in curves], rng),
            )
    return results

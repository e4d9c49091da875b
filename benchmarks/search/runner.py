"""Runs searches in worker processes, with one cache file for each, so that work resumes."""

import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from multiprocessing import get_context
from pathlib import Path

from benchmarks.search import cache, catalogue
from benchmarks.search.curve import Curve, Method, Run

# Problem name, then method name, then one curve for each seed.
Curves = dict[str, dict[str, list[Curve]]]


@dataclass(frozen=True)
class Job:
    """One search, given `share` of the problem's budget."""

    problem: str
    method: Method
    seed: int
    share: float = 1.0


def collect(jobs: Sequence[Job], data: Path, workers: int) -> Curves:
    """Every job's curve. With no workers, only the curves that are already cached."""
    # Low seeds go first, so that an interrupted run has something for every problem and method.
    missing = sorted((j for j in jobs if not _location(j, data).exists()), key=lambda j: j.seed)
    if missing and workers:
        # Forking is unsafe once torch or LightGBM has started its threads.
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            for done, note in enumerate(pool.map(_work, missing, [data] * len(missing)), 1):
                print(f"[{done}/{len(missing)}] {note}", file=sys.stderr)
    curves: Curves = defaultdict(dict)
    for job in jobs:
        if workers or _location(job, data).exists():
            curves[job.problem].setdefault(job.method.name, []).append(curve_of(job, data))
    return dict(curves)


def curve_of(job: Job, data: Path) -> Curve:
    def search() -> object:
        problem = catalogue.load(job.problem, data)
        run = Run(replace(problem, budget=problem.budget * job.share), job.seed)
        job.method.search(run)
        return asdict(run.curve)

    return Curve(**cache.remember(_location(job, data), search))


def _work(job: Job, data: Path) -> str:
    start = time.process_time()
    curve_of(job, data)
    return f"{job.problem}, {job.method.name}, seed {job.seed}: {time.process_time() - start:.1f} s"


def _location(job: Job, data: Path) -> Path:
    problem = catalogue.load(job.problem, data)
    key = (problem.fingerprint, problem.budget * job.share, job.method.fingerprint(problem))
    return cache.location(f"curves/{job.problem}", f"seed{job.seed}", repr(key))

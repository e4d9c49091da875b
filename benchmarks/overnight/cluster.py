"""How many trials a second one coordinator sustains, with a scheduler and workers on loopback."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import distributed

import hybridsearch as hs
from benchmarks.overnight.task import Row, script

WORKERS, THREADS = 2, 4


def _rate(study: hs.Study, task: hs.Script, trials: int, address: str) -> tuple[float, float]:
    """Seconds on the clock and of this process's CPU for a trial, after the first tenth."""
    stamps: list[tuple[float, float]] = []
    study.optimize(
        task, trials, executor=address, patience=None, progress=False,
        callbacks=[lambda *_: stamps.append((time.monotonic(), time.process_time()))],
    )  # fmt: skip
    first, *_, last = counted = stamps[trials // 10 :]
    return (last[0] - first[0]) / (len(counted) - 1), (last[1] - first[1]) / (len(counted) - 1)


def cluster(folder: Path, trials: int) -> Iterator[Row]:
    dask: Any = distributed
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # Only an SSH or a batch launcher would otherwise give the scheduler a process of its own.
    with dask.SubprocessCluster(
        n_workers=WORKERS,
        threads_per_worker=THREADS,
        worker_kwargs={"local_directory": str(folder), **local},
        **local,
    ) as running:
        for optimizer in ("auto", "random"):
            study = hs.Study(folder / optimizer, optimizer=optimizer)
            clock, cpu = _rate(study, script(folder / "project"), trials, running.scheduler_address)
            measured = sum(trial.outcome == "measured" for trial in study.trials)
            yield Row(
                f"Trials a second with `{optimizer}`, on {WORKERS * THREADS} slots",
                f"{1 / clock:.0f}, at {1000 * cpu:.1f} ms of the coordinator's CPU each",
                measured == trials,
            )

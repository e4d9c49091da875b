"""One runner for each slot, and the surroundings that every trial's process gets."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from hybridsearch.keys import environment_without_keys
from hybridsearch.objectives import confinement
from hybridsearch.objectives.protocol import Job, log_path
from hybridsearch.objectives.runner import Cancelled, Runner, Task


class SlotRunners:
    def __init__(self, study: Path) -> None:
        self._study = study
        self.environment = environment_without_keys()
        self._runners: dict[int, Runner] = {}
        self._lock = threading.Lock()
        self._closed = False

    @cached_property
    def _caches(self) -> dict[str, str]:
        return confinement.caches(self._study / "cache")

    def _environment(self, job: Job) -> dict[str, str]:
        device = {} if job.device is None else {"CUDA_VISIBLE_DEVICES": job.device}
        return self.environment | self._caches | device

    def runner(self, job: Job) -> Runner:
        with self._lock:
            if self._closed:
                raise Cancelled
            if job.slot not in self._runners:
                self._runners[job.slot] = Runner(self._environment(job))
            return self._runners[job.slot]

    def task(self, job: Job, folder: Path, writable: Iterable[Path]) -> Task:
        log = log_path(self._study, job.proposal.number)
        log.parent.mkdir(exist_ok=True)
        return Task(
            str(folder),
            self._environment(job) | {"HYBRIDSEARCH_SEED": str(job.proposal.seed)},
            job.timeout,
            log=str(log),
            writable=(*map(str, writable), *self._caches.values()) if job.confined else None,
        )

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for runner in self._runners.values():
            runner.close()

"""One runner for each slot, and the surroundings that every trial's process gets."""

import threading
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from hybridsearch.keys import environment_without_keys, redact_bytes
from hybridsearch.objectives import confinement
from hybridsearch.objectives.guard import Guard
from hybridsearch.objectives.protocol import Job, log_path
from hybridsearch.objectives.runner import Cancelled, Report, Runner, Task
from hybridsearch.trial import Judge


class SlotRunners:
    def __init__(self, study: Path, guard: Guard, files: Sequence[int] = ()) -> None:
        """`study` is a study's folder, or a worker's. Runs inherit the open `files`."""
        self._study, self._guard, self._files = study, guard, files
        self.environment = environment_without_keys()
        self._runners: dict[int, Runner] = {}
        self._lock = threading.Lock()
        self._closed = False

    @cached_property
    def _caches(self) -> dict[str, str]:
        return confinement.caches(self._study / "cache")

    def _environment(self, job: Job) -> dict[str, str]:
        device = {} if job.device is None else {"CUDA_VISIBLE_DEVICES": job.device}
        # CUDA would otherwise number the devices differently from `nvidia-smi`.
        order = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if device else {}
        return order | self.environment | self._caches | device

    def run(self, job: Job, task: Task, judge: Judge | None) -> Report:
        try:
            return self._runner(job).run(task, judge)
        finally:
            redact_log(log_path(self._study, job.proposal.number))

    def _runner(self, job: Job) -> Runner:
        with self._lock:
            if self._closed:
                raise Cancelled
            if job.slot not in self._runners:
                self._runners[job.slot] = Runner(self._environment(job), self._study, self._files)
            return self._runners[job.slot]

    def task(self, job: Job, folder: Path, writable: Iterable[Path]) -> Task:
        log = log_path(self._study, job.proposal.number)
        log.parent.mkdir(exist_ok=True)
        return Task(
            str(folder),
            self._environment(job) | {"HYBRIDSEARCH_SEED": str(job.proposal.seed)},
            job.timeout,
            log=str(log),
            judged=job.judge is not None,
            writable=(*map(str, writable), *self._caches.values()) if job.confined else None,
            unreadable=self._guard.unreadable(job) if job.confined else (),
        )

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for runner in self._runners.values():
            runner.close()


def redact_log(log: Path) -> None:
    if log.exists() and (clean := redact_bytes(data := log.read_bytes())) != data:
        log.write_bytes(clean)

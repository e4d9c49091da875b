"""Evaluations in this process, remembered on disk and shared between methods."""

import ctypes
import hashlib
import math
import statistics
import threading
import time
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.hybrid import pool, tasks
from benchmarks.search.cache import location, remember

MAX_CPU_SECONDS = 2


class EndlessLoop(Exception):
    """Two edits that are harmless alone can make one together."""


@contextmanager
def _cpu_limit() -> Iterator[None]:
    """Signals reach only the main thread, and the server evaluates in another."""
    thread, done = threading.get_ident(), threading.Event()
    clock, end = time.pthread_getcpuclockid(thread), time.thread_time() + MAX_CPU_SECONDS

    def watch() -> None:
        while not done.wait(0.5):
            if time.clock_gettime(clock) > end:
                error = ctypes.py_object(EndlessLoop)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


@dataclass(frozen=True)
class Lab:
    task: str
    data: Path
    #: Evaluations for each study.
    budget: int = 80

    def __post_init__(self) -> None:
        # Imports and missing data must not count against a program.
        tasks.SCORERS[self.task](self.pool.program, 0, False, self.data)

    @property
    def pool(self) -> pool.Pool:
        return pool.load(self.task)

    @cached_property
    def fingerprint(self) -> str:
        return digest([Path(tasks.__file__), pool.POOLS / f"{self.task}.toml"])

    def run(self, program: str, seed: int, *, held_out: bool = False) -> float | str:
        """The loss, or why there is none. The program holds its parameters' values."""
        path = location("hybrid-runs", self.task, repr((self.fingerprint, program, seed, held_out)))
        result: float | str = remember(path, lambda: self._score(program, seed, held_out))
        return result

    def _score(self, program: str, seed: int, held_out: bool) -> float | str:
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), _cpu_limit():
                loss = tasks.SCORERS[self.task](program, seed, held_out, self.data)
        except Exception as error:  # noqa: BLE001 - A broken edit can raise anything.
            return "".join(traceback.format_exception_only(error))
        return loss if math.isfinite(loss) else f"The loss is {loss}."

    def held_out(self, program: str) -> float:
        """A program that fails here leaves its user with the base program."""
        losses = []
        for seed in tasks.HELD_OUT_SEEDS:
            loss = self.run(program, seed, held_out=True)
            if isinstance(loss, str):
                loss = self.run(self.pool.program, seed, held_out=True)
            losses.append(float(loss))
        return statistics.fmean(losses)

"""Runs commands and functions in a supervised process."""

from __future__ import annotations

import contextlib
import signal
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path


@dataclass(frozen=True)
class Task:
    """A shell command; without one, `call` goes to `function_worker.run`."""

    folder: str
    environment: dict[str, str]
    timeout: float | None
    command: str | None = None
    call: object = None
    #: Modules to import once, before the first fork.
    preload: tuple[str, ...] = ()
    stdin: str = ""
    log: str | None = None
    metric: str = ""
    #: The only places to write to, beside a private temporary folder; None for anywhere.
    writable: tuple[str, ...] | None = None
    protected: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    #: The exit status, or the negated signal; None when the time ran out.
    status: int | None
    timeout: float | None
    stdout: str
    stderr: str
    metrics: dict[str, float] = field(default_factory=dict)
    complaint: str | None = None
    #: What a function handed back. It is JSON, since the function may be a model's.
    reply: bytes = b""

    @property
    def ending(self) -> str | None:
        """What went wrong with the process, if anything did."""
        if self.status is None:
            return f"ran past its time limit of {self.timeout:g} s"
        if self.status in (-signal.SIGKILL, 128 + signal.SIGKILL):
            return "was killed, as happens when memory runs out"
        if self.status < 0:
            return f"was ended by signal {-self.status}"
        return f"exited with status {self.status}" if self.status else None


class Cancelled(Exception):
    """The runner was closed while it ran a task."""


class Runner:
    """One supervisor process, which runs one task at a time.

    It outlives this process just long enough to end the task, even after `kill -9`.
    """

    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        self._lock = threading.Lock()
        self._closed = False
        self._supervisor: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        path = [
            *(str(Path(entry).absolute()) for entry in sys.path),
            str(Path(__file__).parents[2]),
        ]
        program = (
            "import sys; sys.path[:] = sys.argv[2:]; "
            "from hybridsearch.objectives.supervisor import serve; serve(int(sys.argv[1]))"
        )
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-c", program, str(theirs.fileno()), *path],
                pass_fds=[theirs.fileno()],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        return process, ours

    def run(self, task: Task) -> Report:
        with self._lock:
            if self._closed:
                raise Cancelled
            process, line = self._supervisor = self._supervisor or self._start()
            connection = Connection(line.dup().detach())
        with connection:
            try:
                connection.send(task)
                answer = connection.recv()
            except (EOFError, ConnectionError):
                if self._closed:
                    raise Cancelled from None
                line.close()
                self._supervisor = None
                return Report(
                    process.wait() or 1, task.timeout, "", "The run killed its supervisor."
                )
        if isinstance(answer, OSError):
            raise answer
        assert isinstance(answer, Report)
        return answer

    def close(self) -> None:
        with self._lock:
            self._closed = True
            supervisor, self._supervisor = self._supervisor, None
        if supervisor:
            process, line = supervisor
            with line, contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
            try:
                process.wait(3)
            except subprocess.TimeoutExpired:  # Still importing, so it has no child yet.
                process.kill()
                process.wait()

"""Runs commands and functions in a supervised process."""

import contextlib
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from hybridsearch.objectives import scratch
from hybridsearch.trial import Judge

_SIGNALLED = [
    status
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
    for status in (-number, 128 + number)
]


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
    #: Whether each value of the metric goes to a judge as it appears.
    judged: bool = False
    #: The only places to write to, beside a private temporary folder; None for anywhere.
    writable: tuple[str, ...] | None = None
    #: With `writable` at None, what is read-only where the system allows mount namespaces.
    protected: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()
    #: Exceptions to `unreadable`, as all that is `writable` is too.
    readable: tuple[str, ...] = ()
    #: Groups of files, by name. The report says which groups the run opened.
    watched: Mapping[str, Sequence[str]] = field(default_factory=dict)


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
    #: How often the run gave the chosen metric.
    reports: int = 1
    opened: frozenset[str] = frozenset()
    pruned: bool = False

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


@dataclass(frozen=True)
class _Supervisor:
    process: subprocess.Popen[bytes]
    line: socket.socket
    home: Path

    def end(self) -> int:
        with self.line, contextlib.suppress(OSError):
            self.line.shutdown(socket.SHUT_RDWR)
        try:
            self.process.wait(3)
        except subprocess.TimeoutExpired:  # Still importing, so it has no child yet.
            self.process.kill()
        status = self.process.wait()
        scratch.clear(self.home)
        return status


class Runner:
    """One supervisor process, which runs one task at a time.

    It outlives this process just long enough to end the task and to remove its temporary
    folder, even after `kill -9`. It inherits the open `files`, under the same numbers.
    """

    def __init__(self, environment: dict[str, str], owner: Path, files: Sequence[int] = ()) -> None:
        self._environment, self._owner, self._files = environment, owner, files
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._supervisor: _Supervisor | None = None

    def _start(self) -> _Supervisor:
        ours, theirs = socket.socketpair()
        home = scratch.make(self._owner)
        path = [
            *(str(Path(entry).absolute()) for entry in sys.path),
            str(Path(__file__).parents[2]),
        ]
        program = (
            "import sys; sys.path[:] = sys.argv[3:]; "
            "from hybridsearch.objectives.supervisor import serve; "
            "serve(int(sys.argv[1]), sys.argv[2])"
        )
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-c", program, str(theirs.fileno()), home, *path],
                pass_fds=[theirs.fileno(), *self._files],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        return _Supervisor(process, ours, home)

    def _connect(self) -> tuple[_Supervisor, Connection]:
        with self._lock:
            if self._closed.is_set():
                raise Cancelled
            self._supervisor = self._supervisor or self._start()
            return self._supervisor, Connection(self._supervisor.line.dup().detach())

    @property
    def home(self) -> Path:
        """A private folder that goes when the supervisor does."""
        supervisor, connection = self._connect()
        connection.close()
        return supervisor.home

    def run(self, task: Task, judge: Judge | None = None) -> Report:
        supervisor, connection = self._connect()
        with connection:
            try:
                connection.send(task)
                while isinstance(answer := connection.recv(), list):
                    connection.send(judge and any(judge(step, value) for step, value in answer))
            except EOFError, ConnectionError:
                if self._closed.is_set():
                    raise Cancelled from None
                self._supervisor = None
                status = supervisor.end()
                answer = Report(status or 1, task.timeout, "", "The run's supervisor was killed.")
        if isinstance(answer, OSError):
            raise answer
        assert isinstance(answer, Report)
        # A shutdown signals every process in turn. That says nothing about the run's parameters.
        if answer.status in _SIGNALLED and self._closed.wait(0.5):
            raise Cancelled
        return answer

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            supervisor, self._supervisor = self._supervisor, None
        if supervisor:
            supervisor.end()

"""The process behind a `Runner`. It forks for each task, and leaves nothing running after it."""

import contextlib
import ctypes
import importlib
import os
import selectors
import signal
import socket
import struct
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, NoReturn

import psutil

from hybridsearch.objectives import confinement, mounts
from hybridsearch.objectives.opened import watching
from hybridsearch.objectives.output import Log, Metrics, Tail
from hybridsearch.objectives.runner import Report, Task
from hybridsearch.objectives.scratch import remove
lazy from hybridsearch.objectives import function_worker

MAX_REPLY = 4 * 2**20

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_QUESTION = struct.Struct("qd")

_Sinks = dict[int, list[Callable[[bytes], None]]]


class _Pruned(Exception):
    pass


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def serve(descriptor: int, home: str) -> None:
    # Orphans are then handed to this process, so that a daemon cannot slip away.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.set_inheritable(descriptor, False)
    # Linux shares the processor between sessions first, so a new one would undo `nice`.
    if (niceness := os.nice(0)) > 0:
        with contextlib.suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(niceness))
    with contextlib.suppress(EOFError, OSError), contextlib.ExitStack() as stack:
        stack.callback(remove, Path(home))
        connection = stack.enter_context(Connection(descriptor))
        while True:
            task: Task = connection.recv()
            for module in task.preload:
                # The task imports it again, and reports the failure properly.
                with contextlib.suppress(Exception):
                    importlib.import_module(module)
            answer: Report | OSError
            try:
                answer = _supervise(task, Path(home, "tmp"), connection)
            except OSError as error:
                answer = error
            connection.send(answer)


def _supervise(task: Task, temporary: Path, connection: Connection) -> Report:
    if task.writable is not None:
        confinement.available()  # Loads the library once, not in every child.
    elif task.protected or task.unreadable:
        mounts.available()
    metrics, stdout, stderr = Metrics(task.metric), Tail(16_384), Tail(16_384)
    with contextlib.ExitStack() as stack:
        temporary.mkdir(parents=True)
        stack.callback(remove, temporary)
        stdin, reply = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        stdin.write(task.stdin.encode(errors="replace"))
        stdin.seek(0)
        log = Log(stack.enter_context(Path(task.log or os.devnull).open("ab")))
        ours, theirs = map(stack.enter_context, socket.socketpair())
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        with watching(task.watched) as opened:
            if (child := os.fork()) == 0:
                connection.close()
                _become(task, temporary, (stdin.fileno(), out_end, err_end), theirs, reply)
            os.close(out_end)
            os.close(err_end)
            sinks: _Sinks = {out: [log.feed, stdout.feed], err: [log.feed, stderr.feed]}
            if task.metric:
                sinks[out].append(metrics.feed)

            def ask(curve: list[tuple[int, float]]) -> bool:
                connection.send(curve)
                return bool(connection.recv())

            def attend() -> None:
                """A function waits for its answer, and a command is ended by it."""
                with contextlib.suppress(BlockingIOError, struct.error):
                    question = _QUESTION.unpack(ours.recv(_QUESTION.size, socket.MSG_DONTWAIT))
                    ours.send(bytes([ask([question])]))
                if (curve := metrics.take_curve()) and task.judged and ask(curve):
                    raise _Pruned

            status, pruned = None, False
            try:
                status = _watch(child, sinks, connection, ours, attend, task.timeout)
                _finish(child, sinks)
                attend()
            except _Pruned:
                pruned = True
            finally:
                _finish(child, sinks)
                log.finish()
        reply.seek(0)
        return Report(
            status, task.timeout, stdout.lines(40), stderr.lines(40), metrics.values(),
            metrics.complaint(), reply.read(MAX_REPLY), metrics.reports, frozenset(opened), pruned,
        )  # fmt: skip


def _pump(pipe: int, sinks: list[Callable[[bytes], None]]) -> bool:
    chunk = os.read(pipe, 1 << 20)
    for sink in sinks:
        sink(chunk)
    return bool(chunk)


def _watch(
    child: int,
    sinks: _Sinks,
    connection: Connection,
    questions: socket.socket,
    attend: Callable[[], None],
    timeout: float | None,
) -> int | None:
    """Waits for the child itself, not for its pipes, which a grandchild may hold open."""
    deadline = time.monotonic() + (timeout or float("inf"))
    with selectors.DefaultSelector() as selector:
        for descriptor in (*sinks, connection.fileno(), questions.fileno()):
            selector.register(descriptor, selectors.EVENT_READ)
        pause = 0.05
        while time.monotonic() < deadline:
            for key, _ in selector.select(pause):
                if key.fd == connection.fileno():
                    raise EOFError  # The study has gone.
                if key.fd in sinks and not _pump(key.fd, sinks[key.fd]):
                    selector.unregister(key.fd)
                    pause = 0.0005
                attend()
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
            pause = min(pause * 1.5, 0.05)
    return None


def _finish(child: int, sinks: _Sinks) -> None:
    """End the child and all that it started, and read what is left in its pipes."""
    if not sinks:
        return
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for process in psutil.Process().children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        process.kill()
                time.sleep(0.002)
    while sinks:
        pipe, readers = sinks.popitem()
        os.set_blocking(pipe, False)
        with contextlib.suppress(BlockingIOError):
            while _pump(pipe, readers):
                pass
        os.close(pipe)


def _restrict(task: Task, temporary: Path) -> None:
    if task.writable is not None:
        confinement.restrict([*task.writable, str(temporary)], task.unreadable, task.readable)
    elif (task.protected or task.unreadable) and mounts.available():
        # An agent's own sandbox needs mounts, which Landlock would forbid.
        mounts.rearrange(task.protected, task.unreadable)
        if task.unreadable:
            confinement.drop_privileges()
    elif task.unreadable:
        confinement.restrict(None, task.unreadable)


def _become(
    task: Task, temporary: Path, streams: tuple[int, ...], line: socket.socket, reply: IO[bytes]
) -> NoReturn:
    def judge(step: int, value: float) -> bool:
        line.send(_QUESTION.pack(step, value))
        return line.recv(1) == b"\1"

    status = 1
    try:
        os.setpgid(0, 0)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.environ.clear()
        os.environ.update(task.environment, TMPDIR=str(temporary), PWD=task.folder)
        tempfile.tempdir = None
        _restrict(task, temporary)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.chdir(task.folder)
        if task.command is not None:
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                signal.signal(ignored, signal.SIG_DFL)
            os.execv("/bin/sh", [b"sh", b"-c", task.command.encode(errors="surrogateescape")])
        reply.write(function_worker.run(task.call, judge if task.judged else None))
        reply.flush()
        status = 0
    except BaseException:  # noqa: BLE001 - A forked child must never return to the server's loop.
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)

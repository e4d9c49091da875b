"""The process behind a `Runner`. It forks for each task, and leaves nothing running after it."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import selectors
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import psutil

from hybridsearch.objectives import confinement
from hybridsearch.objectives.output import Log, Metrics, Tail
from hybridsearch.objectives.runner import Report, Task

_PR_SET_CHILD_SUBREAPER = 36
_can_protect = cache(confinement.can_protect)


def serve(descriptor: int) -> None:
    if sys.platform == "linux":
        # Orphans are then handed to this process, so that a daemon cannot slip away.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    os.set_inheritable(descriptor, False)
    with Connection(descriptor) as connection, contextlib.suppress(EOFError, ConnectionError):
        while True:
            task: Task = connection.recv()
            for module in task.preload:
                # The task imports it again, and reports the failure properly.
                with contextlib.suppress(Exception):
                    importlib.import_module(module)
            scratch = Path(tempfile.mkdtemp(prefix="hybridsearch-"))
            answer: Report | OSError
            try:
                answer = _supervise(task, scratch, connection)
            except OSError as error:
                answer = error
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            connection.send(answer)


def _supervise(task: Task, scratch: Path, connection: Connection) -> Report:
    (scratch / "stdin").write_text(task.stdin, encoding="utf-8")
    if task.writable is not None:
        confinement.available()  # Loads the library once, not in every child.
    protect = bool(task.protected) and _can_protect()
    metrics, stdout, stderr = Metrics(task.metric), Tail(16_384), Tail(16_384)
    with Path(task.log or os.devnull).open("ab") as file:
        log = Log(file)
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        if (child := os.fork()) == 0:
            connection.close()
            _become(task, scratch, out_end, err_end, protect)
        os.close(out_end)
        os.close(err_end)
        sinks: dict[int, list[Callable[[bytes], None]]]
        sinks = {out: [log.feed, stdout.feed], err: [log.feed, stderr.feed]}
        if task.metric:
            sinks[out].append(metrics.feed)
        try:
            status = _watch(child, sinks, connection, task.timeout)
        finally:
            _kill_all(child)
            for pipe in sinks:
                os.set_blocking(pipe, False)
                with contextlib.suppress(BlockingIOError):
                    while _pump(pipe, sinks[pipe]):
                        pass
                os.close(pipe)
            log.finish()
    reply = scratch / "reply"
    return Report(
        status, task.timeout, stdout.lines(40), stderr.lines(40), metrics.values(),
        metrics.complaint(), reply.read_bytes() if reply.is_file() else b"",
    )  # fmt: skip


def _pump(pipe: int, sinks: list[Callable[[bytes], None]]) -> bool:
    chunk = os.read(pipe, 1 << 20)
    for sink in sinks:
        sink(chunk)
    return bool(chunk)


def _watch(
    child: int,
    sinks: dict[int, list[Callable[[bytes], None]]],
    connection: Connection,
    timeout: float | None,
) -> int | None:
    """Waits for the child itself, not for its pipes, which a grandchild may hold open."""
    deadline = time.monotonic() + (timeout or float("inf"))
    with selectors.DefaultSelector() as selector:
        for descriptor in (*sinks, connection.fileno()):
            selector.register(descriptor, selectors.EVENT_READ)
        pause = 0.05
        while time.monotonic() < deadline:
            for key, _ in selector.select(pause):
                if key.fd not in sinks:
                    raise EOFError  # The study has gone.
                if not _pump(key.fd, sinks[key.fd]):
                    selector.unregister(key.fd)
                    pause = 0.0005
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
            pause = min(pause * 1.5, 0.05)
    return None


def _kill_all(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for process in psutil.Process().children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        process.kill()
                time.sleep(0.002)


def _become(task: Task, scratch: Path, out: int, err: int, protect: bool) -> NoReturn:
    status = 1
    try:
        os.setsid()
        os.dup2(os.open(scratch / "stdin", os.O_RDONLY), 0)
        os.dup2(out, 1)
        os.dup2(err, 2)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        (scratch / "tmp").mkdir()
        os.environ.clear()
        os.environ.update(task.environment, TMPDIR=str(scratch / "tmp"), PWD=task.folder)
        tempfile.tempdir = None
        if protect:
            confinement.protect(task.protected)
        if task.writable is not None:
            confinement.write_only_to([*task.writable, str(scratch)])
        os.chdir(task.folder)
        if task.command is not None:
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                signal.signal(ignored, signal.SIG_DFL)
            os.execv("/bin/sh", [b"sh", b"-c", task.command.encode(errors="surrogateescape")])
        from hybridsearch.objectives import function_worker

        (scratch / "reply").write_bytes(function_worker.run(task.call))
        status = 0
    except BaseException:  # noqa: BLE001 - A forked child must never return to the server's loop.
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)

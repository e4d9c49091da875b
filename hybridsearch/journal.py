"""The append-only file that is a study's only record."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
lazy from filelock import FileLock, Timeout

from hybridsearch.errors import StudyUnavailable
from hybridsearch.events import FORMAT, Created, Event
from hybridsearch.state import State

NAME = "journal.jsonl"

#: What a line can cause that does not parse, or that no study could have led to.
_DAMAGE = (ValueError, LookupError, ArithmeticError, RecursionError, msgspec.DecodeError)

_decode = msgspec.json.Decoder(Event).decode


class _Header(msgspec.Struct):
    format: int


def _refuse_links(folder: str, study: str) -> None:
    """A study is read, written and tidied, so a link in somebody else's could reach any file.

    What trials make is left out: it is moved and removed, but never followed.
    """
    with suppress(FileNotFoundError), os.scandir(folder) as entries:  # A run may be tidying.
        for entry in entries:
            if entry.is_symlink():
                raise StudyUnavailable(f"{entry.path} is a link, which a study may not hold.")
            if entry.is_dir() and folder.removeprefix(study) not in ("/cache", "/outputs", "/work"):
                _refuse_links(entry.path, study)


class Journal:
    """Anyone may read at any time. Writing needs `writing()`, which one process holds at most."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / NAME
        self.lock = threading.RLock()
        self._file: int | None = None
        self._synced = 0.0
        self._inspected = False
        self._forget()

    def _forget(self) -> None:
        self._state: State | None = None
        self._offset = self._lines = 0

    @property
    def exists(self) -> bool:
        self._catch_up()
        return self._state is not None

    @property
    def state(self) -> State:
        """The state after every event so far, those of other processes included."""
        if self._file is None or self._state is None:
            self._catch_up()
        if self._state is None:
            raise StudyUnavailable(f"There is no study in {self.path.parent}.")
        return self._state

    def _inspect(self) -> None:
        if not self._inspected:
            _refuse_links(str(self.path.parent), str(self.path.parent))
            self._inspected = True

    def _catch_up(self) -> None:
        with self.lock:
            if not self.path.is_file() or self.path.stat().st_size == self._offset:
                return
            self._inspect()
            with self.path.open("rb") as file:
                file.seek(self._offset)
                for line in file:
                    if not line.endswith(b"\n"):  # Being written, or torn by a crash.
                        break
                    self._read(line)

    def _read(self, line: bytes) -> None:
        try:
            if self._state is None:
                self._check_format(line)
            if line.strip():
                self._apply(_decode(line))
        except _DAMAGE as error:
            number = self._lines + 1
            self._forget()
            raise StudyUnavailable(
                f"{self.path}, line {number}, is damaged: {error}. Nothing was changed. Restore "
                f"the file, or keep a copy and cut it after line {number - 1}."
            ) from None
        self._offset += len(line)
        self._lines += 1

    def _check_format(self, line: bytes) -> None:
        if (found := msgspec.json.decode(line, type=_Header).format) != FORMAT:
            raise StudyUnavailable(
                f"{self.path} has format {found}, and this release reads format {FORMAT}. "
                "Upgrade hybridsearch."
            )

    def _apply(self, event: Event) -> None:
        if self._state is not None:
            self._state.apply(event)
        elif isinstance(event, Created):
            self._state = State(event)
        else:
            raise ValueError("the first event must create the study")

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self._file is not None:  # A callback may enqueue a trial during a run.
            yield
            return
        self._inspect()
        lock = FileLock(self.path.with_name("lock"), timeout=0.5)
        try:
            lock.acquire()
        except Timeout:
            raise StudyUnavailable(
                f"Another process is running the study in {self.path.parent}. Wait for it to end, "
                "or use another folder."
            ) from None
        try:
            self._catch_up()
            self._file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            os.ftruncate(self._file, self._offset)
            yield
        finally:
            if self._file is not None:
                os.close(self._file)
            self._file = None
            lock.release()

    def record(self, event: Event) -> None:
        line = msgspec.json.encode(event) + b"\n"
        with self.lock:
            assert self._file is not None, "record() needs writing()"
            try:
                # State sees only what a reader would see, and an event it refuses is not stored.
                self._apply(_decode(line))
                written = 0
                while written < len(line):
                    written += os.write(self._file, line[written:])
                self._offset += len(line)
                self._lines += 1
            except BaseException:
                # A full disk or a Ctrl-C can part the state from the file, and the file is right.
                self._forget()
                self._catch_up()
                os.ftruncate(self._file, self._offset)
                raise
            # A killed process loses nothing. This bounds what a power cut loses.
            if time.monotonic() - self._synced > 1:
                os.fsync(self._file)
                self._synced = time.monotonic()

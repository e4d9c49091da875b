"""Reading a process's output in constant memory: its metric lines, its log and its last words."""

from __future__ import annotations

import math
import re
from typing import BinaryIO

MAX_LINE = 65_536
MAX_METRICS = 200
LOG_HEAD, LOG_TAIL = 262_144, 786_432

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][A-Z0-9])")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
# One pass in C picks out the few lines that can matter.
_CANDIDATE = re.compile(rb"^[^\n:M]*+(?:M(?!ETRIC)[^\n:M]*+)*+(?:METRIC|:)[^\n]*+", re.MULTILINE)
_METRIC = re.compile(r"METRIC\s+([^\s=]+)\s*=\s*(.*)")
_PAIR = re.compile(r"([\w./@%()\[\]-]+)\s*:\s*(.*)")


def plain(data: bytes) -> str:
    return _ESCAPE.sub("", data.decode("utf-8-sig", errors="replace"))


class Metrics:
    """The last value that each metric was given."""

    def __init__(self, chosen: str) -> None:
        self.chosen = chosen
        self._partial = b""
        #: The text of the value and the whole line, from METRIC lines and from `name: number`.
        self._explicit: dict[str, tuple[str, str]] = {}
        self._paired: dict[str, tuple[str, str]] = {}

    def feed(self, chunk: bytes) -> None:
        lines, _, partial = (self._partial + chunk.replace(b"\r", b"\n")).rpartition(b"\n")
        # A line cut short could read as another number, so it is spoilt instead.
        self._partial = partial if len(partial) <= MAX_LINE else b"\0"
        if b":" in lines or b"METRIC" in lines:
            for line in _CANDIDATE.findall(lines):
                if len(line) <= MAX_LINE:
                    self._line(plain(line).strip())

    def _line(self, line: str) -> None:
        if match := _METRIC.fullmatch(line):
            found = self._explicit
        elif line.startswith(self.chosen + ":"):
            text = line[len(self.chosen) + 1 :].strip()
            # A sentence that merely starts with the name is other output.
            if len(text.split()) == 1:
                self._paired[self.chosen] = text, line
            return
        elif (match := _PAIR.fullmatch(line)) and _NUMBER.fullmatch(match[2]):
            found = self._paired
        else:
            return
        name = match[1]
        if name in found or name == self.chosen or len(found) < MAX_METRICS:
            found[name] = match[2], line
        if name == self.chosen and found is self._explicit:
            self._paired.pop(name, None)

    def _latest(self) -> dict[str, tuple[str, str]]:
        self.feed(b"\n")
        latest = self._paired | self._explicit
        return latest | {name: self._paired[name] for name in self._paired.keys() & {self.chosen}}

    def values(self) -> dict[str, float]:
        numbers = {
            n: float(text) for n, (text, _) in self._latest().items() if _NUMBER.fullmatch(text)
        }
        return {name: value for name, value in numbers.items() if math.isfinite(value)}

    def complaint(self) -> str | None:
        """Why there is no measurement, if there is none."""
        if self.chosen in self.values():
            return None
        if found := self._latest().get(self.chosen):
            return f"The last value of {self.chosen} is not a finite number: {found[1][:200]!r}"
        names = ", ".join(list(self._latest())[:20])
        return (
            f"The run did not report {self.chosen}. "
            + (f"It reported: {names}." if names else "It reported no metric at all.")
            + f" Print `METRIC {self.chosen}=NUMBER` on standard output."
        )


class Tail:
    """The last bytes of a stream."""

    def __init__(self, size: int) -> None:
        self._size, self._data, self.total = size, bytearray(), 0

    def feed(self, chunk: bytes) -> None:
        self.total += len(chunk)
        self._data += chunk
        del self._data[: -self._size]

    def __bytes__(self) -> bytes:
        return bytes(self._data)

    def lines(self, count: int) -> str:
        # Of a line that a progress bar redrew, only the last drawing is kept.
        lines = plain(bytes(self)).replace("\r\n", "\n").strip().split("\n")[-count:]
        return "\n".join(line.rpartition("\r")[2][:400] for line in lines)


class Log:
    """Keeps the start and the end of the output."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._room, self._tail = file, LOG_HEAD, Tail(LOG_TAIL)

    def feed(self, chunk: bytes) -> None:
        head = chunk[: self._room]
        self._room -= len(head)
        self._file.write(head)
        self._file.flush()
        self._tail.feed(chunk[len(head) :])

    def finish(self) -> None:
        if (cut := self._tail.total - LOG_TAIL) > 0:
            self._file.write(b"\n[%d bytes left out]\n" % cut)
        self._file.write(bytes(self._tail))

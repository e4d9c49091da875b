"""Reading a process's output in constant memory: its metric lines, its log and its last words."""

import math
import re
from collections.abc import Iterable
from typing import BinaryIO

from hybridsearch.trial import MAX_STEPS

MAX_LINE = 65_536
MAX_METRICS = 200
LOG_HEAD, LOG_TAIL = 262_144, 786_432

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][A-Z0-9])")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_LOST = re.compile(r"[-+]?(nan|inf(inity)?)\b", re.IGNORECASE)
_STEP = re.compile(r"\d{1,15}", re.ASCII)
# One pass in C picks out the few lines that can matter.
_CANDIDATE = re.compile(rb"^[^\n]*?(?:METRIC|:)[^\n]*", re.MULTILINE)
_SETTING = re.compile(r"(?<!\S)([^\s=]+)\s*=\s*")
_PAIR = re.compile(r"([\w./@%()\[\]-]+)\s*:\s*(.*)")


def plain(data: bytes) -> str:
    return _ESCAPE.sub("", data.decode("utf-8-sig", errors="replace"))


class Metrics:
    """The last value that each metric was given."""

    def __init__(self, chosen: str) -> None:
        self.chosen = chosen
        self._chosen_pair = re.compile(rf"({re.escape(chosen)})\s*:\s*(.*)")
        self._partial = b""
        #: The text of each metric's value, and the line that it stood on.
        self._found: dict[str, tuple[str, str]] = {}
        #: How many lines gave the chosen metric.
        self.reports = 0
        self._step = -1
        self._curve: list[tuple[int, float]] = []

    def feed(self, chunk: bytes) -> None:
        lines, _, partial = (self._partial + chunk.replace(b"\r", b"\n")).rpartition(b"\n")
        # A line cut short could read as another number, so it is spoilt instead.
        self._partial = partial if len(partial) <= MAX_LINE else b"\0"
        if b":" in lines or b"METRIC" in lines:
            for data in _CANDIDATE.findall(lines):
                line = plain(data).strip() if len(data) <= MAX_LINE else ""
                settings = dict(self._settings(line))
                if self.chosen in settings:
                    self._extend_curve(settings)
                for name, text in settings.items():
                    if name in self._found or name == self.chosen or len(self._found) < MAX_METRICS:
                        self._found[name] = text.strip(), line

    def _extend_curve(self, settings: dict[str, str]) -> None:
        """A value's step is the `step` or `epoch` on its line, or else one more than the last."""
        named = settings.get("step", settings.get("epoch", "")).strip()
        step = self._step = int(named) if _STEP.fullmatch(named) else self._step + 1
        self.reports += 1
        if self.reports <= MAX_STEPS:
            text = settings[self.chosen].strip()
            self._curve.append((step, float(text) if _NUMBER.fullmatch(text) else math.nan))

    def take_curve(self) -> list[tuple[int, float]]:
        """The chosen metric's steps and values since the last call."""
        curve, self._curve = self._curve, []
        return curve

    def _settings(self, line: str) -> Iterable[tuple[str, str]]:
        if line.startswith(("METRIC ", "METRIC\t")):
            _, *parts = _SETTING.split(line[6:])
            return zip(parts[::2], parts[1::2], strict=True)
        if match := self._chosen_pair.fullmatch(line):
            # A sentence that merely starts with the name is other output.
            is_value = (
                len(match[2].split()) == 1 or _NUMBER.match(match[2]) or _LOST.match(match[2])
            )
        else:
            is_value = (match := _PAIR.fullmatch(line)) and _NUMBER.fullmatch(match[2])
        return [(match[1], match[2])] if match and is_value else []

    def values(self) -> dict[str, float]:
        """Call this once the output has ended."""
        self.feed(b"\n")
        texts = {name: text for name, (text, _) in self._found.items() if _NUMBER.fullmatch(text)}
        return {name: float(text) for name, text in texts.items() if math.isfinite(float(text))}

    def complaint(self) -> str | None:
        """Why there is no measurement, if there is none."""
        if self.chosen in self.values():
            return None
        if found := self._found.get(self.chosen):
            return f"The last value of {self.chosen} is not a finite number: {found[1][:200]!r}"
        names = ", ".join(list(self._found)[:20])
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
        return "\n".join(line.rpartition("\r")[2][:1500] for line in lines)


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

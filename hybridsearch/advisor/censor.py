"""What a model may see of a failed run: where it failed, and nothing that quotes an answer."""

import re
from collections.abc import Iterator

from hybridsearch.objectives.protocol import Objective
from hybridsearch.records import TrialRecord

#: Errors whose message is about the code alone.
_ABOUT_CODE = re.compile(
    r"(Name|UnboundLocal|Import|ModuleNotFound|Syntax|Indentation|Tab|Attribute)Error|.*Infeasible"
)
_FRAME = re.compile(r'\s*File "(.*)", line \d+')
#: Python's, and pytest's with its margin. Other languages' read much the same.
_EXCEPTION = re.compile(r"(?:E +)?([\w.]*(?:Error|Exception|Exit|Infeasible))\b")
_DIAGNOSTIC = re.compile(r"(?:\./)?([^\s:]+):\d+(?::\d+)?: ")
_OTHER = re.compile(r"(?i)(error|panic|fatal)\b|.*(undefined reference|not found|segmentation f)")
_ANSWER = re.compile(r"(?i)assert|expected|\bwant\b")


def error_type(trial: TrialRecord) -> str:
    error = _EXCEPTION.match(trial.cause)
    return error[1] if error else ""


class Censor:
    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._shown = set(objective.context())

    def __call__(self, trial: TrialRecord) -> str:
        lines = (trial.error or "").split("\n")
        # The first line is the library's own sentence, unless a traceback begins there.
        own = not (lines[0].startswith("Traceback ") or _EXCEPTION.match(lines[0]))
        first = [lines[0].partition("not a finite number")[0]] * own
        return "\n".join([*first, *self._kept(lines[own:], gate=trial.outcome == "rejected")])

    def cause(self, trial: TrialRecord) -> str:
        return self(trial).rpartition("\n")[2]

    def _kept(self, lines: list[str], *, gate: bool) -> Iterator[str]:
        # Where there are `hidden` files, an edit could read one into any message.
        messages = not self._objective.has_secrets
        # A message without a frame may be from any file, and a gate's files are never shown.
        readable, source = bool(self._objective.root) and not gate, False
        for line in lines:
            if frame := _FRAME.match(line):
                readable = source = self._is_readable(frame[1])
                yield line
                continue
            if line.startswith("Traceback ") or (source and messages and line.startswith("    ")):
                yield line
            elif error := _EXCEPTION.match(line):
                harmless = messages and readable and not _ANSWER.search(error[1])
                yield line if harmless or _ABOUT_CODE.fullmatch(error[1]) else error[1]
            elif place := _DIAGNOSTIC.match(line):
                if self._objective.may_edit(place[1]):
                    yield line
            elif test := re.match(r"FAILED [\w./:-]+", line):
                yield test[0]
            elif messages and not gate and _OTHER.match(line) and not _ANSWER.search(line):
                yield line
            source = False

    def _is_readable(self, path: str) -> bool:
        installed = "-packages/" in path or "/lib/python3" in path or path.startswith("<frozen")
        return installed or path in self._shown or self._objective.may_edit(path)

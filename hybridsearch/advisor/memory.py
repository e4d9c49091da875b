"""Other tools' logs as the model's memory of what was tried. They are never measurements."""

import csv
import json
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

from hybridsearch.advisor.briefing import bounded, one_line
from hybridsearch.errors import InvalidInput
from hybridsearch.keys import redact
from hybridsearch.objectives.project import matches

#: Oldest format first.
LOGS = ("results.tsv", "autoresearch.jsonl", ".auto/log.jsonl")
MAX_BYTES = 20 * 2**20
MAX_CHARACTERS = 6000

_VERDICTS = {
    "keep": "kept",
    "discard": "discarded",
    "crash": "crashed",
    "checks_failed": "failed its checks",
}
_PREFACE = (
    "Another tool logged these experiments, perhaps on other code or hardware. Its figures are "
    "unconfirmed, and not comparable with this study's. Each is a change from the last kept run."
)


@dataclass(frozen=True)
class Attempt:
    description: str
    status: str
    metric: str
    #: From the last kept run; None where there is none, or the run gave no number.
    change: float | None

    def __str__(self) -> str:
        figure = "" if self.change is None else f", {one_line(self.metric, 40)} {self.change:+.3g}"
        return f"- {one_line(redact(self.description), 160)} => {_VERDICTS[self.status]}{figure}"


@dataclass
class Log:
    """`metric` and `better` ("lower" or "higher") are the last segment's, where it says."""

    attempts: list[Attempt] = field(default_factory=list)
    metric: str = ""
    better: str = ""
    #: Why lines were left out.
    faults: list[str] = field(default_factory=list)
    _kept: float | None = None

    def begin(self, metric: object, better: object = None) -> None:
        self.metric, self.better, self._kept = str(metric or ""), str(better or ""), None

    def add(self, row: Mapping[str, Any]) -> None:
        status = str(row.get("status", "")).strip().lower()
        if status not in _VERDICTS:
            raise ValueError(f"the status {status[:40]!r} is none of {', '.join(_VERDICTS)}")
        # A crash is logged as 0, which would pass for a record.
        value = _number(row.get("metric")) if status in ("keep", "discard") else None
        change = None if value is None or self._kept is None else value - self._kept
        if status == "keep":
            self._kept = value
        if description := " ".join(str(row.get("description") or "").split()):
            self.attempts.append(Attempt(description, status, self.metric or "metric", change))


def _number(cell: object) -> float | None:
    text = "" if cell is None else str(cell).strip()
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"the comma in {text} could mark decimals or thousands. Write a point")
    try:
        value = float(text.replace(",", ".") or "nan")
    except ValueError:
        raise ValueError(f"the metric {text[:40]!r} is not a number") from None
    return value if math.isfinite(value) else None


def _cells(line: str, separator: str) -> list[str]:
    """A spreadsheet quotes its cells. An agent does not, and may begin one with a quote."""
    try:
        return next(csv.reader([line], delimiter=separator, strict=True))
    except csv.Error:
        return line.split(separator)


def _read_table(lines: Iterator[tuple[int, str]], log: Log) -> None:
    header = next((line for _, line in lines if "status" in line.lower()), "")
    separator = max("\t;,", key=header.count)
    names = [cell.strip() for cell in _cells(header, separator)]
    keys = [name.lower() for name in names]
    others = [key for key in keys if not re.fullmatch("|commit|status|description|memory.gb", key)]
    if not (others and {"status", "description"} <= set(keys)):
        raise ValueError("it has no header with a metric, `status` and `description`, between tabs")
    log.begin(names[keys.index(others[0])])
    for number, line in lines:
        cells = [cell.strip() for cell in _cells(line, separator)]
        if not any(cells) or cells == names:
            continue
        row = dict(zip(keys, cells, strict=False))
        try:
            if "status" not in row:
                raise ValueError(f"it has {len(cells)} columns, and the header {len(keys)}")
            log.add(row | {"metric": row.get(others[0])})
        except ValueError as error:
            log.faults.append(f"line {number}: {error}")


def _read_objects(lines: Iterator[tuple[int, str]], log: Log) -> None:
    for number, line in lines:
        try:
            row = json.loads(line)
            if not isinstance(row, dict):
                raise ValueError("it is not a JSON object")
            if row.get("type") == "config":
                log.begin(row.get("metricName"), row.get("bestDirection"))
            elif row.get("type") in (None, "run", "result"):
                log.add(row)
        except json.JSONDecodeError, RecursionError:
            log.faults.append(f"line {number}: it is not one whole JSON object")
        except ValueError as error:
            log.faults.append(f"line {number}: {error}")


def read(path: Path) -> Log:
    log = Log()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        rows = enumerate(path.read_text("utf-8-sig").split("\n"), 1)
        lines = ((number, line) for number, line in rows if line.strip())
        (_read_objects if path.suffix == ".jsonl" else _read_table)(lines, log)
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, OSError) as error:
        raise InvalidInput(f"{path} cannot be read as a log of experiments: {error}.") from None
    return log


def recall(root: Path, hidden: Sequence[str] = ()) -> list[str]:
    """Lines for a prompt, from the logs in `root`. The first are the most worth keeping.

    A log that cannot be read is a warning, since the study does not depend on it.
    """
    attempts: list[Attempt] = []
    for name in LOGS:
        if matches(name, hidden) or not (root / name).is_file():
            continue
        try:
            log = read(root / name)
        except InvalidInput as error:
            warnings.warn(f"{error} The model is not shown it.", stacklevel=1)
            continue
        if log.faults:
            warnings.warn(
                f"{root / name}, {log.faults[0]}. Lines left out: {len(log.faults)}.", stacklevel=1
            )
        attempts += log.attempts
    latest = list({attempt.description: attempt for attempt in attempts}.values())[::-1]
    kept = [attempt for attempt in latest if attempt.status == "keep"]
    kept.sort(key=lambda attempt: -abs(attempt.change or 0.0))
    dead = [attempt for attempt in latest if attempt.status != "keep"]
    # Two dead ends for each win, so that any cut keeps both kinds.
    mixed = [str(a) for three in zip_longest(kept, dead[::2], dead[1::2]) for a in three if a]
    return bounded([_PREFACE, *mixed], MAX_CHARACTERS) if mixed else []

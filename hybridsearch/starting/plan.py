"""What `init` has found out, and will write."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hybridsearch.events import Direction
from hybridsearch.repo import Files
from hybridsearch.space import Range, Value


def words(name: str) -> str:
    """`maxDepth`, `MAX_DEPTH` and `max-depth` all give "max depth"."""
    return " ".join(re.findall(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*", name)).lower()


def mentions(name: str, pattern: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", words(name)))


@dataclass
class Constant:
    """`reach` says how a trial's value gets there: through `space`, a flag, or a `tune:` comment
    that the line needs or has."""

    name: str
    value: Value
    path: str
    line: int
    reach: Literal["space", "flag", "comment", "marked"]
    range: Range | None = None
    flag: str = ""
    #: Why it is not searched, though it has a range.
    doubt: str = ""

    @property
    def searched(self) -> bool:
        return self.range is not None and not self.doubt


@dataclass
class Plan:
    root: Path
    #: Without the flags of `constants`.
    command: str
    editable: list[str]
    #: The text of the editable files, and of a scorer that may hold the seed.
    files: Files = field(default_factory=dict)
    metric: str | None = None
    direction: Direction | None = None
    gate: str | None = None
    outputs: list[str] = field(default_factory=list)
    sabotage: str | None = None
    timeout: float | None = None
    llm: str | None = None
    instructions: str = "program.md"
    #: What a new instructions file says of the task.
    task: str = ""
    #: The kind of project, where it is one that is recognised.
    kind: str = ""
    constants: list[Constant] = field(default_factory=list)
    #: What the trial run reported, beside the metric.
    others: dict[str, float] = field(default_factory=dict)

    def searched(self, *reaches: str) -> list[Constant]:
        return [c for c in self.constants if c.searched and c.reach in reaches]

    @property
    def code(self) -> Files:
        return {path: text for path, text in self.files.items() if path in self.editable}

    @property
    def full_command(self) -> str:
        return self.command + self.flags

    @property
    def flags(self) -> str:
        return "".join(f" {c.flag}={{{c.name}}}" for c in self.searched("flag"))

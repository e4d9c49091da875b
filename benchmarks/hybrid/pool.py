"""A task's base program, and the edits that stand in for a model's ideas."""

import random
import re
import tomllib
from collections import deque
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

POOLS = Path(__file__).with_name("pools")


def without_values(program: str) -> str:
    return re.sub(r"= \S+  # tune:", "=  # tune:", program)


@dataclass(frozen=True)
class Edit:
    #: What the edit was meant to be when it was written. No method sees this.
    intent: Literal["good", "retune", "useless", "harmful", "broken"]
    idea: str
    #: Hunks of a unified diff without line numbers, divided by `@@`.
    diff: str
    #: The right text, and the mistake that the first attempt has in its place.
    slip: tuple[str, str] | None = None

    def apply(self, program: str) -> str | None:
        """None if the program has this edit already, or another in the same lines."""
        present = set(without_values(program).splitlines())
        added = {line[1:] for line in without_values(self.diff).splitlines() if line[0] == "+"}
        if added <= present:
            return None
        for hunk in self.diff.split("@@\n"):
            lines = hunk.splitlines(keepends=True)
            old, new = ("\n" + "".join(x[1:] for x in lines if x[0] != sign) for sign in "+-")
            if program.count(old) != 1:
                return None
            program = program.replace(old, new)
        return program

    def first_attempt(self) -> Edit:
        return replace(self, diff=self.diff.replace(*self.slip)) if self.slip else self


@dataclass(frozen=True)
class Pool:
    goal: str
    program: str
    edit: tuple[Edit, ...]

    def repair(self, program: str) -> str | None:
        """The program without the slip that it holds, if any."""
        for edit in self.edit:
            first, right = edit.first_attempt().diff.splitlines(), edit.diff.splitlines()
            for slipped, line in zip(first, right, strict=True):
                if slipped != line and slipped[1:] in program:
                    return program.replace(slipped[1:], line[1:])
        return None


@cache
def load(task: str) -> Pool:
    return msgspec.convert(tomllib.loads((POOLS / f"{task}.toml").read_text()), Pool)


class Ideas:
    """The pool in one seed's order, which every method draws from.

    After the last edit it starts again, as a model would come back to an idea on changed code.
    """

    def __init__(self, pool: Pool, seed: int) -> None:
        self._queue = deque(random.Random(seed).sample(pool.edit, len(pool.edit)))
        self._offered: dict[Edit, set[str]] = {}
        self._drawn = 0

    @property
    def first_pass(self) -> bool:
        return self._drawn < len(self._queue)

    def draw(self, program: str) -> tuple[Edit, str] | None:
        """The next edit that fits this code and is new to it, and the edited program."""
        code = without_values(program)
        for _ in range(len(self._queue)):
            edit = self._queue[0]
            self._queue.rotate(-1)
            self._drawn += 1
            offered = self._offered.get(edit, set())
            if offered and (code in offered or (edit.intent == "broken" and not edit.slip)):
                continue
            if edited := (edit if offered else edit.first_attempt()).apply(program):
                self._offered[edit] = offered | {code}
                return edit, edited
        return None

"""A study's direction, for code that was written against Optuna's."""

from __future__ import annotations

from enum import Enum, StrEnum


class Direction(StrEnum):
    """A string that also equals Optuna's `StudyDirection` of the same name.

    Callbacks compare the two, and with a plain string would take every study to go the other way.
    """

    MINIMIZE = "minimize"
    MAXIMIZE = "maximize"

    def __eq__(self, other: object) -> bool:
        return self.name == other.name if isinstance(other, Enum) else str(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(str(self))

    def __repr__(self) -> str:
        return repr(str(self))

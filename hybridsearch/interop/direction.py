"""A study's direction, for code that was written against Optuna's."""

from enum import Enum, StrEnum
from typing import Any, get_args

from hybridsearch import events as ev
from hybridsearch.errors import InvalidInput
from hybridsearch.unsupported import ONE_OBJECTIVE


def as_direction(given: object) -> ev.Direction:
    name: Any = given.name.lower() if isinstance(given, Enum) else given
    if name not in get_args(ev.Direction):
        hint = f" {ONE_OBJECTIVE}" if isinstance(given, list | tuple) else ""
        raise InvalidInput(f'`direction` must be "minimize" or "maximize", not {given!r}.{hint}')
    direction: ev.Direction = name
    return direction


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

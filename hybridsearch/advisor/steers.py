"""Reading a steer out of a model's reply."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import structs

from hybridsearch.advisor.edits import Unusable
from hybridsearch.events import Steered
from hybridsearch.space import Choice, Params, Range, Space, Value

MAX_POINTS = 3
#: How far a recentred parameter may stray, as a share of its range.
RADIUS = 0.15

_START = re.compile(r'\{\s*"(?:try|recent(?:re|er)|narrow|widen|fix)"\s*:')


class _Written(msgspec.Struct, forbid_unknown_fields=True, rename={"points": "try"}):
    points: list[Params] | Params = []
    recentre: Params = {}
    recenter: Params = {}
    narrow: dict[str, list[Value]] = {}
    widen: list[str] = []
    fix: Params = {}


@dataclass(frozen=True)
class Steer:
    points: list[Params]
    focus: Steered = field(default_factory=Steered)


def holds_steer(reply: str) -> bool:
    return bool(_START.search(reply)) and "<<<<<<<" not in reply


def read_steer(reply: str, space: Space) -> Steer:
    if not (start := _START.search(reply)):
        raise Unusable("The reply holds no JSON object with a steer.")
    try:
        written = msgspec.convert(json.JSONDecoder().raw_decode(reply, start.start())[0], _Written)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise Unusable(f"The steer cannot be read: {error}.") from None
    listed = [written.points] if isinstance(written.points, dict) else written.points
    fixed, centre = _point(written.fix, space), _point(written.recentre | written.recenter, space)
    points = [_point(point, space) for point in [centre, *listed] if point][:MAX_POINTS]
    within = {name: _around(space[name], value, RADIUS) for name, value in centre.items()}
    for name, values in written.narrow.items():
        within[name] = _between(_range(name, space), [_value(name, v, space) for v in values])
    within |= {name: _between(space[name], [value]) for name, value in fixed.items()}
    for name in written.widen:
        _range(name, space)
    if not (points or within or written.widen):
        raise Unusable("The steer is empty.")
    return Steer([fixed | point for point in points], Steered(within, tuple(written.widen)))


def _range(name: str, space: Space) -> Range:
    if name not in space:
        raise Unusable(f"There is no parameter {name!r:.100}. There are: {', '.join(space)}.")
    return space[name]


def _value(name: str, value: Any, space: Space) -> Value:
    range_ = _range(name, space)
    number = isinstance(value, int | float) and not isinstance(range_, Choice)
    if not (range_.low <= value <= range_.high if number else value in range_):  # type: ignore[union-attr]
        raise Unusable(f"{name} cannot be {value!r:.100}: its range is {range_}.")
    return range_.nearest(value)


def _point(params: Params, space: Space) -> Params:
    return {name: _value(name, value, space) for name, value in params.items()}


def _between(range_: Range, values: list[Any]) -> Range:
    if not values:
        raise Unusable('"narrow" takes [LOW, HIGH], or a list of choices.')
    if isinstance(range_, Choice):
        return Choice(values)
    return structs.replace(range_, low=min(values), high=max(values), default=None)


def _around(range_: Range, value: Value, radius: float) -> Range:
    if isinstance(range_, Choice):
        return Choice([value])
    unit = range_.to_unit(value)
    return _between(range_, [range_.from_unit(unit + side * radius) for side in (-1, 1)])

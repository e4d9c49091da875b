"""The places in a source file where a parameter's value is written."""

import ast
import json
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hybridsearch.space import Choice, Int, Range, Value, as_value

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}


@dataclass(frozen=True)
class Slot:
    name: str
    line: int
    start: int
    end: int
    present: Value
    range: Range
    #: How the file's own language writes each choice, by the `repr` of its value.
    spellings: Mapping[str, str] = field(default_factory=dict)
    python: bool = True

    def spell(self, value: Value, old: str) -> str:
        spelling = self.spellings.get(repr(value))
        if isinstance(value, int | float) and (kind := self._kind()) and type(value) is not kind:
            value, spelling = kind(value), None
        if value == self.present and (
            type(value) is type(self.present) or not isinstance(self.range, Choice)
        ):
            return old
        if spelling:
            return spelling
        if isinstance(value, bool) and old in ("true", "false"):
            return repr(value).lower()
        if isinstance(value, str) and old.startswith('"'):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, float) and "." not in repr(value):
            return repr(value).replace("e", ".0e")  # YAML reads 1e-05 as a string.
        return repr(value)

    def _kind(self) -> type | None:
        """The constant's own type, if that holds all of its values: `1 / 8` is not `1 / 8.0`."""
        kind = type(self.present)
        if not isinstance(self.range, Choice):
            return float if kind is float and isinstance(self.range, Int) else None
        numbers = [choice for choice in self.range.choices if isinstance(choice, int | float)]
        if kind not in (bool, int, float):
            return None
        converted = list(map(kind, numbers))
        # Python's libraries take `1` for a count and `1.0` for a share, so a mixture is meant.
        mixed = self.python and {int, float} <= set(map(type, numbers))
        distinct = len(set(converted)) == len(set(map(repr, numbers)))
        return kind if converted == numbers and distinct and not mixed else None


def rewrite(text: str, slots: list[Slot], spell: Callable[[Slot, str], str]) -> str:
    for slot in sorted(slots, key=lambda slot: -slot.start):
        text = text[: slot.start] + spell(slot, text[slot.start : slot.end]) + text[slot.end :]
    return text


def evaluate(node: ast.expr) -> Value:
    """A literal, or arithmetic on literal numbers such as `2**19`. Raises ValueError otherwise."""
    try:
        if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            left, right = _number(node.left), _number(node.right)
            if isinstance(node.op, ast.Pow | ast.LShift) and abs(right) > 1024:
                raise ValueError("too large")
            value = _ARITHMETIC[type(node.op)](left, right)
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            value = -_number(node.operand)
        else:
            value = ast.literal_eval(node)
        if isinstance(value, dict | set | bytes | complex | type(...)):
            raise ValueError("not a plain value")
        if isinstance(value, int | float) and not math.isfinite(value):
            raise ValueError("not finite")
    except (ArithmeticError, TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return as_value(value)


def _number(node: ast.expr) -> float:
    if not isinstance(value := evaluate(node), int | float):
        raise ValueError("not a number")
    return value

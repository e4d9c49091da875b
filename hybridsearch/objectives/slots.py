"""The places in a source file where a parameter's value is written."""

import ast
import json
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hybridsearch.space import Choice, Range, Value, as_value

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

    def spell(self, value: Value, old: str) -> str:
        if value == self.present and (
            type(value) is type(self.present) or not isinstance(self.range, Choice)
        ):
            return old
        if repr(value) in self.spellings:
            return self.spellings[repr(value)]
        if isinstance(value, str) and old.startswith('"'):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, float) and "." not in repr(value):
            return repr(value).replace("e", ".0e")  # YAML reads 1e-05 as a string.
        return repr(value)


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

"""What a function or an object consists of."""

import contextlib
import dis
from bisect import bisect_left
from collections.abc import Iterator
from types import CodeType, FunctionType, LazyImportType
from typing import Any


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def instructions(code: CodeType) -> list[tuple[str, Any]]:
    """What a function does, free of its comments, layout, docstring and line numbers."""
    found = []
    for inner in _codes(code):
        steps = [
            step
            for step in dis.get_instructions(inner)
            if step.opname not in ("NOP", "EXTENDED_ARG") and not isinstance(step.argval, CodeType)
        ]
        # A class's body loads its own line number, and stores it.
        steps = [s for s, then in zip(steps, [*steps[1:], None], strict=True) if not _is_line(then)]
        offsets = [step.offset for step in steps]
        # Where a jump lands tells which block a statement is in.
        found += [
            (s.opname, bisect_left(offsets, s.argval) if s.opcode in dis.hasjump else s.argval)
            for s in steps
        ]
    return found


def _is_line(step: dis.Instruction | None) -> bool:
    return step is not None and (step.opname, step.argval) == ("STORE_NAME", "__firstlineno__")


def resolved(value: Any) -> Any:
    """What a `lazy import` stands for, or None where it fails, as its first use then will."""
    if not isinstance(value, LazyImportType):
        return value
    with contextlib.suppress(Exception):
        return value.resolve()
    return None


def attributes_of(thing: Any) -> dict[str, Any] | None:
    """Those of an object that consists of nothing else, as its pickle would hold them."""
    with contextlib.suppress(Exception):  # Arbitrary objects fail in arbitrary ways.
        _, arguments, state, *items = thing.__reduce_ex__(4)
        if arguments in ((), (type(thing),)) and not any(items):
            parts = state if isinstance(state, tuple) else (state,)
            return {name: value for part in parts for name, value in (part or {}).items()}
    return None


def closure_of(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # Not assigned yet.
            found[name] = cell.cell_contents
    return found

"""What a function or an object consists of."""

import contextlib
import dis
import functools
import importlib
import re
import sys
from annotationlib import Format, call_evaluate_function
from bisect import bisect_left
from collections.abc import Iterator, Set
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any, NamedTuple, TypeAliasType

CachedFunction = type(functools.cache(print))
#: The compiler joins two loads or stores of local names, but only within one line.
_FUSED = {
    name: re.findall(r"(?:LOAD|STORE)_FAST", name) for name in dis.opmap if name.count("_FAST") == 2
}


class Place(NamedTuple):
    """A global of a module, or with `owner` an attribute of one of its classes."""

    module: str
    name: str
    owner: str = ""
    #: It stands for what the cached function of that name returns.
    called: bool = False


class Globals(NamedTuple):
    """Of a function's globals, those that an edit is not given, and those that it must share."""

    hidden: frozenset[str]
    shared: frozenset[str]


def holder(place: Place) -> Any:
    classes = filter(None, place.owner.split("."))
    return functools.reduce(getattr, classes, importlib.import_module(place.module))


def codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


def instructions(code: CodeType) -> list[tuple[str, Any]]:
    """What a function does, free of its comments, layout, docstring and line numbers."""
    found: list[tuple[str, Any]] = []
    for inner in codes(code):
        steps = [
            (step, *part)
            for step in dis.get_instructions(inner)
            if step.opname not in ("NOP", "EXTENDED_ARG") and not isinstance(step.argval, CodeType)
            for part in _unfused(step)
        ]
        offsets = [step.offset for step, _, _ in steps]
        for step, name, value in steps:
            if (name, value) == ("STORE_NAME", "__firstlineno__"):
                found.pop()  # A class's body has just loaded its own line number.
            # Where a jump lands tells which block a statement is in.
            jumps = step.opcode in dis.hasjump
            found.append((name, bisect_left(offsets, value) if jumps else value))
    return found


def _unfused(step: dis.Instruction) -> list[tuple[str, Any]]:
    if names := _FUSED.get(step.opname):
        return list(zip(names, step.argval, strict=True))
    return [(step.opname.removesuffix("_BORROW"), step.argval)]


def resolved(scope: dict[str, Any], name: str) -> Any:
    """A global, with a `lazy import` carried out as its first use would. One that fails stays."""
    if isinstance(scope[name], LazyImportType):
        with contextlib.suppress(Exception):
            scope[name] = scope[name].resolve()
    return scope[name]


def load_submodules(package: ModuleType, attributes: Set[str]) -> None:
    """`lazy import a.b` leaves `b` out of `a` until code asks for it."""
    prefix = f"{package.__name__}."
    for name in list(sys.lazy_modules):
        if name.startswith(prefix) and set(name.removeprefix(prefix).split(".")) <= attributes:
            with contextlib.suppress(Exception):  # If it cannot be imported, the trial will say so.
                importlib.import_module(name)


def aliased(alias: TypeAliasType) -> Any:
    """What a `type` statement stands for, or its text where that names something undefined."""
    try:
        return alias.__value__
    except NameError, ImportError:
        return call_evaluate_function(alias.evaluate_value, Format.STRING)


def attributes_of(thing: Any) -> dict[str, Any] | None:
    """Those of an object that consists of nothing else, as its pickle would hold them."""
    with contextlib.suppress(Exception):  # Arbitrary objects fail in arbitrary ways.
        _, arguments, state, *items = thing.__reduce_ex__(4)
        if arguments in ((), (type(thing),)) and not any(items):
            parts = state if isinstance(state, tuple) else (state,)
            return {name: value for part in parts for name, value in (part or {}).items()}
    return None


def beside_items(thing: Any) -> dict[str, Any]:
    """What an object holds apart from its items, or a Pydantic model apart from its fields."""
    if isinstance(thing, dict | frozendict):
        attributes = getattr(thing, "__dict__", {})
        return {name: value for name, value in attributes.items() if name not in thing}
    names = ("__pydantic_extra__", "__pydantic_private__")
    return {name: getattr(thing, name) for name in names if hasattr(type(thing), name)}


def closure_of(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # Not assigned yet.
            found[name] = cell.cell_contents
    return found

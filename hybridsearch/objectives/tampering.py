"""Noticing that an edit has changed the scorer, with which it shares a process."""

import builtins
import functools
import sys
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

from hybridsearch.objectives.reach import Reach

#: The `__name__` under which an edit runs.
EDIT_MODULE = "hybridsearch_edit"


class _ScorersReach(Reach):
    """Stops at the editable functions, whose own state is theirs to change."""

    def _function(self, function: FunctionType, term: str | None = None) -> None:
        names = {(other.__module__, other.__qualname__) for other in self._editable}
        if (function.__module__, function.__qualname__) not in names:
            super()._function(function, term)

    def _split(self, value: Any) -> tuple[object, dict[str, object]]:
        """A field that the scorer sets may first change on an edit's trial, and be blamed on it."""
        return super()._split(value) if type(value) is dict else (value, {})

    def _paths(self, values: list[object], *, lists: bool) -> None:
        """Files are not the concern of this process."""

    def _file(self, value: object) -> None:
        """Nor are those that its data names."""


class Audit:
    """Made before the edit is loaded. The user's own code is audited too, which releases whatever
    it changes itself."""

    def __init__(
        self, roles: Mapping[str, Callable[..., Any] | None], editable: Iterable[FunctionType]
    ) -> None:
        self._roles = {role: function for role, function in roles.items() if function}
        self._editable = list(editable)
        reach = _ScorersReach(self._roles, self._editable)
        self._terms = reach.terms
        modules = [builtins, *(sys.modules[name] for name in reach.libraries)]
        self._members = [(module, dict(vars(module))) for module in modules]

    def changes(self, edited_files: Container[str]) -> tuple[str, ...]:
        now = _ScorersReach(self._roles, self._editable).terms
        found = [
            term
            for term, value in self._terms.items()
            if now.get(term) != value and not term.startswith("package ")
        ]
        found += self._swapped()
        found += _planted(edited_files) if edited_files else ()
        return tuple(f"{term} in memory" for term in dict.fromkeys(found))

    def _swapped(self) -> Iterator[str]:
        """Libraries wrap each other's functions as they are imported, but keep their names."""
        for module, members in self._members:
            for name, old in members.items():
                new = vars(module).get(name)
                if new is not old and callable(old) and _name(new) != _name(old):
                    yield f"code of {module.__name__}.{name}"


def _name(function: object) -> object:
    return getattr(function, "__name__", None)


def _planted(files: Container[str]) -> Iterator[str]:
    """The members of modules, and of their classes, that are now an edit's code."""

    def from_edit(value: object) -> bool:
        kind = type(value)
        if kind in (staticmethod, classmethod, MethodType, property, functools.partial):
            inner = (getattr(value, name, None) for name in ("__func__", "fget", "func"))
            return any(map(from_edit, filter(None, inner)))
        if kind is FunctionType:
            return value.__code__.co_filename in files  # type: ignore[attr-defined]
        return vars(value if issubclass(kind, type) else kind).get("__module__") == EDIT_MODULE

    # Silencing warnings is common, and moves no score. Later imports copy the replacement.
    visited = set(map(id, vars(warnings).values()))
    for module_name, module in list(sys.modules.items()):
        if module_name == EDIT_MODULE or not isinstance(module, ModuleType):
            continue
        for name, value in list(vars(module).items()):
            if id(value) in visited:
                continue
            visited.add(id(value))
            members = vars(value).values() if issubclass(type(value), type) else ()
            if from_edit(value) or any(map(from_edit, members)):
                yield f"code of {module_name}.{name}"

"""Sending the user's functions to another process."""

import functools
import io
import operator
from annotationlib import ForwardRef
from collections.abc import Callable
from types import FunctionType, LazyImportType
from typing import Any, TypeAliasType

import cloudpickle

from hybridsearch.objectives.introspection import aliased

_CACHED = type(functools.cache(print))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, LazyImportType):
            try:
                return operator.getitem, ((thing.resolve(),), 0)
            except ImportError:
                return _failing_import, (repr(thing).split("'")[1],)
        if isinstance(thing, ForwardRef):  # It holds all the globals of its module.
            return ForwardRef, (thing.__forward_arg__,)
        # These go by their names, under which no other process finds a script's.
        if isinstance(thing, _CACHED) and thing.__module__ == "__main__":
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        if isinstance(thing, sentinel) and thing.__module__ == "__main__":
            return sentinel, (thing.__name__,)
        if isinstance(thing, TypeAliasType) and thing.__module__ == "__main__":
            # The value comes afterwards, since it may hold the alias.
            heading = thing.__name__ + "[*Ts]" * bool(thing.__type_params__)
            return _alias, (heading,), {"_aliased": aliased(thing)}, None, None, _define_alias
        try:
            return super().reducer_override(thing)
        except NameError, ImportError:  # An annotation names what only a type checker imports.
            return super().reducer_override(_without_annotations(thing))


def _without_annotations(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__,
        function.__closure__, function.__kwdefaults__,
    )  # fmt: skip
    functools.update_wrapper(copy, function, ("__module__", "__qualname__", "__doc__"), ())
    copy.__dict__ = vars(function)
    return copy


def _declared(statement: str) -> Any:
    scope: dict[str, Any] = {}
    exec(statement, scope)
    return scope.popitem()[1]


def _failing_import(name: str) -> Any:
    """It raises in the trial when it is used, as it would have here."""
    module, _, member = name.rpartition(".")
    return _declared(f"lazy from {module} import {member}" if module else f"lazy import {member}")


def _alias(heading: str) -> Any:
    return _declared(f"type {heading} = _aliased")


def _define_alias(alias: Any, value: dict[str, Any]) -> None:
    alias.evaluate_value.__globals__.update(value)


def _cached(function: Callable[..., Any], settings: dict[str, Any]) -> Any:
    return functools.lru_cache(**settings)(function)


def dumps(thing: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(thing)
    return file.getvalue()

"""Sending the user's functions to another process."""

import functools
import io
import operator
from annotationlib import ForwardRef
from collections.abc import Callable
from types import FunctionType, LazyImportType
from typing import Any

import cloudpickle

from hybridsearch.objectives.introspection import resolved

_CACHED = type(functools.cache(print))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, LazyImportType):
            return operator.getitem, ((resolved(thing),), 0)
        if isinstance(thing, ForwardRef):  # It holds all the globals of its module.
            return ForwardRef, (thing.__forward_arg__,)
        # These go by their names, under which no other process finds a script's.
        if isinstance(thing, _CACHED) and thing.__module__ == "__main__":
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        if isinstance(thing, sentinel) and thing.__module__ == "__main__":
            return sentinel, (thing.__name__,)
        try:
            return super().reducer_override(thing)
        except NameError:  # An annotation names what only a type checker imports.
            return super().reducer_override(_without_annotations(thing))


def _without_annotations(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__,
        function.__closure__, function.__kwdefaults__,
    )  # fmt: skip
    functools.update_wrapper(copy, function, ("__module__", "__qualname__", "__doc__"), ())
    copy.__dict__ = vars(function)
    return copy


def _cached(function: Callable[..., Any], settings: dict[str, Any]) -> Any:
    return functools.lru_cache(**settings)(function)


def dumps(thing: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(thing)
    return file.getvalue()

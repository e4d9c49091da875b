"""Digests of Python values that are the same in every process."""

import contextlib
import hashlib
import logging
import os
from annotationlib import ForwardRef
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any, TypeAliasType

from hybridsearch.objectives.introspection import aliased, beside_items

ATOMS = (type(None), bool, int, float, complex, str, bytes)
_MAX_DEPTH = 40


class Hasher:
    """Modules, functions and classes go by their names, and are handed to any subclass."""

    def __init__(self) -> None:
        self._open: set[int] = set()

    def _module(self, name: str | None) -> None: ...

    def _definition(self, value: FunctionType | type) -> None: ...

    def digest(self, value: object) -> str:
        hasher = hashlib.sha256()
        self._feed(value, hasher.update)
        return hasher.hexdigest()[:20]

    def _feed(self, value: Any, put: Callable[[Any], None]) -> None:
        if type(value) in ATOMS:
            put(b"%a," % (value,))
        elif id(value) not in self._open and len(self._open) < _MAX_DEPTH:
            self._open.add(id(value))
            put(b"<%a" % type(value).__qualname__)
            self._feed_parts(value, put)
            put(b">")
            self._open.remove(id(value))

    def _feed_parts(self, value: Any, put: Callable[[Any], None]) -> None:
        origin = str(type(value).__module__).partition(".")[0]
        if isinstance(value, ModuleType):
            self._module(value.__name__)
            put(value.__name__.encode())
        elif isinstance(value, FunctionType | type):
            put(value.__qualname__.encode())
            self._definition(value)
        elif isinstance(value, ForwardRef):  # It holds all the globals of its module.
            put(value.__forward_arg__.encode())
        elif isinstance(value, TypeAliasType):
            self._feed(aliased(value), put)
        elif isinstance(value, list | tuple):
            if set(map(type, value)).issubset(ATOMS):
                put(b"%a" % (list(value),))
            else:
                for item in value:
                    self._feed(item, put)
        elif isinstance(value, dict | frozendict):
            self._feed([list(value), list(value.values())], put)
            if attributes := beside_items(value):
                self._feed(attributes, put)
        elif isinstance(value, set | frozenset):
            self._feed(sorted(map(self.digest, value)), put)
        elif origin in ("hybridsearch", "optuna") or isinstance(
            value, logging.Logger | type(os.environ)
        ):
            return
        else:
            # Arbitrary objects fail in arbitrary ways. Such a one is known by its type alone.
            with contextlib.suppress(Exception):
                self._feed_object(value, origin, put)

    def _feed_object(self, value: Any, origin: str, put: Callable[[Any], None]) -> None:
        self._definition(type(value))
        if origin == "torch" and hasattr(value, "data_ptr"):  # Its pickle holds an address.
            put(b"%a" % ((value.dtype, value.requires_grad),))
            value = value.detach().cpu()
            self._feed((value.float() if value.element_size() == 2 else value).numpy(), put)
        elif origin == "pandas" and hasattr(value, "columns"):  # Its pickle shows its layout.
            self._feed([[name, column] for name, column in value.items()], put)
        elif origin == "pandas" and hasattr(value, "to_numpy"):
            kind = value.dtype
            order = hasattr(kind, "categories") and [kind.categories, kind.ordered]
            labels = [getattr(value, name, None) for name in ("index", "name")]
            self._feed([value.to_numpy(), str(kind), order, labels], put)
        elif origin == "numpy" and hasattr(value, "dtype"):
            put(b"%a" % ((value.dtype, value.shape),))
            if value.dtype.hasobject:
                self._feed(value.tolist(), put)
            else:
                put(value.reshape(-1).view("u1"))
        elif origin == "scipy" and hasattr(value, "tocoo"):  # It sorts itself when first used.
            matrix = value.tocsr().sorted_indices()
            self._feed([matrix.shape, matrix.data, matrix.indices, matrix.indptr], put)
        elif hasattr(value, "__wrapped__"):
            self._feed(value.__wrapped__, put)
        else:
            reduced = value.__reduce_ex__(4)
            self._feed([list(p) if isinstance(p, Iterator) else p for p in reduced], put)

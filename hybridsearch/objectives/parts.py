"""The data of modules, taken apart so that two processes can tell which parts they share."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from functools import cache
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from hybridsearch.objectives.hashing import ATOMS, Hasher
from hybridsearch.objectives.introspection import (
    Place,
    attributes_of,
    beside_items,
    closure_of,
    holder,
    instructions,
)
from hybridsearch.objectives.ownership import is_own

#: A place, then the keys or attributes that lead on from it.
type Address = tuple[Any, ...]

#: Data with more entries is one part, as is what lies deeper, or beyond so many parts of a place.
_MAX_ENTRIES, _MAX_DEPTH, _MAX_PARTS = 500, 8, 5000
#: Such a value that each import makes anew is a time, an id or a scratch folder.
_STAMPS = (*ATOMS, PurePath, date, UUID)
_GENERATORS = {"random.Random", "torch.Generator", "numpy.Generator", "numpy.RandomState"}


def is_generator(thing: object) -> bool:
    kind = type(thing)
    return f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}" in _GENERATORS


class _Held:
    """The data in a function: its closure by name, and its defaults by position or as `name=`."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def entries(self) -> dict[Any, Any]:
        function = self._function
        keywords = {f"{name}=": value for name, value in (function.__kwdefaults__ or {}).items()}
        closure = {name: v for name, v in closure_of(function).items() if name != "__class__"}
        return {**closure, **dict(enumerate(function.__defaults__ or ())), **keywords}

    def __getitem__(self, key: Any) -> Any:
        return self.entries()[key]

    def __setitem__(self, key: Any, value: object) -> None:
        function: Any = self._function
        if isinstance(key, int):
            old = function.__defaults__
            function.__defaults__ = (*old[:key], value, *old[key + 1 :])
        elif key.endswith("="):
            function.__kwdefaults__[key[:-1]] = value
        else:
            function.__closure__[function.__code__.co_freevars.index(key)].cell_contents = value


def has_entries(value: object) -> bool:
    return _entries(value) is not None


def members(thing: Any) -> Any:
    if isinstance(thing, FunctionType):
        return _Held(thing)
    return thing if isinstance(thing, dict) else vars(thing)


def locate(address: Address) -> Any:
    place, *keys = address
    found = getattr(holder(place), place.name)
    if place.called:
        found = found()
    for key in keys:
        found = members(found)[key]
    return found


class _Steady(Hasher):
    def _feed_parts(self, value: Any, put: Callable[[Any], None]) -> None:
        if isinstance(value, FunctionType):
            nameless = value.__name__ == "<lambda>"
            self._feed([value.__module__, nameless and instructions(value.__code__)], put)
        if not is_generator(value):  # Each process draws for itself.
            super()._feed_parts(value, put)


def _entries(value: Any) -> dict[Any, Any] | None:
    """Those of a small dictionary, a user's function, or an object that is just its attributes."""
    if isinstance(value, FunctionType):
        return _Held(value).entries() if is_own(value.__module__) else None
    if not isinstance(value, dict):
        own = getattr(value, "__dict__", None)
        # To reduce an array or a table would copy it.
        state = attributes_of(value) if own and not hasattr(type(value), "shape") else None
        state = state and state.get("__dict__", state)  # Pydantic's has it within.
        plain = own and state and all(own.get(name, ...) is part for name, part in state.items())
        value = state if plain else None
    small = value is not None and len(value) <= _MAX_ENTRIES
    return value if small and all(type(key) in (str, int) for key in value) else None


def _giving(value: object) -> Callable[[], object]:
    return cache(lambda: value)


class Changes(NamedTuple):
    values: dict[Address, object]
    gone: list[Address]
    #: The order of each dictionary whose keys have changed.
    keys: dict[Address, list[Any]]

    def apply(self) -> None:
        for address in self.gone:
            if isinstance(owner := members(locate(address[:-1])), dict):
                owner.pop(address[-1], None)
        for address, value in self.values.items():
            place, *keys = address
            if keys:
                members(locate(address[:-1]))[keys[-1]] = value
            else:
                setattr(holder(place), place.name, _giving(value) if place.called else value)
        for address, keys in self.keys.items():
            table = locate(address)
            for key in filter(table.__contains__, keys) if list(table) != keys else ():
                table[key] = table.pop(key)


class Parts:
    NONE = _Steady().digest(None)

    def __init__(self, places: Iterable[Place]) -> None:
        #: An address comes before those that lead on from it.
        self.digests: dict[Address, str] = {}
        self._values: dict[Address, object] = {}
        self._first: dict[int, Address] = {}
        self._opened: dict[Address, list[Any]] = {}
        for place in places:
            self._limit = len(self.digests) + _MAX_PARTS
            try:
                value = locate((place,))
            except Exception:  # noqa: BLE001 - It is missing, or the user's function has failed.
                continue
            self._add((place,), value)

    def _add(self, address: Address, value: object) -> None:
        self._values[address] = value
        first = address if isinstance(value, ATOMS) else self._first.setdefault(id(value), address)
        room = len(address) <= _MAX_DEPTH and len(self.digests) < self._limit
        if first != address:
            self.digests[address] = f"as {first}"
        elif not room or (entries := _entries(value)) is None:
            self.digests[address] = _Steady().digest(value)
        else:
            kind = value if isinstance(value, FunctionType) else type(value)
            self.digests[address] = _Steady().digest([kind, beside_items(value)])
            self._opened[address] = list(entries)
            for key, part in entries.items():
                self._add((*address, key), part)

    def compared_with(
        self, theirs: dict[Address, str], again: dict[Address, str]
    ) -> tuple[Changes, dict[int, Address], set[Address]]:
        """What makes an import's parts ours, by id the objects that it has too, and drawn data.

        What two imports disagree on is left to each. Copies of it may lie anywhere, in a cache or
        an open file, and would no longer fit.
        """
        unsteady = self._unsteady(theirs, again)
        changed: dict[Address, object] = {}
        alike: dict[Address, object] = {}
        for address, value in self._values.items():
            first = self._first.get(id(value), address)
            if (len(address) == 1 or address[:-1] in alike) and not {address, first} & unsteady:
                # An object's second name follows its first.
                same = self.digests[address] == theirs.get(address)
                kept = same and (first == address or first in alike)
                (alike if kept else changed)[address] = value
        shaken = {address[:-1] for address in unsteady}
        order = defaultdict(list)
        for address in theirs:
            order[address[:-1]].append(address[-1])
        keys = {
            address: own
            for address, own in self._opened.items()
            if isinstance(alike.get(address), dict) and address not in shaken
            if own != order[address]
        }
        gone = [a for a in theirs if a[:-1] in alike and a not in self._values and a in again]
        drawn = {a for a in unsteady if not isinstance(self._values.get(a), _STAMPS)}
        # Under the objective's own name for it, drawn data stays the caller's.
        holders = {address[:end] for address in drawn for end in range(1, len(address))}
        shared = {
            key: address
            for key, address in self._first.items()
            if address in alike and address not in holders and not _has_name(alike[address])
        }
        return Changes(changed, gone, keys), shared, drawn

    def _unsteady(self, theirs: dict[Address, str], again: dict[Address, str]) -> set[Address]:
        found = {a for a in theirs.keys() | again.keys() if theirs.get(a) != again.get(a)}
        # In a table of positions that is drawn anew, some agree by chance.
        for address, keys in self._opened.items():
            parts = [(*address, key) for key in keys]
            if len(found.intersection(parts)) > 1 and all(
                type(self._values[part]) is int for part in parts
            ):
                found.add(address)
        return found


def _has_name(value: object) -> bool:
    """Whether another process finds it without an address."""
    named = isinstance(value, FunctionType | type | ModuleType)
    return named and "<" not in getattr(value, "__qualname__", "")

"""The data of modules, taken apart so that two processes can tell which parts they share."""

from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

from hybridsearch.objectives.hashing import Hasher
from hybridsearch.objectives.introspection import Place, attributes_of, holder

#: A place, then the keys or attributes that lead on from it.
type Address = tuple[Place, *tuple[Any, ...]]

#: Data with more entries than this is one part, as is whatever lies deeper.
_MAX_ENTRIES, _MAX_DEPTH = 500, 8
_VALUES = int | float | complex | str | bytes | None
_GENERATORS = {"random.Random", "torch.Generator", "numpy.Generator", "numpy.RandomState"}


def is_generator(thing: object) -> bool:
    kind = type(thing)
    return f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}" in _GENERATORS


def members(thing: Any) -> Any:
    return thing if isinstance(thing, dict) else vars(thing)


def locate(address: Address) -> Any:
    place, *keys = address
    found = getattr(holder(place), place.name)
    for key in keys:
        found = members(found)[key]
    return found


class _Steady(Hasher):
    def _feed_parts(self, value: Any, put: Callable[[Any], None]) -> None:
        if isinstance(value, FunctionType):
            put(b"%a" % (value.__module__,))
        if not is_generator(value):  # Each process draws for itself.
            super()._feed_parts(value, put)


def _entries(value: Any) -> dict[Any, Any] | None:
    """Those of a small dictionary, or of an object that is nothing but its attributes."""
    if not isinstance(value, dict):
        own = getattr(value, "__dict__", None)
        # To reduce an array or a table would copy it.
        state = attributes_of(value) if own and not hasattr(type(value), "shape") else None
        plain = own and state and all(own.get(name, ...) is part for name, part in state.items())
        value = state if plain else None
    small = value is not None and len(value) <= _MAX_ENTRIES
    return value if small and all(type(key) in (str, int) for key in value) else None


class Parts:
    NONE = _Steady().digest(None)

    def __init__(self, places: Iterable[Place]) -> None:
        #: An address comes before those that lead on from it.
        self.digests: dict[Address, str] = {}
        self._values: dict[Address, object] = {}
        self._first: dict[int, Address] = {}
        self._opened: set[Address] = set()
        for place in places:
            if hasattr(holder(place), place.name):
                self._add((place,), locate((place,)))

    def _add(self, address: Address, value: object) -> None:
        self._values[address] = value
        first = (
            address if isinstance(value, _VALUES) else self._first.setdefault(id(value), address)
        )
        if first != address:
            self.digests[address] = f"as {first}"
        elif len(address) > _MAX_DEPTH or (entries := _entries(value)) is None:
            self.digests[address] = _Steady().digest(value)
        else:
            self.digests[address] = f"a {type(value).__qualname__}"
            self._opened.add(address)
            for key, part in entries.items():
                self._add((*address, key), part)

    def compared_with(
        self, theirs: dict[Address, str]
    ) -> tuple[dict[Address, object], list[Address], dict[int, Address]]:
        """The parts that differ, those that only they have, and by id the objects that both do."""
        changed: dict[Address, object] = {}
        alike: dict[Address, object] = {}
        for address, value in self._values.items():
            if len(address) == 1 or address[:-1] in alike:
                # An object's second name follows its first.
                same = self.digests[address] == theirs.get(address)
                first = self._first.get(id(value), address)
                (alike if same and (first == address or first in alike) else changed)[address] = (
                    value
                )
        kept = self._opened & alike.keys()
        gone = [a for a in theirs if a[:-1] in kept and a not in self._values]
        shared = {
            key: address
            for key, address in self._first.items()
            if address in alike and not isinstance(alike[address], FunctionType | type)
        }
        return changed, gone, shared

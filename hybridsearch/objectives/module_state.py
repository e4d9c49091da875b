"""What a trial's process cannot get by importing: the caller's changes to modules and libraries."""

import contextlib
import importlib
import mmap
import pickle
import sys
from collections.abc import Iterator, Set
from types import FunctionType
from typing import Any, NamedTuple

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.hashing import Hasher
from hybridsearch.objectives.introspection import Place, holder
from hybridsearch.objectives.reach import Reach, is_own
lazy from hybridsearch.objectives.pickling import dumps, is_generator

#: In a pickle that holds the code of a function.
_BY_VALUE = b"_make_function"
#: The settings that change what a library computes: its getter, and its setter.
_SETTINGS = {
    "sklearn": [("get_config", "set_config")],
    "torch": [
        ("get_default_dtype", "set_default_dtype"),
        ("get_float32_matmul_precision", "set_float32_matmul_precision"),
        ("are_deterministic_algorithms_enabled", "use_deterministic_algorithms"),
    ],
}


class _Heading(NamedTuple):
    place: Place
    #: None replaces whatever the import gives.
    digest: str | None
    #: Of the pickle that follows; 0 for what cannot be pickled.
    size: int


def pack(functions: object, reach: Reach, sent: Set[str]) -> bytes:
    """Pickles, one after another. `sent` are the modules that travel by value, with their data."""
    packages = {name.partition(".")[0] for name in reach.libraries}
    settings = [
        (package, setter, getattr(sys.modules[package], getter)())
        for package in sorted(packages & _SETTINGS.keys())
        for getter, setter in _SETTINGS[package]
    ]
    pickles, bound = [dumps(settings)], {}
    # What has two names here must be one object there, or a change to it would be lost.
    places: dict[int, Place] = {}
    for place, value in _imported(reach, sent):
        try:
            pickled = dumps(value, places)
        except Exception:  # noqa: BLE001 - The trial's import may make its like, as with a lock.
            pickled = b""
        # An edit reaches a function only in the one pickle that holds the editable ones.
        if _BY_VALUE in pickled:
            bound[place] = value
            continue
        always = id(value) in places or is_generator(getattr(value, "bit_generator", value))
        digest = None if always and pickled else _digest(value, sent=bool(pickled))
        pickles += [dumps(_Heading(place, digest, len(pickled))), pickled]
        if not isinstance(value, int | float | str | bytes | type | FunctionType | None):
            places.setdefault(id(value), place)
    return b"".join([*pickles, dumps(None), dumps((functions, bound), places)])


def _imported(reach: Reach, sent: Set[str]) -> Iterator[tuple[Place, object]]:
    modules = (reach.own | reach.imported) - sent
    for place, value in reach.places.items():
        with contextlib.suppress(AttributeError):  # A class need not be where its name says.
            if place.module in modules and vars(holder(place)).get(place.name) is value:
                yield place, value


def _digest(value: object, *, sent: bool) -> str:
    """A library's client or connection differs in every process, and is none the worse for it."""
    module = type(value).__module__
    plain = is_own(module) or module in ("builtins", "argparse", "types")
    return Hasher().digest(value if sent or plain else type(value))


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, place: Place) -> Any:
        return getattr(holder(place), place.name)


def unpack(file: mmap.mmap) -> Any:
    """What an import gives alike is left alone, since other objects may hold it."""
    for package, setter, value in pickle.load(file):
        apply = getattr(importlib.import_module(package), setter)
        apply(**value) if isinstance(value, dict) else apply(value)
    while heading := pickle.load(file):
        place, digest, size = heading
        owner, end = holder(place), file.tell() + size
        if _digest(getattr(owner, place.name, ...), sent=size > 0) != digest:
            if not size:
                raise InvalidInput(
                    f"{place.module}.{place.name} is not what its import gives, and cannot be sent "
                    "to a trial's process. Set it up inside the objective."
                )
            setattr(owner, place.name, _Unpickler(file).load())
        file.seek(end)
    functions, bound = _Unpickler(file).load()
    for place, value in bound.items():
        setattr(holder(place), place.name, value)
    return functions

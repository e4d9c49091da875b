"""What a trial's process cannot get by importing: the caller's changes to modules and libraries.

Another process imports the user's modules, to show what an import gives. Only the parts that the
caller has changed are sent, and each is put into the imported object, which others may hold too.
"""

import contextlib
import importlib
import inspect
import mmap
import pickle
import re
import sys
import warnings
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any

from hybridsearch.keys import arguments_without_keys, key_pattern
from hybridsearch.objectives.introspection import CachedFunction, Place, holder
from hybridsearch.objectives.parts import Address, Parts, has_entries, is_generator, locate
from hybridsearch.objectives.reach import Reach
from hybridsearch.objectives.survey import survey
lazy from hybridsearch.objectives.pickling import by_value, dumps, sent_by_value

#: The settings that change what a library computes: its getter, and its setter.
_SETTINGS = {
    "sklearn": [("get_config", "set_config")],
    "torch": [
        ("get_default_dtype", "set_default_dtype"),
        ("get_float32_matmul_precision", "set_float32_matmul_precision"),
        ("are_deterministic_algorithms_enabled", "use_deterministic_algorithms"),
    ],
}


class Shipment:
    """What one reach needs in another process.

    `homes` are the modules of the user's callables. They go by value, unless an imported module
    uses one: there would then be two copies of it.
    """

    def __init__(self, reach: Reach, homes: Set[str]) -> None:
        self._reach = reach
        # A cached function goes by its name.
        cached = {f.__module__ for f in reach.places.values() if isinstance(f, CachedFunction)}
        #: The modules that a trial imports.
        self.imported = ((reach.own - (homes - cached)) | reach.imported) - sent_by_value()
        used = set(self.imported)
        for _ in homes:
            used |= {name for user in used for name in reach.uses[user] & homes}
        places = sorted(_places(reach, used), key=lambda place: place.module not in homes)
        modules = {place.module for place in places} & self.imported
        loaded, self._theirs = survey(modules, places)
        self.imported |= used & loaded
        self._homes = homes - self.imported
        self._ours = Parts(place for place in places if place.module in loaded)
        alike = self._theirs == self._ours.digests
        again = self._theirs if alike else survey(modules, places).digests
        # Beside the objective, even what each import draws anew stays the caller's.
        self._again = {a: value for a, value in again.items() if a[0].module not in homes}
        self._again |= {a: value for a, value in self._theirs.items() if a[0].module in homes}

    def pack(self, functions: object, held_out: Set[Path]) -> bytes:
        """Two pickles. For an edit's sake they gain no API key, nor a `held_out` file's cache."""
        packages = {name.partition(".")[0] for name in self._reach.libraries}
        settings = [
            (package, setter, getattr(sys.modules[package], getter)())
            for package in sorted(packages & _SETTINGS.keys())
            for getter, setter in _SETTINGS[package]
        ]
        changes, alike, drawn = self._ours.compared_with(self._theirs, self._again)
        for name in sorted({_name(address[:1]) for address in drawn}):
            warnings.warn(
                f"{name} is different at each import, so a trial's process has its own and not "
                "yours. Seed it, or make it in the objective's own file.",
                stacklevel=1,
            )
        generators = {id(value) for _, value in self._reach.named if is_generator(value)}
        arguments = arguments_without_keys()
        with by_value(self._homes):
            self._withhold(changes.values, alike, held_out)
            payload = dumps((functions, changes), alike, generators)
        return dumps((arguments, settings)) + payload

    def _withhold(
        self, values: dict[Address, object], alike: dict[int, Address], held_out: Set[Path]
    ) -> None:
        api_keys = key_pattern()

        def sendable(value: object) -> bool:
            with contextlib.suppress(Exception):  # Objects refuse in arbitrary ways.
                return not api_keys.search(dumps(value, alike))
            return False

        for address, value in list(values.items()):
            secret = _caches(held_out, address, value, new=address not in self._theirs)
            if secret or not sendable(value):
                del values[address]
                # What an import leaves empty is mostly a connection that is made on first use.
                if self._theirs.get(address) != Parts.NONE:
                    warnings.warn(
                        f"{_name(address)} cannot be sent to a trial's process, which uses what "
                        "its own import gives.",
                        stacklevel=1,
                    )


def _name(address: Address) -> str:
    place, *keys = address
    return ".".join(map(str, filter(None, (place.module, place.owner, place.name, *keys))))


def _caches(files: Set[Path], address: Address, value: object, *, new: bool) -> bool:
    """Whether a part is kept under the name of one of these files, or holds what is."""
    keys = [*address[1:], *(value if isinstance(value, dict) else ())]
    words = {word for key in keys for word in re.findall(r"[\w.-]+", str(key))} if files else ()
    return any(file.name in words or (new and address[-1] == file.stem) for file in files)


def _places(reach: Reach, modules: Set[str]) -> Iterator[Place]:
    for place, value in reach.places.items():
        with contextlib.suppress(AttributeError):  # A class need not be where its name says.
            if place.module in modules and vars(holder(place)).get(place.name) is value:
                yield place
                if _is_singleton(value):
                    yield place._replace(called=True)


def _is_singleton(value: Any) -> bool:
    """A cached `get_settings()`, whose result the caller may have changed."""
    filled = isinstance(value, CachedFunction) and value.cache_info().currsize == 1
    code = getattr(inspect.unwrap(value), "__code__", None) if filled else None
    return code is not None and not any(inspect.getargs(code)) and has_entries(value())


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, address: Address) -> Any:
        return locate(address)


def unpack(file: mmap.mmap) -> Any:
    sys.argv, settings = pickle.load(file)
    for package, setter, value in settings:
        apply = getattr(importlib.import_module(package), setter)
        apply(**value) if isinstance(value, dict) else apply(value)
    functions, changes = _Unpickler(file).load()
    changes.apply()
    return functions

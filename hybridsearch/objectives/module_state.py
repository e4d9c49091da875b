"""What a trial's process cannot get by importing: the caller's changes to modules and libraries.

Another process imports the user's modules, to show what an import gives. Only the parts that the
caller has changed are sent, and each is put into the imported object, which others may hold too.
"""

import contextlib
import importlib
import mmap
import pickle
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence, Set
from pathlib import Path
from types import FunctionType
from typing import Any

from hybridsearch.keys import key_pattern
from hybridsearch.objectives.introspection import Place, holder
from hybridsearch.objectives.parts import Address, Parts, holds_objects, is_generator, locate
from hybridsearch.objectives.reach import Reach
lazy from hybridsearch.objectives.pickling import dumps, sent_by_value

#: The settings that change what a library computes: its getter, and its setter.
_SETTINGS = {
    "sklearn": [("get_config", "set_config")],
    "torch": [
        ("get_default_dtype", "set_default_dtype"),
        ("get_float32_matmul_precision", "set_float32_matmul_precision"),
        ("are_deterministic_algorithms_enabled", "use_deterministic_algorithms"),
    ],
}
_SURVEY = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.survey(sys.argv[1])"


def pack(functions: object, reach: Reach, held_out: Set[Path]) -> bytes:
    """Two pickles. For an edit's sake they gain no API key, nor a `held_out` file's cache."""
    packages = {name.partition(".")[0] for name in reach.libraries}
    settings = [
        (package, setter, getattr(sys.modules[package], getter)())
        for package in sorted(packages & _SETTINGS.keys())
        for getter, setter in _SETTINGS[package]
    ]
    places = _imported(reach)
    ours = Parts(places)
    theirs = _as_imported(places, ours)
    again = theirs if theirs == ours.digests else _as_imported(places, ours)
    changes, alike, drawn = ours.compared_with(theirs, again)
    for name in sorted({_name(address[:1]) for address in drawn}):
        warnings.warn(
            f"{name} is different at each import, so a trial's process has its own and not yours. "
            "Seed it, or make it in the objective's own file.",
            stacklevel=1,
        )
    generators = {id(value) for _, value in reach.named if is_generator(value)}
    api_keys = key_pattern()

    def sendable(value: object) -> bool:
        with contextlib.suppress(Exception):  # Objects refuse in arbitrary ways.
            return not api_keys.search(dumps(value, alike))
        return False

    for address, value in list(changes.values.items()):
        secret = _caches(held_out, address, value, new=address not in theirs)
        if secret or not sendable(value):
            del changes.values[address]
            # What an import leaves empty is mostly a connection that is made on first use.
            if theirs.get(address) != Parts.NONE:
                warnings.warn(
                    f"{_name(address)} cannot be sent to a trial's process, which uses what its "
                    "own import gives.",
                    stacklevel=1,
                )
    return dumps(settings) + dumps((functions, changes), alike, generators)


def _name(address: Address) -> str:
    place, *keys = address
    return ".".join(map(str, filter(None, (place.module, place.owner, place.name, *keys))))


def _caches(files: Set[Path], address: Address, value: object, *, new: bool) -> bool:
    """Whether a part is kept under the name of one of these files, or holds what is."""
    keys = [*address[1:], *(value if isinstance(value, dict) else ())]
    words = {word for key in keys for word in re.findall(r"[\w.-]+", str(key))} if files else ()
    return any(file.name in words or (new and address[-1] == file.stem) for file in files)


def _imported(reach: Reach) -> list[Place]:
    """Definitions count only beside data, of which their defaults and closures may hold copies."""
    modules, found, data = (reach.own | reach.imported) - sent_by_value(), [], False
    for place, value in reach.places.items():
        with contextlib.suppress(AttributeError):  # A class need not be where its name says.
            if place.module in modules and vars(holder(place)).get(place.name) is value:
                found.append(place)
                data |= not _as_defined(place, value)
    return found if data else []


def _as_defined(place: Place, value: object) -> bool:
    named = isinstance(value, FunctionType | type) and value.__name__ == place.name
    return named and value.__module__ != "__main__" and not holds_objects(value)


def _as_imported(places: Sequence[Place], ours: Parts) -> dict[Address, str]:
    if not places:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "parts")
        file.write_bytes(pickle.dumps(places))
        # It has this process's environment, so a key that a module reads from there is not sent.
        command = [sys.executable, "-c", _SURVEY, str(file), *sys.path]
        run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        # The trial's import will fail too, and say why.
        return ours.digests if run.returncode else pickle.loads(file.read_bytes())


def survey(path: str) -> None:
    """The entry point of the process that shows what an import gives."""
    places = pickle.loads(Path(path).read_bytes())
    for place in places:  # One module's import may change another's data.
        holder(place)
    Path(path).write_bytes(pickle.dumps(Parts(places).digests))


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, address: Address) -> Any:
        return locate(address)


def unpack(file: mmap.mmap) -> Any:
    for package, setter, value in pickle.load(file):
        apply = getattr(importlib.import_module(package), setter)
        apply(**value) if isinstance(value, dict) else apply(value)
    functions, changes = _Unpickler(file).load()
    changes.apply()
    return functions

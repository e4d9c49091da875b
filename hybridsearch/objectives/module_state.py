"""What a trial's process cannot get by importing: the caller's changes to modules and libraries.

Another process imports the user's modules once, to show what an import gives. Only the parts that
differ here are sent, and each is put into the imported object, which others may hold too.
"""

import contextlib
import importlib
import mmap
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from types import FunctionType
from typing import Any

from hybridsearch.objectives.introspection import Place, holder
from hybridsearch.objectives.parts import Address, Parts, is_generator, locate, members
from hybridsearch.objectives.reach import Reach
lazy from hybridsearch.objectives.pickling import dumps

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


def pack(functions: object, reach: Reach, sent: Set[str]) -> bytes:
    """Two pickles. `sent` are the modules that travel by value, with their data."""
    packages = {name.partition(".")[0] for name in reach.libraries}
    settings = [
        (package, setter, getattr(sys.modules[package], getter)())
        for package in sorted(packages & _SETTINGS.keys())
        for getter, setter in _SETTINGS[package]
    ]
    places = list(_imported(reach, sent))
    ours, theirs = Parts(places), _as_imported(places)
    changed, gone, alike = ours.compared_with(theirs)
    generators = {id(value) for _, value in reach.named if is_generator(value)}

    def pickled(thing: object) -> bytes:
        return dumps(thing, alike, generators)

    try:
        return dumps(settings) + pickled((functions, changed, gone))
    except Exception:  # noqa: BLE001 - Objects refuse in arbitrary ways.
        sendable = {}
    for address, value in changed.items():
        with contextlib.suppress(Exception):
            pickled(value)
            sendable[address] = value
        # What an import leaves empty is mostly a connection that is made on first use.
        if address not in sendable and theirs.get(address) != Parts.NONE:
            place, *keys = address
            warnings.warn(
                f"{'.'.join(map(str, (place.module, place.name, *keys)))} cannot be sent to a "
                "trial's process, which uses what its own import gives.",
                stacklevel=1,
            )
    return dumps(settings) + pickled((functions, sendable, gone))


def _imported(reach: Reach, sent: Set[str]) -> Iterator[Place]:
    modules = (reach.own | reach.imported) - sent
    for place, value in reach.places.items():
        defined = isinstance(value, FunctionType | type) and value.__name__ == place.name
        if place.module in modules and not (defined and value.__module__ != "__main__"):
            with contextlib.suppress(AttributeError):  # A class need not be where its name says.
                if vars(holder(place)).get(place.name) is value:
                    yield place


def _as_imported(places: Sequence[Place]) -> dict[Address, str]:
    if not places:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "parts")
        file.write_bytes(pickle.dumps(places))
        # It has this process's environment, so a key that a module reads from there is not sent.
        command = [sys.executable, "-c", _SURVEY, str(file), *sys.path]
        run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        # The trial's import will fail too, and say why.
        return Parts(places).digests if run.returncode else pickle.loads(file.read_bytes())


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
    functions, changed, gone = _Unpickler(file).load()
    for address in gone:
        members(locate(address[:-1])).pop(address[-1], None)
    for address, value in changed.items():
        place, *keys = address
        if keys:
            members(locate(address[:-1]))[keys[-1]] = value
        else:
            setattr(holder(place), place.name, value)
    return functions

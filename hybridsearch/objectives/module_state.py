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

from hybridsearch.keys import key_pattern
from hybridsearch.objectives.introspection import Place, holder
from hybridsearch.objectives.parts import Address, Parts, holds_data, is_generator, locate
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


def pack(functions: object, reach: Reach, sent: Set[str], held_out: Set[Path]) -> bytes:
    """Two pickles. `sent` are the modules that travel by value, with their data.

    Model-written code may load them, so they gain no API key, and no cache of a `held_out` file.
    """
    packages = {name.partition(".")[0] for name in reach.libraries}
    settings = [
        (package, setter, getattr(sys.modules[package], getter)())
        for package in sorted(packages & _SETTINGS.keys())
        for getter, setter in _SETTINGS[package]
    ]
    places = list(_imported(reach, sent))
    ours, theirs = Parts(places), _as_imported(places)
    changes, alike = ours.compared_with(theirs)
    generators = {id(value) for _, value in reach.named if is_generator(value)}
    names = {name for file in held_out for name in (file.name, file.stem)}

    def sendable(value: object) -> bool:
        with contextlib.suppress(Exception):  # Objects refuse in arbitrary ways.
            return not key_pattern().search(dumps(value, alike))
        return False

    for address, value in list(changes.values.items()):
        place, *keys = address
        keys_within = value if isinstance(value, dict) else ()
        if any(
            Path(key).name in names for key in (*keys, *keys_within) if isinstance(key, str | Path)
        ):
            del changes.values[address]
        elif not sendable(value):
            del changes.values[address]
            # What an import leaves empty is mostly a connection that is made on first use.
            if theirs.get(address) != Parts.NONE:
                warnings.warn(
                    f"{'.'.join(map(str, (place.module, place.name, *keys)))} cannot be sent to a "
                    "trial's process, which uses what its own import gives.",
                    stacklevel=1,
                )
    return dumps(settings) + dumps((functions, changes), alike, generators)


def _imported(reach: Reach, sent: Set[str]) -> Iterator[Place]:
    modules = (reach.own | reach.imported) - sent
    for place, value in reach.places.items():
        defined = isinstance(value, FunctionType | type) and value.__name__ == place.name
        fixed = defined and value.__module__ != "__main__" and not holds_data(value)
        if place.module in modules and not fixed:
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
    functions, changes = _Unpickler(file).load()
    changes.apply()
    return functions

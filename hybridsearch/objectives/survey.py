"""Importing the user's modules in another process, to see what a trial's import will give."""

import contextlib
import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import psutil

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.introspection import Place, holder
from hybridsearch.objectives.ownership import is_own_file
from hybridsearch.objectives.parts import Address, Parts

_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.main(sys.argv[1])"


class Survey(NamedTuple):
    modules: set[str]
    digests: dict[Address, str]


def survey(modules: Set[str], places: Sequence[Place]) -> Survey:
    """The parts of those `places` that exist once `modules` are imported."""
    if not modules:
        return Survey(set(), {})
    in_use = {Path(file.path) for file in psutil.Process().open_files()}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        file = Path(folder, "survey")
        file.write_bytes(pickle.dumps((sorted(modules), places, sys.argv, in_use)))
        # It has this process's environment, so a key that a module reads from there is not sent.
        with subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, str(file), *sys.path],
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors, process_group=0,
        ) as process:  # fmt: skip
            try:
                process.wait()
            finally:  # An import may have started a server.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            errors.seek(0)
            cause = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise InvalidInput(
                "With `editable`, `n_jobs` or a time limit, each trial imports your modules anew. "
                + (cause or f"That ended a process, with status {process.returncode}.")
            )
        found: Survey = pickle.loads(file.read_bytes())
    return found


def main(path: str) -> NoReturn:
    modules, places, sys.argv, in_use = pickle.loads(Path(path).read_bytes())
    _keep_files(in_use)
    for module in modules:
        # A trial that needs it will fail too, and say why.
        with contextlib.suppress(Exception, SystemExit):
            importlib.import_module(module)
    found: list[Place] = []
    # To read a place can carry out a `lazy import`.
    while len(found) < len(found := [place for place in places if place.module in sys.modules]):
        for place in found:
            with contextlib.suppress(Exception):
                getattr(holder(place), place.name)
    digests = Parts(found).digests
    loaded = {*sys.modules} - {place.module for place in {*places} - {*found}}
    Path(path).write_bytes(pickle.dumps(Survey(loaded, digests)))
    os._exit(0)  # A module's threads may never end, and its exit handlers are for the caller.


def _keep_files(in_use: Set[Path]) -> None:
    """End the process before the user's code deletes an older file, or empties one `in_use`."""
    began = time.time() - 0.02  # A file's times are coarser than the clock.

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        empties = event == "open" and arguments[2] & os.O_TRUNC
        # Within a tree that is being removed, a name is relative to an open folder.
        deletes = event in ("shutil.rmtree", "os.remove") and arguments[1] in (None, -1)
        if not (empties or deletes) or isinstance(arguments[0], int):
            return
        path = Path(os.fsdecode(arguments[0]))
        older = path.exists() and path.stat().st_ctime < began
        if (path.resolve() in in_use if empties else older) and (line := _users_line()):
            harm, remedy = ("empty", "Open it to append") if empties else ("delete", "Move that")
            where = "" if empties else " into a function that your main program calls"
            os.write(2, os.fsencode(f"\n{line} would then {harm} {path}. {remedy}{where}."))
            os._exit(1)

    sys.addaudithook(hook)


def _users_line() -> str | None:
    """The user's line that is running, unless a library's import is what acts."""
    frame = sys._getframe()
    while frame.f_back and not is_own_file(frame.f_code.co_filename):
        if frame.f_code.co_name == "<module>":
            return None
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}," if frame.f_back else None

"""Telling the user's modules from libraries."""

import os
import sys
import sysconfig
from pathlib import Path

_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]) + os.sep)


def is_own(module_name: str | None) -> bool:
    """Whether a module is the user's, rather than an installed or a standard one."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    members = getattr(module, "__dict__", {})
    # A folder without `__init__.py` has no file. A library's may go on in the working folder.
    places = [file] if (file := members.get("__file__")) else list(members.get("__path__", ()))
    return bool(places) and all(map(is_own_file, places))


def is_own_file(file: str) -> bool:
    return os.sep in file and not (file.startswith(_LIBRARIES) or f"-packages{os.sep}" in file)


def version_terms(module_name: str) -> dict[str, str]:
    package = module_name.partition(".")[0]
    version = vars(sys.modules.get(package, sys)).get("__version__")
    known = isinstance(version, str) and package != "hybridsearch"
    return {f"package {package}": "".join(version)} if known else {}  # type: ignore[arg-type]

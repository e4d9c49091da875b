"""Making a trial import its own modules, rather than a copy installed with `pip install -e`."""

import ast
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from hybridsearch.objectives.script import Script

_MAPPING = re.compile(r"^MAPPING\b.*?= (\{.*\})$", re.MULTILINE)


def installed_folders(script: Script, environments: Iterable[str]) -> list[Path]:
    """The project's folders, relative to its root, that an editable install has put on the path."""
    programs = [shutil.which(word) for word in ("python", "python3", *script.command.split())]
    prefixes = [Path(program).absolute().parent.parent for program in programs if program]
    prefixes += [script.root / environment for environment in environments]
    sites = [site for prefix in prefixes for site in prefix.glob("lib/python*/site-packages")]
    found = [
        path.resolve()
        for site in dict.fromkeys([*sites, *map(Path, sys.path)])
        for path in _added_by(site)
    ]
    return [path.relative_to(script.root) for path in found if path.is_relative_to(script.root)]


def _added_by(site: Path) -> Iterator[Path]:
    for file in site.glob("*.pth"):
        yield from map(Path, filter(os.path.isabs, os.fsdecode(file.read_bytes()).splitlines()))
    for file in site.glob("__editable__*_finder.py"):  # What setuptools writes for a flat layout.
        for mapping in _MAPPING.findall(os.fsdecode(file.read_bytes())):
            yield from (Path(path).parent for path in ast.literal_eval(mapping).values())


def import_roots(folder: Path, installed: Iterable[Path], edited: Iterable[str]) -> list[Path]:
    """No other folder may come first, because its files would shadow the libraries.

    The parents of edited packages stand in for installs in an environment that cannot be seen.
    """
    roots = [folder / path for path in installed]
    for path in edited:
        package = parent = (folder / path).parent
        while parent != folder and (parent / "__init__.py").exists():
            parent = parent.parent
        if parent != package and not any(
            root != folder and root in parent.parents for root in roots
        ):
            roots.append(parent)
    return list(dict.fromkeys(roots))

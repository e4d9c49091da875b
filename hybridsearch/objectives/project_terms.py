"""The terms that a script's files and packages add to the contract."""

import contextlib
import hashlib
import os
import platform
import re
import sys
from collections.abc import Iterable, Set
from functools import cache, cached_property
from pathlib import Path

from hybridsearch.keys import key_pattern
from hybridsearch.objectives.imports import imported_names
from hybridsearch.objectives.project import Project, files_below, is_secret
from hybridsearch.objectives.script import MAX_EDITABLE_BYTES

#: Larger data is known by its size and its time of change.
MAX_HASHED = 256 * 2**20

#: The usual names of a study's exports, which may hold results on the hold-out.
EXPORT = re.compile(r"results\.tsv|trials\.csv|journal\.md|[^/]*report[^/]*\.html")
_INCIDENTAL = re.compile(
    r"docs?/.*\.(md|rst|txt|html|png|svg)|(.*/)?(README|LICENSE|CHANGELOG)[^/]*|.*\.ipynb"
    r"|[^/]*\.(md|rst|log|patch|diff)|logs?/.*\.(log|out)|nohup\.out|slurm-[^/]*\.out|(.*/)?\.gitignore|hybridsearch[^/]*\.toml"
    rf"|{EXPORT.pattern}|autoresearch\.jsonl|\.auto/(log\.jsonl|.*\.md)"
)
_PROSE = re.compile(rf"(?!(.*/)?(README|LICENSE|CHANGELOG)|{EXPORT.pattern}).*\.(md|rst|txt)")
#: A whole string, or a setting's value, that is not plainly written to.
_QUOTED = re.compile(
    rb"""(?:["']|\w: +)(?:[^\s"'/]*+/)*+([\w.-]+\.(?:md|rst|txt))"""
    rb"""(?:["'](?!, *(?:mode=)?["'][wa]|\)\.write_)|\r?$)""",
    re.MULTILINE,
)
_TUNED = re.compile(rb"\w[\"']?(?: ?[=:] ?| )[^\s#]+ +(?:#|//|--)(?:[^#\n]{0,200}\s)?tune:")
_DRIVER = re.compile(r"\bStudy\(")
#: In a RECORD: a module or a package, in Python or compiled.
_MODULE = re.compile(r"^(\w+)(?:/__init__)?(?:\.[\w-]+)?\.(?:py|so),", re.MULTILINE)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def path_digest(path: Path) -> str:
    status = path.stat()
    if path.is_dir():
        rows = [(str(f.relative_to(path)), _stamp(f)) for f in files_below(path) if f.exists()]
        return digest(repr(rows).encode())
    if status.st_size > MAX_HASHED:
        return _stamp(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}@{int(status.st_mtime)}"


def data_terms(paths: Iterable[Path]) -> dict[str, str]:
    """For comparing machines, on one of which a path may be missing."""
    return {f"file {printable(str(p))}": path_digest(p) for p in paths if p.exists()}


def platform_terms() -> dict[str, str]:
    return {
        "python": ".".join(platform.python_version_tuple()[:2]),
        "platform": f"{platform.system()} {platform.machine()}",
    }


class ProjectTerms:
    """Reads each file once, for its digest, its imports, and whether it is beside the point."""

    def __init__(self, project: Project, named: Set[str], aside: Set[Path]) -> None:
        self._project = project
        #: Docs, logs and drivers. They are no terms, so trials get them as the line first saw them.
        self.incidental: set[str] = set()
        self._digests: dict[str, str] = {}
        self.imports: set[str] = set()
        self._import_parts: set[str] = set()
        #: Files with a tuned constant.
        self.marked: set[str] = set()
        #: Files that hold the value of a key, under a name that does not say so.
        self.keyed: list[str] = []
        keys = key_pattern()
        prose: dict[str, str] = {}
        quoted: set[str] = set()
        streams = _own_streams()
        self.streams = [p for p, s in project.files.items() if (s.st_dev, s.st_ino) in streams]
        for path in project.files:
            file = project.root / path
            data = file.read_bytes()
            if keys.search(data) and not is_secret(path):
                self.keyed.append(path)
            source = data.decode("utf-8-sig", "replace") if file.suffix == ".py" else ""
            names = [name.split(".") for name in imported_names(source)]
            imports = {parts[0] for parts in names if parts[0]}
            driver = "hybridsearch" in imports and _DRIVER.search(source)
            if path not in named and (
                driver or path in self.streams or file in aside or _INCIDENTAL.fullmatch(path)
            ):
                self.incidental.add(path)
                if _PROSE.fullmatch(path) and file not in aside and path not in self.streams:
                    prose[path] = digest(data)
            elif not is_secret(path):
                self._digests[path] = digest(data)
                self.imports.update(imports)
                self._import_parts.update(*names)
                if b"tune:" in data and not _PROSE.fullmatch(path) and _TUNED.search(data):
                    self.marked.add(path)
                if len(data) <= MAX_EDITABLE_BYTES:
                    quoted.update(map(os.fsdecode, _QUOTED.findall(data)))
        # Prose that the program names is an input, such as a prompt.
        inputs = {path: value for path, value in prose.items() if Path(path).name in quoted}
        self._digests |= inputs
        self.incidental -= inputs.keys()

    def is_imported(self, path: str) -> bool:
        return Path(path).stem in self._import_parts

    @cached_property
    def data(self) -> dict[str, str]:
        """The digest of each linked path."""
        root, paths = self._project.root, self._project.data
        return {
            path: path_digest(root / path)
            for path in paths
            if not (_INCIDENTAL.fullmatch(path) or is_secret(path))
        }

    def terms(self) -> dict[str, str]:
        project = self._project
        files = self._digests | project.symlinks | self.data
        packages = package_terms(self.imports, project.root, project.environments)
        return {f"file {printable(path)}": value for path, value in files.items()} | packages


def printable(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()


def _own_streams() -> set[tuple[int, int]]:
    """The files that this process's output is redirected to."""
    found = set()
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            status = os.fstat(descriptor)
            found.add((status.st_dev, status.st_ino))
    return found


def package_terms(imports: Set[str], root: Path, environments: Iterable[str]) -> dict[str, str]:
    """The versions of the installed packages that the project imports."""
    own = [
        site for name in environments for site in (root / name).glob("lib/python*/site-packages")
    ]
    sites = own or map(Path, sys.path)
    found: dict[str, str] = {}
    for site in sites if imports else ():
        for record in site.glob("*.dist-info/RECORD"):
            name, _, version = record.parent.stem.rpartition("-")
            if name != "hybridsearch" and not imports.isdisjoint(_modules(record)):
                found.setdefault(f"package {name}", version)
    return found


@cache
def _modules(record: Path) -> frozenset[str]:
    text = record.read_text(encoding="utf-8", errors="replace")
    return frozenset(_MODULE.findall(text))

"""Sorting the files under a script's root by how they reach a trial."""

import itertools
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from hybridsearch import journal, repo
from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.script import Script

MAX_FILES = 100_000
#: Larger files are linked, and so are the largest of the rest once they add up to the total.
MAX_COPIED_FILE, MAX_COPIED_TOTAL = 10 * 2**20, 200 * 2**20
#: An ignored folder with more files is linked as a whole.
MAX_IGNORED_FILES = 500

CLUTTER = re.compile(
    r"\.git|\.hybridsearch|__pycache__|\.(mypy|pytest|ruff)_cache|\.ipynb_checkpoints|\.hypothesis"
    r"|\.idea|\.vscode|\.DS_Store|\.coverage|.*\.pyc|\..*\.sw[op]|.*~"
)
_DOTENV = re.compile(r"\.env(\..*)?|.*\.env|\.envrc")
_SECRET = re.compile(
    rf"{_DOTENV.pattern}|\.netrc|\.pypirc|\.npmrc|id_(rsa|ed25519|ecdsa)|.*\.(pem|key)"
    r"|\.?(secrets?|credentials)(\.(json|ya?ml|toml|txt))?"
)


def link_target(link: Path) -> str:
    """As a snapshot records it."""
    return os.path.relpath(os.path.realpath(link), os.path.realpath(link.parent))


def is_secret(path: str) -> bool:
    return any(_SECRET.fullmatch(part) for part in path.split("/"))


def is_dotenv(path: str) -> bool:
    return bool(_DOTENV.fullmatch(path.rpartition("/")[2]))


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether a path is named by a pattern, or lies in a folder that is."""
    return any(_matches(path.split("/"), pattern.split("/")) for pattern in patterns)


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(parts[skip:], pattern[1:]) for skip in range(len(parts)))
    same = bool(parts) and (parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0]))
    return same and _matches(parts[1:], pattern[1:])


def files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not CLUTTER.fullmatch(name))
        yield from (Path(parent, name) for name in sorted(names) if not CLUTTER.fullmatch(name))


class Project:
    """Paths are relative to the root."""

    def __init__(self, script: Script, repository: Path) -> None:
        self.root, self._script = script.root, script
        #: Copied into a trial's folder. Those that are not `private` are committed too.
        self.files: dict[str, os.stat_result] = {}
        self.private: set[str] = set()
        self.folders: list[str] = []
        #: Symbolic links that stay inside the root, with their targets.
        self.symlinks: dict[str, str] = {}
        #: Reached through a link to the user's own copy.
        self.data: list[str] = []
        self.environments: list[str] = []
        self.studies: list[str] = []
        self.writable = [
            path.relative_to(self.root).as_posix()
            for path in script.writable
            if path.is_relative_to(self.root)
        ]
        self._ignored = self._list_ignored(repository)
        self._walk("", ignored=False)
        self._link_large_files()

    def _list_ignored(self, repository: Path) -> set[str]:
        git = repo.git_python().Git(self.root)
        listed = ("-z", "--others", "--ignored", "--directory")
        # Status 1 says that the root is in a repository, and is not itself ignored there.
        if git.check_ignore(".", with_exceptions=False, with_extended_output=True)[0] == 1:
            listing = git(c="core.fsmonitor=false").ls_files(*listed, "--exclude-standard")
        else:
            listing = git(git_dir=str(repository), work_tree=str(self.root)).ls_files(
                *listed, "--exclude-per-directory=.gitignore"
            )
        return {path.rstrip("/") for path in listing.split("\0")}

    def _walk(self, prefix: str, *, ignored: bool) -> None:
        with os.scandir(self.root / prefix) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        for entry in entries:
            path = prefix + entry.name
            skipped = path in self.writable or matches(path, self._script.outputs)
            if skipped or CLUTTER.fullmatch(entry.name):
                continue
            private = ignored or path in self._ignored
            if entry.is_dir() and _is_environment(Path(entry.path)):
                self.environments.append(path)
            elif entry.is_symlink():
                self._add_symlink(path)
            elif entry.is_dir():
                self._add_folder(path, ignored=private)
            elif stat.S_ISREG((status := entry.stat()).st_mode):
                self.files[path] = status
                if private or _SECRET.fullmatch(entry.name):
                    self.private.add(path)
            if len(self.files) > MAX_FILES:
                raise InvalidInput(
                    f"{self.root} holds more than {MAX_FILES:,} files. Name data folders in a "
                    ".gitignore there, or choose a smaller root."
                )

    def _add_symlink(self, path: str) -> None:
        link = self.root / path
        target = Path(os.path.realpath(link))
        if target.is_relative_to(self.root):
            self.symlinks[path] = link_target(link)
        elif target.exists():
            self.data.append(path)

    def _add_folder(self, path: str, *, ignored: bool) -> None:
        folder = self.root / path
        if (folder / journal.NAME).exists() and (folder / "lock").exists():
            self.studies.append(path)
            return
        script = self._script
        named = any(
            other.startswith(path + "/") or matches(path, [other])
            for other in (*script.editable, *script.outputs, *self.writable)
        )
        surplus = itertools.islice(files_below(folder), MAX_IGNORED_FILES, None)
        if ignored and not named and next(surplus, None):
            self.data.append(path)
            return
        before = len(self.files), len(self.folders)
        self._walk(path + "/", ignored=ignored or is_secret(path))
        # Others are made along with their contents.
        if before == (len(self.files), len(self.folders)):
            self.folders.append(path)

    def _link_large_files(self) -> None:
        total = 0
        for path, status in sorted(self.files.items(), key=lambda item: item[1].st_size):
            total += status.st_size
            if status.st_size > MAX_COPIED_FILE or total > MAX_COPIED_TOTAL:
                del self.files[path]
                self.data.append(path)


def _is_environment(folder: Path) -> bool:
    marks = (folder / "pyvenv.cfg", folder / "conda-meta")
    return folder.name == "node_modules" or any(mark.exists() for mark in marks)

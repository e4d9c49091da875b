"""The study's own git repository.

Objects are read and written directly, with no index and no git process, so that no hook,
filter, signing key or identity of the user's comes into it.
"""

import os
import re
import stat
import tempfile
import threading
import time
import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

lazy from gitdb import GitDB, IStream
lazy from gitdb.exc import BadObject

from hybridsearch.errors import HybridSearchError, StudyUnavailable

type Files = dict[str, str]
#: A mode and an object's name.
type Entry = tuple[int, bytes]

NAME = "repo.git"
FILE, EXECUTABLE, LINK, FOLDER = 0o100644, 0o100755, 0o120000, 0o040000

_BIRTHMARK = "inode"
_TREE_ROW = re.compile(rb"([0-7]{5,6}) ([^\0]{1,4096})\0(.{20})", re.DOTALL)
#: Names through which `apply` would write outside the project, or into its repository.
#: NTFS has other spellings of `.git`, and HFS+ overlooks some characters in it.
_ESCAPE = re.compile(r"\.\.?|.*/.*|(.*\\)?(\.git|git~1)[. ]*([:\\].*)?", re.IGNORECASE | re.DOTALL)
_OVERLOOKED = re.compile(r"[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def git_python() -> Any:
    try:
        import git
    except ImportError as error:
        raise HybridSearchError("hybridsearch needs git. Install it and try again.") from error
    return git


class Repo:
    def __init__(self, study: Path) -> None:
        self.path = study / NAME
        self._lock = threading.RLock()
        if not os.path.lexists(self.path):
            self._create()
        self._objects = GitDB(str(self.path / "objects"))
        self._tree = lru_cache(maxsize=256)(self._read_tree)

    def _create(self) -> None:
        """Whole or not at all, so that git never runs in a folder that may be somebody else's."""
        with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".new-") as scratch:
            # GitPython takes any template for unsafe. The empty one keeps the user's hooks out.
            git_python().Git(scratch)(c="init.defaultRefFormat=files").init(
                NAME, bare=True, template="", object_format="sha1", initial_branch="best",
                allow_unsafe_options=True,
            )  # fmt: skip
            made = Path(scratch, NAME)
            (made / _BIRTHMARK).write_text(str(made.stat().st_ino))
            made.rename(self.path)

    @property
    def native(self) -> bool:
        """Whether it was made on this disk, rather than copied, unpacked or downloaded."""
        mark = self.path / _BIRTHMARK
        return mark.is_file() and mark.read_bytes() == b"%d" % self.path.stat().st_ino

    def load(self, name: bytes) -> bytes:
        with self._lock:
            try:
                return bytes(self._objects.stream(name).read())
            except BadObject, ValueError, zlib.error:
                raise StudyUnavailable(f"{self.path} has lost the object {name.hex()}.") from None

    def store(self, data: bytes, kind: bytes = b"blob") -> bytes:
        with self._lock:
            return bytes(self._objects.store(IStream(kind, len(data), BytesIO(data))).binsha)

    def _read_tree(self, name: bytes) -> dict[str, Entry]:
        data, entries = self.load(name), {}
        rows = list(_TREE_ROW.finditer(data))
        if sum(len(row[0]) for row in rows) != len(data):
            raise StudyUnavailable(f"{self.path} holds a damaged folder, {name.hex()}.")
        for row in rows:
            entry = row[2].decode(errors="surrogateescape")
            if _ESCAPE.fullmatch(_OVERLOOKED.sub("", entry)):
                raise StudyUnavailable(f"{self.path} holds a damaged folder: it names {entry!a}.")
            entries[entry] = int(row[1], 8), row[3]
        return entries

    def _root(self, commit: str) -> bytes:
        data = self.load(bytes.fromhex(commit)) if re.fullmatch("[0-9a-f]{40}", commit) else b""
        if not (tree := re.match(rb"tree ([0-9a-f]{40})\n", data)):
            raise StudyUnavailable(f"{self.path} has no commit {commit!r:.50}.")
        return bytes.fromhex(tree[1].decode())

    def _write_tree(self, base: bytes | None, changes: Mapping[str, Entry | None]) -> bytes | None:
        entries = dict(self._tree(base)) if base else {}
        below: dict[str, dict[str, Entry | None]] = {}
        for path, entry in changes.items():
            name, _, rest = path.partition("/")
            if rest:
                below.setdefault(name, {})[rest] = entry
            elif entry:
                entries[name] = entry
            else:
                entries.pop(name, None)
        for name, inner in below.items():
            mode, old = entries.pop(name, (0, b""))
            if new := self._write_tree(old if mode == FOLDER else None, inner):
                entries[name] = FOLDER, new
        rows = sorted(
            (name.encode(errors="surrogateescape"), mode, sha)
            for name, (mode, sha) in entries.items()
        )
        rows.sort(key=lambda row: row[0] + b"/" * (row[1] == FOLDER))
        data = b"".join(b"%o %s\0%s" % (mode, name, sha) for name, mode, sha in rows)
        return self.store(data, b"tree") if data else None

    def commit(
        self, parent: str | None, entries: Mapping[str, Entry | None], message: str, ref: str
    ) -> str:
        """Commit the parent's files with these changed, or removed where the entry is None."""
        tree = self._write_tree(self._root(parent) if parent else None, entries)
        who = f"hybridsearch <> {int(time.time())} +0000"
        lines = [f"tree {(tree or self.store(b'', b'tree')).hex()}"]
        lines += [f"parent {parent}"] if parent else []
        lines += [f"author {who}", f"committer {who}", "", message.replace("\0", ""), ""]
        commit = self.store("\n".join(lines).encode(errors="replace"), b"commit").hex()
        self.point(ref, commit)
        return commit

    def commit_texts(
        self, parent: str | None, texts: Mapping[str, str | None], message: str, ref: str
    ) -> str:
        entries: dict[str, Entry | None] = {}
        for path, text in texts.items():
            mode = ((parent and self.entry(parent, path)) or (FILE,))[0]
            entries[path] = None if text is None else (mode, self.store(text.encode()))
        return self.commit(parent, entries, message, ref)

    def point(self, ref: str, commit: str) -> None:
        path = self.path / "refs" / ref
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(path.name + ".lock")
        temporary.write_text(commit + "\n")
        temporary.replace(path)

    def entry(self, commit: str, path: str) -> Entry | None:
        entry: Entry | None = FOLDER, self._root(commit)
        for name in path.split("/"):
            entry = self._tree(entry[1]).get(name) if entry and entry[0] == FOLDER else None
        return entry

    def texts(self, commit: str, paths: Iterable[str]) -> Files:
        entries = {path: self.entry(commit, path) for path in paths}
        return {path: self.load(entry[1]).decode() for path, entry in entries.items() if entry}

    def listing(self, commit: str) -> dict[str, Entry]:
        found, folders = {}, [("", self._root(commit))]
        while folders:
            prefix, tree = folders.pop()
            for name, (mode, sha) in self._tree(tree).items():
                if stat.S_ISDIR(mode):
                    folders.append((f"{prefix}{name}/", sha))
                else:
                    found[prefix + name] = mode, sha
        return found

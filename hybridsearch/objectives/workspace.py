"""The folder in which one slot's trials run."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hybridsearch.keys import dotenv_without_keys
from hybridsearch.objectives.project import Project, is_dotenv
from hybridsearch.objectives.scratch import remove
from hybridsearch.repo import FILE, LINK, Entry, Files, Repo

_Stamp = tuple[int, int, int]


def _stamp(status: os.stat_result) -> _Stamp:
    # A process can set a file's time of modification back, but not its time of change.
    return status.st_ino, status.st_size, status.st_ctime_ns


@dataclass(frozen=True)
class Snapshot:
    """The protected part of a project: how to put each of its paths into a folder."""

    root: Path
    entries: dict[str, Entry]
    #: Times of modification, which `make` goes by.
    times: dict[str, int]
    linked: frozenset[str]
    empty: tuple[str, ...]
    #: The contents, by name, that are not to be had from `repo`.
    blobs: dict[bytes, bytes]
    repo: Repo | None

    @classmethod
    def of(
        cls, project: Project, repo: Repo, commit: str, own: Iterable[str], live: Iterable[str]
    ) -> Snapshot:
        """Each trial brings its `own` files. `live` ones are copied as the user has them now."""
        entries, blobs, apart = repo.listing(commit), {}, set(own)
        for path in (project.private & project.files.keys()).union(live) - apart:
            data, name = (project.root / path).read_bytes(), b"/" + os.fsencode(path)
            blobs[name] = dotenv_without_keys(data) if is_dotenv(path) else data
            entries[path] = project.files[path].st_mode, name
        links = {*project.data, *project.environments, *project.writable}
        return cls(
            project.root,
            {path: entry for path, entry in entries.items() if path not in apart},
            {path: status.st_mtime_ns for path, status in project.files.items()},
            # What lies below a link is reached through it.
            frozenset(path for path in links if links.isdisjoint(map(str, Path(path).parents))),
            tuple(project.folders),
            blobs,
            repo,
        )

    def _load(self, name: bytes) -> bytes:
        return self.repo.load(name) if self.repo and name not in self.blobs else self.blobs[name]

    def portable(self) -> Snapshot:
        blobs = {name: self._load(name) for _, name in self.entries.values()}
        return replace(self, blobs=blobs, repo=None)

    def holds(self, path: str, folder: Path) -> bool:
        """Whether a path that was touched, as by `chmod`, still has its contents."""
        file = folder / path
        if path in self.linked or file.is_symlink() or not file.is_file():
            return False
        return file.read_bytes() == self._load(self.entries[path][1])

    def place(self, path: str, folder: Path) -> None:
        target = folder / path
        if path in self.linked:
            target.symlink_to(self.root / path)
            return
        mode, name = self.entries[path]
        if mode == LINK:
            target.symlink_to(os.fsdecode(self._load(name)))
            return
        target.write_bytes(self._load(name))
        if mode != FILE:
            target.chmod(stat.S_IMODE(mode))
        if time := self.times.get(path):
            os.utime(target, ns=(time, time))


class Workspace:
    """Filled once. After a trial, only what differs is put right."""

    def __init__(self, folder: Path, snapshot: Snapshot) -> None:
        self.folder, self._snapshot = folder, snapshot
        self._stamps: dict[str, _Stamp] = {}
        self._own: Files = {}
        self._absent: Sequence[str] | None = None
        # On a cluster's worker, an environment of the project's may not be there to link to.
        linked = [path for path in snapshot.linked if (snapshot.root / path).exists()]
        self._paths = [*snapshot.entries, *linked]
        self._folders = set(snapshot.empty)
        for path in [*self._paths, *snapshot.empty]:
            while (path := path.rpartition("/")[0]) and path not in self._folders:
                self._folders.add(path)
        remove(folder)
        self._restore((), self._folders)

    def _restore(self, paths: Iterable[str], folders: Iterable[str]) -> None:
        for folder in ["", *folders]:
            (self.folder / folder).mkdir(parents=True, exist_ok=True)
        for path in dict.fromkeys(paths):
            self._snapshot.place(path, self.folder)
            self._stamps[path] = _stamp((self.folder / path).lstat())

    def _leave_out(self, absent: Sequence[str]) -> None:
        below = tuple(f"{path}/" for path in absent)
        wanted = {path for path in self._paths if not f"{path}/".startswith(below)}
        for path in self._stamps.keys() - wanted:
            remove(self.folder / path)
            del self._stamps[path]
        self._restore(wanted - self._stamps.keys(), ())
        self._absent = absent

    def write(self, files: Files, executable: Iterable[str], absent: Sequence[str]) -> None:
        """Add a trial's own files, which `reset` takes away again, and leave out `absent` paths."""
        if absent != self._absent:
            self._leave_out(absent)
        for path, text in files.items():
            target = self.folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(text.encode())
            if path in executable:
                target.chmod(0o755)
        self._own = files

    def _scan(self, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
        with os.scandir(f"{self.folder}/{prefix}") as scan:
            entries = list(scan)
        for entry in entries:
            path, status = prefix + entry.name, entry.stat(follow_symlinks=False)
            yield path, status
            if stat.S_ISDIR(status.st_mode) and path in self._folders:
                yield from self._scan(path + "/")

    def reset(self) -> list[str]:
        """Remove what the trial left, and return the given paths that it changed or removed."""
        changed = [
            path
            for path, text in self._own.items()
            if not (file := self.folder / path).is_file() or file.read_bytes() != text.encode()
        ]
        self._own = {}
        missing, folders = set(self._stamps), set(self._folders)
        intact = set()
        self.folder.mkdir(exist_ok=True)
        for path, status in self._scan(""):
            if stat.S_ISDIR(status.st_mode) and path in folders:
                folders.remove(path)
            elif self._stamps.get(path) == _stamp(status):
                missing.remove(path)
            else:
                if path in missing and self._snapshot.holds(path, self.folder):
                    intact.add(path)
                remove(self.folder / path)
        self._restore(missing, folders)
        return sorted([*changed, *missing - intact])

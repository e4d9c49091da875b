"""The folder in which one slot's trials run."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from hybridsearch.objectives.project import Project
from hybridsearch.repo import EXECUTABLE, LINK, Entry, Files, Repo

_Stamp = tuple[int, int, int]


def _stamp(status: os.stat_result) -> _Stamp:
    # A process can set a file's time of modification back, but not its time of change.
    return status.st_ino, status.st_size, status.st_ctime_ns


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # Some build tools leave read-only folders.
        path.chmod(0o700)
        for child in list(path.iterdir()):
            remove(child)
        path.rmdir()


class Snapshot:
    """The protected part of a project: how to put each of its paths into a folder."""

    def __init__(
        self, project: Project, repo: Repo, commit: str, own: Iterable[str], live: Iterable[str]
    ) -> None:
        """Each trial brings its `own` files. `live` ones are copied as the user has them now."""
        self._project, self._repo = project, repo
        self.copied = (project.private & project.files.keys()).union(live).difference(own)
        apart = self.copied.union(own)
        self.committed: Mapping[str, Entry] = {
            path: entry for path, entry in repo.listing(commit).items() if path not in apart
        }
        self.linked = {*project.data, *project.environments, *project.writable}
        self.paths = [*self.committed, *self.copied, *self.linked]
        self.folders = set(project.folders)
        for path in [*self.paths, *project.folders]:
            while (path := path.rpartition("/")[0]) and path not in self.folders:
                self.folders.add(path)

    def holds(self, path: str, folder: Path) -> bool:
        """Whether a path that was touched, as by `chmod`, still has its contents."""
        file = folder / path
        if path in self.linked or file.is_symlink() or not file.is_file():
            return False
        if path in self.copied:
            return file.read_bytes() == (self._project.root / path).read_bytes()
        return file.read_bytes() == self._repo.load(self.committed[path][1])

    def place(self, path: str, folder: Path) -> None:
        source, target = self._project.root / path, folder / path
        if path in self.linked:
            target.symlink_to(source)
        elif path in self.copied:
            shutil.copy2(source, target)
        elif (entry := self.committed[path])[0] == LINK:
            target.symlink_to(os.fsdecode(self._repo.load(entry[1])))
        else:
            target.write_bytes(self._repo.load(entry[1]))
            if entry[0] == EXECUTABLE:
                target.chmod(0o755)
            if status := self._project.files.get(path):  # `make` goes by these.
                os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


class Workspace:
    """Filled once. After a trial, only what differs is put right."""

    def __init__(self, folder: Path, snapshot: Snapshot) -> None:
        self.folder, self._snapshot = folder, snapshot
        self._stamps: dict[str, _Stamp] = {}
        self._own: Files = {}
        remove(folder)
        self._restore(snapshot.paths, snapshot.folders)

    def _restore(self, paths: Iterable[str], folders: Iterable[str]) -> None:
        for folder in ["", *folders]:
            (self.folder / folder).mkdir(parents=True, exist_ok=True)
        for path in dict.fromkeys(paths):
            self._snapshot.place(path, self.folder)
            self._stamps[path] = _stamp((self.folder / path).lstat())

    def write(self, files: Files, executable: Iterable[str]) -> None:
        """Add a trial's own files. `reset` takes them away again."""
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
            if stat.S_ISDIR(status.st_mode) and path in self._snapshot.folders:
                yield from self._scan(path + "/")

    def reset(self) -> list[str]:
        """Remove what the trial left, and return the given paths that it changed or removed."""
        changed = [
            path
            for path, text in self._own.items()
            if not (file := self.folder / path).is_file() or file.read_bytes() != text.encode()
        ]
        self._own = {}
        missing, folders = set(self._stamps), set(self._snapshot.folders)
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

"""What model-written code may not read.

A path alone seldom says whether the search needs a file. A run of the user's own code does, so a
doubtful file is watched in such runs, and reaches model-written code only if they open it.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from pathlib import Path

from hybridsearch import journal
from hybridsearch.keys import dotenv_without_keys
from hybridsearch.objectives.project import is_dotenv, is_secret
from hybridsearch.objectives.project_terms import printable
from hybridsearch.objectives.protocol import Job

#: Where coding agents keep their keys, and SSH its own.
_CREDENTIALS = (".claude", ".claude.json", ".codex", ".gemini", ".ssh")
_UNUSED, _COPY, _ORIGINAL = "none", "its copy", "the file itself"


def _term(name: str) -> str:
    return f"seen use of {printable(name)}"


@dataclass(frozen=True)
class Guard:
    """Paths are absolute, or relative to `root`. A script's trial has a copy of the latter."""

    root: Path
    #: No search trial gets these.
    held_out: tuple[str, ...]
    #: Groups of paths, by name, that may be secrets or may belong to the hold-out.
    doubtful: Mapping[str, tuple[str, ...]]
    #: Places that hold copies of such files, or results on them.
    archives: tuple[Path, ...]

    def _kept_back(self, job: Job, *uses: str) -> Iterator[str]:
        search = job.holdout_of is None
        if search:
            yield from self.held_out
        for name, paths in self.doubtful.items() if job.edited else ():
            # A secret that appeared after the user's code had run cannot be one that it needs.
            use = job.seen.get(_term(name), _UNUSED if is_secret(name) else _ORIGINAL)
            if use in uses and search:
                yield from paths

    def absent(self, job: Job) -> tuple[str, ...]:
        """What the trial's folder must not hold."""
        return tuple(self._kept_back(job, _UNUSED))

    def unreadable(self, job: Job) -> tuple[str, ...]:
        paths: list[str | Path] = [*self._kept_back(job, _UNUSED, _COPY), *self.archives]
        paths += [*job.unreadable, *(Path.home() / name for name in _CREDENTIALS)]
        if job.holdout_of is not None:  # It gets a copy of every file, with no LLM key in it.
            paths += [
                name
                for name in self.doubtful
                if is_dotenv(name) and job.seen.get(_term(name)) != _ORIGINAL
            ]
        return tuple(str(self.root / path) for path in paths)

    def everything(self) -> tuple[Path, ...]:
        doubtful = [path for paths in self.doubtful.values() for path in paths]
        return (*(self.root / path for path in (*self.held_out, *doubtful)), *self.archives)

    def watched(self, job: Job, folder: Path | None) -> dict[str, list[str]]:
        """After the first run only copies are watched, since anyone may open an original."""
        if job.edited or job.sabotage or job.holdout_of is not None:
            return {}
        groups = {}
        for name, paths in self.doubtful.items():
            use = job.seen.get(_term(name))
            if use is None:
                groups[f"{_ORIGINAL}/{name}"] = [str(self.root / path) for path in paths]
            if folder and use in (None, _UNUSED):
                copies = [folder / path for path in paths]
                groups[f"{_COPY}/{name}"] = [
                    str(copy) for copy in copies if copy.resolve().is_relative_to(folder)
                ]
        return {name: paths for name, paths in groups.items() if paths}

    def seen(self, watched: Iterable[str], opened: Set[str]) -> dict[str, str]:
        """Terms for the contract, from a run that went to its end."""
        names = (key.partition("/")[2] for key in watched)
        return {
            _term(name): next((u for u in (_ORIGINAL, _COPY) if f"{u}/{name}" in opened), _UNUSED)
            for name in names
        }


def entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(folder.iterdir())
    return []


def secrets_in(folders: Iterable[Path]) -> list[str]:
    """The secrets files directly in these folders. What they hold is redacted from now on."""
    paths = [path for folder in folders for path in entries(folder) if is_secret(path.name)]
    # A virtual environment may be called `.env`, and a system keeps certificates in such folders.
    files = [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 - Never raises.
    for file in files:
        with contextlib.suppress(OSError):
            if is_dotenv(file.name):
                dotenv_without_keys(file.read_bytes())
    return list(map(str, files))


def archives(study: Path, root: Path, *, history: bool) -> list[Path]:
    """The studies nearby, and with `history` the repository that the root is in."""
    marks = (journal.NAME, "lock")
    found = [study, root / ".hybridsearch"]
    found += [p for p in entries(study.parent) if all(os.path.lexists(p / m) for m in marks)]
    if history:
        found += [folder / ".git" for folder in (root, *root.parents)]
    return [path for path in found if not root.is_relative_to(path)]
